// `cairn inspect`: what a compiled model takes and gives, and where its memory goes.
#include <inttypes.h>
#include <string.h>

#include "commands.h"
#include "files.h"
#include "label.h"
#include "model.h"
#include "page.h"

enum { MOST_BUFFERS_SHOWN = 10 };

typedef struct Inspection {
  const cairn_description *description;
  const int64_t *sizes;
  int threads;
  cairn_memory_plan *plan;
} Inspection;

// --- Text

static void print_values(const char *heading, const cairn_value_info *infos, int count) {
  printf("\n%s\n%s", heading, count ? "" : "  none\n");
  for (int k = 0; k < count; k++)
    printf("  %s: %s\n", label(infos[k].name).text, type_label(&infos[k]).text);
}

static void print_symbols(const cairn_description *description) {
  if (description->symbol_count) puts("\ndimensions");
  for (int i = 0; i < description->symbol_count; i++) {
    const cairn_symbol_info *symbol = &description->symbols[i];
    printf("  %s: ", label(symbol->name).text);
    if (symbol->high != INT64_MAX)
      printf("%" PRId64 "..%" PRId64 "\n", symbol->low, symbol->high);
    else if (symbol->low > 0)
      printf("at least %" PRId64 "\n", symbol->low);
    else
      puts("any size");
  }
}

static void print_memory(const Inspection *inspection) {
  const cairn_memory_plan *plan = inspection->plan;
  printf("\nmemory with ");
  for (int i = 0; i < inspection->description->symbol_count; i++)
    printf("%s=%" PRId64 ", ", label(inspection->description->symbols[i].name).text,
           inspection->sizes[i]);
  printf("%d thread%s\n", inspection->threads, plural(inspection->threads));
  printf("  weights: %s\n", bytes_label(plan->weight_bytes).text);
  printf("  arena: %s for %d buffer%s, of which at most %s is alive at once\n",
         bytes_label(plan->arena_bytes).text, plan->buffer_count, plural(plan->buffer_count),
         bytes_label(plan->live_bytes).text);
  printf("  nodes that need the allocator:%s\n", plan->allocating_node_count ? "" : " none");
  for (int i = 0; i < plan->allocating_node_count; i++)
    printf("    %s\n", label(plan->allocating_nodes[i]).text);
}

/// The larger first, and of two equal ones that which the plan lists first.
static bool comes_before(const cairn_buffer_info *a, const cairn_buffer_info *b) {
  return a->size != b->size ? a->size > b->size : a < b;
}

static const cairn_buffer_info *next_largest(const cairn_memory_plan *plan,
                                             const cairn_buffer_info *last) {
  const cairn_buffer_info *next = NULL;
  for (int i = 0; i < plan->buffer_count; i++) {
    const cairn_buffer_info *buffer = &plan->buffers[i];
    if ((!last || comes_before(last, buffer)) && (!next || comes_before(buffer, next)))
      next = buffer;
  }
  return next;
}

static void print_buffers(const cairn_memory_plan *plan) {
  if (!plan->buffer_count) return;
  printf("\n%s\n  %10s %12s %11s  name\n",
         plan->buffer_count > MOST_BUFFERS_SHOWN ? "largest buffers (--json lists all)" : "buffers",
         "size", "offset", "alive");
  const cairn_buffer_info *buffer = NULL;
  for (int i = 0; i < MOST_BUFFERS_SHOWN && (buffer = next_largest(plan, buffer)); i++) {
    Label lifetime = {0};
    label_append(&lifetime, "%d..%d", buffer->first, buffer->last);
    printf("  %10s %12" PRId64 " %11s  %s\n", bytes_label((uint64_t)buffer->size).text,
           buffer->offset, lifetime.text, label(buffer->name).text);
  }
}

static void print_fact(const char *name, const char *value) {
  if (*value) printf("  %s: %s\n", label(name).text, label(value).text);
}

static void print_origin(const cairn_description *description) {
  print_fact("options", description->options);
  print_fact("model's BLAKE3", description->model_hash);
  if (strchr(description->cpus, ',')) print_fact("has code for", description->cpus);
  print_fact("CPU features", description->features);
  print_fact("weights file", description->weights_file);
  if (description->metadata_count) puts("\nmetadata");
  for (int k = 0; k < description->metadata_count; k++)
    print_fact(description->metadata[k].key, description->metadata[k].value);
}

static void print_text(const Inspection *inspection) {
  const cairn_description *description = inspection->description;
  printf("%s: %d kernel%s for %s on %s, compiled by Cairn %s\n", label(description->name).text,
         description->kernel_count, plural(description->kernel_count), label(description->cpu).text,
         label(description->triple).text, label(description->compiler_version).text);
  print_origin(description);
  print_values("inputs", description->inputs, description->input_count);
  print_values("outputs", description->outputs, description->output_count);
  print_symbols(description);
  print_memory(inspection);
  print_buffers(inspection->plan);
}

// --- JSON

static void add_values(Json array, const cairn_value_info *infos, int count) {
  for (int k = 0; k < count; k++) {
    Json value = json_object(array, NULL);
    json_text(value, "name", infos[k].name);
    json_text(value, "dtype", dtype_label(infos[k].dtype).text);
    Json shape = json_array(value, "shape");
    for (int i = 0; i < infos[k].rank; i++) {
      const cairn_axis_info *axis = &infos[k].axes[i];
      if (axis->size < 0)
        json_text(shape, NULL, axis->text);
      else
        json_integer(shape, NULL, axis->size);
    }
  }
}

