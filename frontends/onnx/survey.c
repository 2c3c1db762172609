// Walks the whole model once before anything is built. What it finds does not depend on shapes, so
// it holds for branches that never run too, and all unsupported operators can be named together.
#include <inttypes.h>
#include <string.h>

#include "frontends/onnx/importer.h"
#include "frontends/onnx/omissions.h"

enum { NEWEST_OPSET = 29, FIRST_FORMAT_WITH_OPSETS = 3 };

typedef struct Unsupported {
  const char *description;
  const Omission *omission; // or NULL
  int count;
} Unsupported;

typedef struct Visit {
  bool is_finished;
} Visit;

typedef struct Survey {
  Importer *importer;
  Context *ctx;
  Map visits; // by function
  Map by_description;
  VEC(Unsupported *) unsupported;
} Survey;

static void survey_nodes(Survey *s, const Order *order, Opsets opsets, int depth);

static void check_opsets(Context *ctx, Opsets opsets) {
  int64_t version = opset_version(opsets, "");
  if (version < 0 || version > NEWEST_OPSET)
    fail(ctx, NULL,
         "the model uses opset %" PRId64 ", but Cairn knows opsets 1 to %d\n"
         "  export it for an older opset, or convert it in Python:\n"
         "  onnx.save(onnx.version_converter.convert_version(onnx.load(PATH), %d), NEW_PATH)",
         version, NEWEST_OPSET, NEWEST_OPSET);
}

static void note_unsupported(Survey *s, const NodeProto *node, int64_t version) {
  Arena *arena = s->ctx->arena;
  const char *description =
      arena_printf(arena, "%s (domain %s, version %" PRId64 ")", node->op_type,
                   *node->domain ? node->domain : "ai.onnx", version);
  Unsupported *entry = map_get_text(&s->by_description, description);
  if (!entry) {
    entry = NEW(arena, Unsupported);
    entry->description = description;
    entry->omission = omission_of(node->domain, node->op_type);
    map_put_text(arena, &s->by_description, description, entry);
    PUSH(arena, s->unsupported, entry);
  }
  entry->count++;
}

static void report_unsupported(Survey *s) {
  Text list = {.arena = s->ctx->arena};
  FOR_EACH (entry, s->unsupported)
    text_printf(&list, "\n  %s: %d node%s", entry->description, entry->count,
                entry->count == 1 ? "" : "s");
  for (const Omission *o = omissions; o->domain; o++) {
    bool applies = false;
    FOR_EACH (entry, s->unsupported) applies = applies || entry->omission == o;
    if (applies) text_printf(&list, "\n  %s\n  try: %s", o->reason, o->way_out);
  }
  fail(s->ctx, NULL, "the model uses %s that Cairn does not support:%s",
       s->unsupported.count == 1 ? "an operator" : "operators", text_string(&list));
}

static void check_input_count(Survey *s, const NodeProto *node, int least, int most) {
  int count = input_count(node);
  if (most != ANY && count > most) {
    int extra = most;
    while (!*node->input[extra]) extra++;
    fail(s->ctx, locate_node(s->ctx, node),
         "%s takes %s%d input%s, but has %d: its input %d, '%s', is not supported", node->op_type,
         least == most ? "" : "at most ", most, most == 1 ? "" : "s", count, extra,
         node->input[extra]);
  }
  if ((int)node->n_input < least)
    fail(s->ctx, locate_node(s->ctx, node), "%s takes %s%d input%s, but has %d", node->op_type,
         least == most ? "" : "at least ", least, least == 1 ? "" : "s", count);
}

static void survey_call(Survey *s, const NodeProto *node, const FunctionProto *function,
                        int depth) {
  check_input_count(s, node, 0, (int)function->n_input);
  Visit *visit = map_get(&s->visits, function);
  if (visit && !visit->is_finished)
    fail(s->ctx, locate_node(s->ctx, node), "function '%s' calls itself, which ONNX forbids",
         function->name);
  if (visit) return;
  visit = NEW(s->ctx->arena, Visit);
  map_put(s->ctx->arena, &s->visits, function, visit);

  Opsets opsets = function_opsets(s->importer->model, function);
  const Order *order = order_function(s->ctx, &s->importer->orders, function);
  check_opsets(s->ctx, opsets);
  check_closed(s->ctx, order);
  survey_nodes(s, order, opsets, depth + 1);
  visit->is_finished = true;
}

static void survey_node(Survey *s, const NodeProto *node, Opsets opsets, int depth) {
  const FunctionProto *function = function_of(s->importer, node);
  const Operator *row = operator_of(s->importer, node);
  int64_t version = opset_version(opsets, node->domain);
  if (function)
    survey_call(s, node, function, depth);
  else if (!row)
    note_unsupported(s, node, version);
  else if (!version && !row->domain)
    fail(s->ctx, locate_node(s->ctx, node), "the model states no opset for ONNX's own operators");
  else
    check_input_count(s, node, row->least_inputs, row->most_inputs);

  for (size_t k = 0; k < node->n_attribute; k++) {
    const GraphProto *graph = node->attribute[k]->g;
    if (graph) survey_nodes(s, order_graph(s->ctx, &s->importer->orders, graph), opsets, depth + 1);
  }
}

static void survey_nodes(Survey *s, const Order *order, Opsets opsets, int depth) {
  if (depth > MAX_NESTING)
    fail(s->ctx, NULL, "functions and subgraphs nest more than %d deep", MAX_NESTING);
  FOR_EACH (step, order->steps)
    if (!s->ctx->failed) survey_node(s, step.node, opsets, depth);
}

bool survey_model(Importer *importer) {
  Survey s = {.importer = importer, .ctx = importer->ctx};
  const ModelProto *model = importer->model;
  // The opsets come after the graph in the file.
  if (!model->n_opset_import && model->ir_version >= FIRST_FORMAT_WITH_OPSETS)
    return fail(s.ctx, NULL, "the model states no opset: its file may be cut short");
  check_opsets(s.ctx, model_opsets(model));
  const Order *order = order_graph(s.ctx, &importer->orders, model->graph);
  check_closed(s.ctx, order);
  survey_nodes(&s, order, model_opsets(model), 0);
  if (s.unsupported.count) report_unsupported(&s);
  return !s.ctx->failed;
}
