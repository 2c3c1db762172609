// From a file to a module: read the messages, survey the model, then build its entry function.
#include <string.h>

#include "frontends/onnx/datum.h"
#include "frontends/onnx/importer.h"

enum { MAX_SUGGESTIONS = 8 };

static size_t common_length(const char *a, const char *b) {
  size_t length = 0;
  while (a[length] && a[length] == b[length]) length++;
  return length;
}

/// The first few values whose names start most like `wanted`.
static const char *similar_names(Importer *importer, const char *wanted) {
  const GraphProto *graph = importer->model->graph;
  Text list = {.arena = importer->ctx->arena};
  size_t best = 0;
  int count = 0;
  for (size_t k = 0; k < graph->n_node; k++) {
    for (size_t j = 0; j < graph->node[k]->n_output; j++) {
      const char *name = graph->node[k]->output[j];
      size_t length = common_length(name, wanted);
      if (length > best) {
        list = (Text){.arena = list.arena};
        best = length;
        count = 0;
      }
      if (*name && length == best && count < MAX_SUGGESTIONS)
        text_printf(&list, "%s%s", count++ ? ", " : "", name);
    }
  }
  return text_string(&list);
}

static Texts output_names(Scope *scope, const ImportOptions *options) {
  Importer *importer = scope->importer;
  Context *ctx = importer->ctx;
  const GraphProto *graph = importer->model->graph;
  Texts names = {0}, extra = {0};
  Map listed = {0};
  for (size_t k = 0; k < graph->n_output; k++) PUSH(ctx->arena, names, graph->output[k]->name);
  FOR_EACH (name, names) map_put_text(ctx->arena, &listed, name, name);
  FOR_EACH (name, options->outputs) PUSH(ctx->arena, extra, name);
  const Order *order = order_graph(ctx, &importer->orders, graph);
  FOR_EACH (step, order->steps)
    for (size_t k = 0; options->all_outputs && k < step.node->n_output; k++)
      if (datum_named(scope, step.node->output[k]).tensor)
        PUSH(ctx->arena, extra, step.node->output[k]);
  FOR_EACH (name, extra) {
    if (!is_defined(scope, name))
      fail_as(ctx, FAULT_USAGE, NULL,
              "--output names '%s', which is no value in the model's graph\n  some that are: %s",
              name, similar_names(importer, name));
    if (!map_get_text(&listed, name)) PUSH(ctx->arena, names, name);
    map_put_text(ctx->arena, &listed, name, name);
  }
  return names;
}

static void return_outputs(Scope *scope, Op *entry, Texts names) {
  Importer *importer = scope->importer;
  Context *ctx = importer->ctx;
  if (!names.count) fail(ctx, NULL, "the model has no outputs\n  name a value with --output");

  Values results = {0};
  Texts result_names = {0};
  Data data = {0};
  FOR_EACH (name, names) {
    Datum datum = datum_named(scope, name);
    if (!is_given(datum)) fail(ctx, NULL, "nothing gives the model's output '%s'", name);
    if (ctx->failed) return;
    PUSH(ctx->arena, data, datum);
    add_parts(&importer->builder, &results, datum, form_of(datum));
    for (int part = 0; result_names.count < results.count; part++)
      PUSH(ctx->arena, result_names, part_name(ctx, name, datum.kind, part));
    if (datum.kind == DATUM_MAP) declare_map(entry, name);
  }
  emit(&importer->builder, OP_RETURN, results, NO_DIMS);
  set_texts(entry, "outputs", result_names);
  declare_kinds(entry, "output_kinds", data);
}

static void keep_last_position(Op *entry, const char *name) {
  Op *exit = body_of(entry)->last;
  Builder b = builder_before(exit);
  Texts names = get_texts(entry, "outputs");
  int k = 0;
  while (k < names.count && strcmp(names.items[k], name) != 0) k++;
  if (k == names.count || rank_of(operand(exit, k)) < 2) {
    fail_as(b.ctx, FAULT_USAGE, NULL, "--last-position names '%s', which %s", name,
            k == names.count ? "is no output of the model" : "has no axis 1");
    return;
  }
  const Dim *last = dim_add_int(size_of(operand(exit, k), 1), -1);
  require(&b, holds(&b, DIMS(last)), "an empty output has no last position", NO_DIMS);
  if (!b.ctx->failed) set_operand(exit, k, slice(&b, operand(exit, k), 1, last, number(&b, 1)));
}

static bool has_strings(Values values) {
  FOR_EACH (value, values)
    if (element_of(value) == STRING) return true;
  return false;
}

static void declare_strings(Importer *importer, Op *entry) {
  bool found = has_strings(body_of(entry)->args);
  FOR_NESTED (op, entry) found = found || has_strings(op->results);
  if (!found) return;
  intern_string(importer->ctx, &importer->storage, "");
  set_texts(entry, "strings", importer->storage.strings);
}

static void declare_metadata(Op *module, const ModelProto *model) {
  Texts texts = {0};
  for (size_t k = 0; k < model->n_metadata_props; k++) {
    PUSH(module->ctx->arena, texts, model->metadata_props[k]->key);
    PUSH(module->ctx->arena, texts, model->metadata_props[k]->value);
  }
  if (texts.count) set_texts(module, "metadata", texts);
}

static Op *build_module(Importer *importer, const ImportOptions *options) {
  Context *ctx = importer->ctx;
  const GraphProto *graph = importer->model->graph;
  Op *module = module_create(ctx), *entry = add_function(module, "main", NULL);
  set_flag(entry, "entry");
  declare_metadata(module, importer->model);
  importer->builder = builder_at_end(body_of(entry));

  Scope scope = {.importer = importer, .opsets = model_opsets(importer->model)};
  define_initializers(&scope, graph);
  declare_inputs(&scope, entry, options);
  Goal goal = goal_of_graph(ctx, graph);
  goal.keeps_all = options->all_outputs;
  FOR_EACH (name, options->outputs) PUSH(ctx->arena, goal.results, (Result){name, ANY, false});
  import_nodes(&scope, order_graph(ctx, &importer->orders, graph), &goal);
  if (!ctx->failed) return_outputs(&scope, entry, output_names(&scope, options));
  FOR_EACH (name, options->last_positions)
    if (!ctx->failed) keep_last_position(entry, name);
  declare_strings(importer, entry);
  return ctx->failed ? NULL : module;
}

Op *import_onnx(Context *ctx, const Blob *model, const char *path, const ImportOptions *options) {
  Importer importer = {.ctx = ctx, .storage = {.file = model, .path = path}, .copies = 1};
  const char *title = path ? arena_printf(ctx->arena, "'%s'", path) : "the model";
  importer.model = read_model(ctx, model, title);
  if (!importer.model) return NULL;
  index_operators(&importer);
  return survey_model(&importer) ? build_module(&importer, options) : NULL;
}