static void add_symbols(Json array, const Inspection *inspection) {
  for (int i = 0; i < inspection->description->symbol_count; i++) {
    const cairn_symbol_info *symbol = &inspection->description->symbols[i];
    Json dimension = json_object(array, NULL);
    json_text(dimension, "name", symbol->name);
    json_integer(dimension, "low", symbol->low);
    if (symbol->high != INT64_MAX) json_integer(dimension, "high", symbol->high);
    json_integer(dimension, "size", inspection->sizes[i]);
  }
}

static void add_memory(Json memory, const Inspection *inspection) {
  const cairn_memory_plan *plan = inspection->plan;
  json_integer(memory, "threads", inspection->threads);
  json_integer(memory, "weight_bytes", (int64_t)plan->weight_bytes);
  json_integer(memory, "arena_bytes", (int64_t)plan->arena_bytes);
  json_integer(memory, "live_bytes", (int64_t)plan->live_bytes);
  json_texts(memory, "allocating_nodes", plan->allocating_nodes, plan->allocating_node_count);
  Json buffers = json_array(memory, "buffers");
  for (int i = 0; i < plan->buffer_count; i++) {
    Json buffer = json_object(buffers, NULL);
    json_text(buffer, "name", plan->buffers[i].name);
    json_integer(buffer, "offset", plan->buffers[i].offset);
    json_integer(buffer, "bytes", plan->buffers[i].size);
    json_integer(buffer, "first", plan->buffers[i].first);
    json_integer(buffer, "last", plan->buffers[i].last);
  }
}

static void add_kernels(Json array, const cairn_description *description) {
  for (int k = 0; k < description->kernel_count; k++) {
    const cairn_kernel_info *info = &description->kernels[k];
    Json kernel = json_object(array, NULL);
    json_text(kernel, "name", info->name);
    json_texts(kernel, "nodes", info->nodes, info->node_count);
    Json sources = json_array(kernel, "sources");
    for (int i = 0; i < info->source_count; i++) json_integer(sources, NULL, info->sources[i]);
    json_remarks(kernel, description, k);
  }
}

static Json facts_of(const Inspection *inspection, const char *path, bool *failed) {
  const cairn_description *description = inspection->description;
  Json root = json_create(failed);
  json_text(root, "file", basename(path));
  json_text(root, "name", description->name);
  json_text(root, "compiler_version", description->compiler_version);
  json_text(root, "target", description->triple);
  json_text(root, "cpu", description->cpu);
  json_text(root, "cpus", description->cpus);
  json_text(root, "features", description->features);
  json_text(root, "options", description->options);
  json_text(root, "model_hash", description->model_hash);
  json_text(root, "weights_file", description->weights_file);
  Json metadata = json_array(root, "metadata");
  for (int k = 0; k < description->metadata_count; k++) {
    Json entry = json_object(metadata, NULL);
    json_text(entry, "key", description->metadata[k].key);
    json_text(entry, "value", description->metadata[k].value);
  }
  add_values(json_array(root, "inputs"), description->inputs, description->input_count);
  add_values(json_array(root, "outputs"), description->outputs, description->output_count);
  add_symbols(json_array(root, "dimensions"), inspection);
  add_memory(json_object(root, "memory"), inspection);
  add_kernels(json_array(root, "kernels"), description);
  return root;
}

static bool inspect_model(Model *model, int threads, const Arguments *arguments, Problem *problem) {
  model_assume_sizes(model);
  cairn_reason why;
  Inspection inspection = {
      model->description, model->sizes, threads,
      cairn_memory_plan_create(model->description, model->sizes, threads, &why)};
  if (!inspection.plan) return refuse(problem, "%s", why.text);
  const char *page = option_value(arguments, "html", NULL);
  bool failed;
  bool ok =
      !page || write_page(page, facts_of(&inspection, arguments->path, &failed), model->description,
                          option_value(arguments, "timings", NULL), problem);
  if (ok && option_given(arguments, "json"))
    ok = json_finish(facts_of(&inspection, arguments->path, &failed), stdout, problem);
  else if (ok && page)
    fprintf(stderr, "wrote %s; open it in a browser\n", shell_label(page).text);
  else if (ok)
    print_text(&inspection);
  cairn_memory_plan_destroy(inspection.plan);
  return ok;
}

static bool inspect(const Arguments *arguments, Problem *problem) {
  int threads;
  if (!option_count(arguments, "threads", MOST_THREADS, &threads, problem)) return false;
  if (option_given(arguments, "timings") && !option_given(arguments, "html"))
    return misuse(problem, "--timings is for the page that --html writes");
  if (is_same_file(option_value(arguments, "html", ""), arguments->path))
    return misuse(problem, "the page would replace the model\n  give --html another file");
  Model model;
  bool ok = model_open_description(&model, arguments, problem) &&
            inspect_model(&model, threads ? threads : cairn_default_workers(), arguments, problem);
  model_close(&model);
  return ok;
}

const Command inspect_command = {
    .name = "inspect",
    .operand = "MODEL|ARTIFACT",
    .summary = "Show a model's inputs, outputs and memory plan",
    .details = "The plan is shown at the sizes that --dim gives. An artifact, which may be an\n"
               "object file or for another target, is only read: none of its code runs.\n\n"
               "  cairn inspect model.onnx\n"
               "  cairn inspect model.so --dim batch=8 --dim seq=384 --json\n"
               "  cairn inspect model.so --html model.html\n",
    .options = OPTIONS({"html", "FILE", "write a page with the graph and the memory plan"},
                       {"timings", "FILE", "for the page: what `bench --profile --json` printed"},
                       THREADS_OPTION, JSON_OPTION),
    .run = inspect,
};
