// The compile options: one row each, and the syntax of their values.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "dialect/precision.h"
#include "driver/driver.h"

typedef struct Option Option;
struct Option {
  cairn_option_info info;
  bool (*set)(cairn_options *options, const Option *option, const char *value);
  size_t offset; // of the field, for the setters that serve many options
};

static bool refuse_value(const cairn_options *options, const Option *option, const char *value,
                         const char *why) {
  return fail_as(options->ctx, FAULT_USAGE, NULL, "--%s '%s': %s\n  usage: --%s %s",
                 option->info.name, value, why, option->info.name,
                 option->info.value ? option->info.value : "");
}

// --- Pieces of values

static bool read_size(const char *text, int64_t *size) {
  char *end;
  text += strspn(text, " ");
  errno = 0;
  *size = strtoll(text, &end, 10);
  return *text >= '0' && *text <= '9' && !*end && !errno;
}

/// Cuts NAME=VALUE at the last `=`, since a name may hold one. NULL if there is no name.
static const char *split_name(Arena *arena, const char *text, const char **value) {
  const char *equals = strrchr(text, '=');
  *value = trimmed(arena, equals ? equals + 1 : text, strchr(text, '\0'));
  return equals && equals > text ? trimmed(arena, text, equals) : NULL;
}

// --- Shapes and dimensions

static bool read_axis(const char *text, SizeOption *axis) {
  *axis = (SizeOption){.size = ANY_SIZE};
  if (!strcmp(text, "?") || !strcmp(text, "-1")) return true;
  if (strchr("0123456789+-.", *text)) return read_size(text, &axis->size); // or empty
  axis->name = text;
  return !strpbrk(text, "[]()?");
}

static bool set_shape(cairn_options *options, const Option *option, const char *value) {
  Arena *arena = options->ctx->arena;
  const char *sizes;
  ShapeOption shape = {.input = split_name(arena, value, &sizes)};

  size_t length = strlen(sizes);
  if (!length) return refuse_value(options, option, value, "it has no sizes; a scalar is []");
  bool bracketed =
      (*sizes == '[' && sizes[length - 1] == ']') || (*sizes == '(' && sizes[length - 1] == ')');
  if (bracketed) sizes = trimmed(arena, sizes + 1, sizes + length - 1);
  char separator = strchr(sizes, ',') ? ',' : 'x';
  for (const char *next = sizes; *next;) {
    const char *end = strchrnul(next, separator), *text = trimmed(arena, next, end);
    SizeOption axis;
    if (!read_axis(text, &axis) || (*end == 'x' && !end[1]))
      return refuse_value(
          options, option, value,
          "each size is a number, a name, or ? or -1 for any; use commas if a name holds an x");
    PUSH(arena, shape.sizes, axis);
    next = *end ? end + 1 : end;
  }
  if (shape.sizes.count > MAX_RANK)
    return refuse_value(options, option, value,
                        arena_printf(arena, "there are at most %d axes", MAX_RANK));
  PUSH(arena, options->import.shapes, shape);
  return true;
}

static bool set_dim(cairn_options *options, const Option *option, const char *value) {
  Arena *arena = options->ctx->arena;
  const char *range;
  DimOption dim = {.name = split_name(arena, value, &range), .high = UNBOUNDED_ABOVE};
  if (!dim.name) return refuse_value(options, option, value, "it names no dimension");
  if (!strcmp(range, "?") || !strcmp(range, "-1")) range = "..";
  const char *dots = strstr(range, "..");
  bool valid = dots ? (dots == range || read_size(trimmed(arena, range, dots), &dim.low)) &&
                          (!dots[2] || read_size(dots + 2, &dim.high))
                    : read_size(range, &dim.low) && read_size(range, &dim.high);
  if (!valid)
    return refuse_value(options, option, value,
                        "expected a size such as 8, or a range such as 1..64");
  if (dim.low > dim.high)
    return refuse_value(options, option, value, "the range is empty; put the lower end first");
  PUSH(arena, options->import.dims, dim);
  return true;
}

static bool set_typical(cairn_options *options, const Option *option, const char *value) {
  Arena *arena = options->ctx->arena;
  const char *text, *name = split_name(arena, value, &text);
  int64_t size;
  if (!name || !read_size(text, &size))
    return refuse_value(options, option, value, "expected a dimension's name and a size");
  for (int k = 0; k < options->typical_names.count; k++) {
    if (strcmp(options->typical_names.items[k], name) != 0) continue;
    options->typical_sizes.items[k] = size;
    return true;
  }
  PUSH(arena, options->typical_names, name);
  PUSH(arena, options->typical_sizes, size);
  return true;
}

// --- The other options

static bool set_flag_field(cairn_options *options, const Option *option, const char *value) {
  bool on = !value || !strcmp(value, "true");
  if (!on && strcmp(value, "false") != 0)
    return refuse_value(options, option, value, "it takes no value");
  memcpy((char *)options + option->offset, &on, sizeof on);
  return true;
}

static bool set_text_field(cairn_options *options, const Option *option, const char *value) {
  memcpy((char *)options + option->offset, &value, sizeof value);
  return true;
}

static bool set_opt_level(cairn_options *options, const Option *option, const char *value) {
  (void)option;
  if (value[0] < '0' || value[0] > '3' || value[1])
    return fail_as(options->ctx, FAULT_USAGE, NULL, "there is no -O%s; the levels are -O0 to -O3",
                   value);
  options->opt_level = value[0] - '0';
  return true;
}

static bool set_precision(cairn_options *options, const Option *option, const char *value) {
  Precision precision = precision_named(value);
  if (precision == PRECISION_COUNT)
    return refuse_value(options, option, value, "there is no such precision");
  if (precision == PRECISION_INT8)
    return refuse_value(options, option, value,
                        "few models bear that in every layer; `cairn tune --max-error` finds the "
                        "layers that do");
  options->precision = precision_name(precision);
  return true;
}

static bool set_output(cairn_options *options, const Option *option, const char *value) {
  if (!*value) return refuse_value(options, option, value, "it names no value");
  PUSH(options->ctx->arena, options->import.outputs, value);
  return true;
}

static bool set_override(cairn_options *options, const Option *option, const char *value) {
  (void)option;
  PUSH(options->ctx->arena, options->import.overrides, value);
  return true;
}

static bool set_last_position(cairn_options *options, const Option *option, const char *value) {
  if (!*value) return refuse_value(options, option, value, "it names no output");
  PUSH(options->ctx->arena, options->import.last_positions, value);
  return true;
}

static bool set_name(cairn_options *options, const Option *option, const char *value) {

  if (strchr("0123456789", *value) || value[strspn(value, WORD_CHARACTERS)])
    return refuse_value(options, option, value, "the prefix must be a C identifier");
  return set_text_field(options, option, value);
}

static bool set_pipeline(cairn_options *options, const Option *option, const char *value) {
  return parse_pipeline(options->ctx, options->manager.known, value, &(Pipeline){0}) &&
         set_text_field(options, option, value);
}

static bool add_pass(cairn_options *options, const Option *option, const char *value) {
  Arena *arena = options->ctx->arena;
  const char *equals = strchrnul(value, '='), *place = trimmed(arena, value, equals);
  const char **added = strcmp(place, "start") ? NULL : &options->added_first;
  for (Level level = LEVEL_GRAPH; level < LEVEL_LEGAL; level++)
    if (!strcmp(place, level_name(level))) added = &options->added[level];
  if (!added || !*equals || !equals[1])
    return refuse_value(options, option, value,
                        "it needs one of start, graph, kernel, buffer and loop, and then passes");
  *added = *added ? arena_printf(arena, "%s,%s", *added, equals + 1) : equals + 1;
  return parse_pipeline(options->ctx, options->manager.known, equals + 1, &(Pipeline){0});
}

static bool set_stop_after(cairn_options *options, const Option *option, const char *value) {
  return find_pass(options->ctx, options->manager.known, value) &&
         set_text_field(options, option, value);
}

static bool set_plugin(cairn_options *options, const Option *option, const char *value) {
  (void)option;
  if (!load_plugin(options->ctx, value)) return false;
  options->manager.known = all_passes(options->ctx);
  return true;
}

#define FIELD(name) offsetof(cairn_options, name)

static const Option OPTIONS[] = {
    {{"opt-level", "0..3", "How hard to optimise; -O2 is the default"}, set_opt_level, 0},
    {{"shape", "INPUT=1x3x224x224", "Sets an input's shape: numbers, names, or ? for any size"},
     set_shape,
     0},
    {{"dim", "NAME=8|1..64", "Fixes or bounds a symbolic dimension"}, set_dim, 0},
    {{"typical", "NAME=128", "The size to plan for; every size still works"}, set_typical, 0},
    {{"override", "INPUT", "Lets the caller give an input that has an initializer"},
     set_override,
     0},
    {{"output", "NAME", "Makes a value of the model an output"}, set_output, 0},
    {{"all-outputs", NULL, "Makes every value of the model an output"},
     set_flag_field,
     FIELD(import.all_outputs)},
    {{"last-position", "OUTPUT", "Computes only the last position of this output, along axis 1"},
     set_last_position,
     0},
    {{"precision", "f32|int16|bf16", "What products may round their factors to"}, set_precision, 0},
    {{"tuning", "RECORD", "Uses what `cairn tune` measured"}, set_text_field, FIELD(tuning)},
    {{"no-alloc", NULL, "Refuses a node that would need the allocator"},
     set_flag_field,
     FIELD(no_alloc)},
    {{"target", "TRIPLE", "The machine to compile for; by default this one"},
     set_text_field,
     FIELD(triple)},
    {{"cpu", "NAME,...", "Its processor, such as x86-64-v3; of several, the best runs"},
     set_text_field,
     FIELD(cpu)},
    {{"name", "PREFIX", "The prefix of the artifact's symbols"}, set_name, FIELD(name)},
    {{"weights-file", "FILE", "Keeps the weights in this file, not in the artifact"},
     set_text_field,
     FIELD(weights_file)},
    {{"load-plugin", "FILE", "Adds a plugin's operators, passes and code generators"},
     set_plugin,
     0},
    {{"codegen", "NAME", "Hands the whole model to this code generator"},
     set_text_field,
     FIELD(codegen)},
    {{"pass-pipeline", "PASSES", "Runs these passes in place of the level's"},
     set_pipeline,
     FIELD(pipeline)},
    {{"add-pass", "LEVEL=PASSES", "Also runs these passes, at the start or on reaching a level"},
     add_pass,
     0},
    {{"stop-after", "PASS", "Gives the IR after the first run of this pass"},
     set_stop_after,
     FIELD(manager.stop_after)},
    {{"print-ir-after-all", NULL, "Logs the IR after each pass"},
     set_flag_field,
     FIELD(manager.print_after_all)},
    {{"print-locations", NULL, "Shows in IR where each op came from"},
     set_flag_field,
     FIELD(manager.print_locations)},
    {{"verify-each", NULL, "Verifies the IR after each pass"},
     set_flag_field,
     FIELD(manager.verify_each)},
    {{"poison-memory", NULL, "Checks the memory plan, and fills fresh and dead buffers with NaNs"},
     set_flag_field,
     FIELD(poison_memory)},
    {{"remarks", NULL, "Logs what each pass did not do, and why"},
     set_flag_field,
     FIELD(manager.remarks)},
    {{"time-passes", NULL, "Logs how long the importer, each pass and LLVM took"},
     set_flag_field,
     FIELD(manager.time_passes)},
    {{"perf-map", NULL, "Names code that is compiled in memory in /tmp/perf-PID.map, for perf"},
     set_flag_field,
     FIELD(perf_map)},
    {{"no-cache", NULL, "Compiles afresh, and keeps nothing in the cache"},
     set_flag_field,
     FIELD(no_cache)},
};

// --- The public functions

const cairn_option_info *cairn_option_at(int position) {
  return position >= 0 && position < COUNT_OF(OPTIONS) ? &OPTIONS[position].info : NULL;
}

cairn_options *cairn_options_create(cairn_context *context) {
  ENTER(context, NULL);
  if (context->failed) return NULL;
  cairn_options *options = NEW(context->arena, cairn_options);
  *options =
      (cairn_options){.ctx = context,
                      .opt_level = 2,
                      .manager = {.known = all_passes(context), .evaluate = evaluate_on_host}};
  return options;
}

/// Options that only log, check or name files leave no mark, so they change no byte of an artifact.
static void record(cairn_options *options, const Option *option, const char *value) {
  bool leaves_mark = option->offset < FIELD(manager) && option->offset != FIELD(weights_file);
  bool is_flag_off = !option->info.value && value && !strcmp(value, "false");
  if ((!leaves_mark && !is_flag_off) || option->set == set_plugin) options->has_side_effects = true;
  if (!leaves_mark) return;
  if (option->offset == FIELD(tuning) || option->set == set_plugin) value = basename(value);
  options->record = arena_printf(options->ctx->arena, "%s%s--%s%s%s",
                                 options->record ? options->record : "", options->record ? " " : "",
                                 option->info.name, value ? "=" : "", value ? value : "");
}

bool cairn_options_set(cairn_options *options, const char *name, const char *value) {
  ENTER(CONTEXT_OF(options), false);
  if (options->ctx->failed) return false;
  Context *ctx = options->ctx;
  for (const Option *option = OPTIONS; option < OPTIONS + COUNT_OF(OPTIONS); option++) {
    if (!name || strcmp(option->info.name, name) != 0) continue;
    if (option->info.value && !value)
      return fail_as(ctx, FAULT_USAGE, NULL, "--%s needs a value: %s", name, option->info.value);
    if (value) value = trimmed(ctx->arena, value, strchr(value, '\0'));
    record(options, option, value);
    return option->set(options, option, value);
  }
  return fail_as(ctx, FAULT_USAGE, NULL, "there is no option --%s", name ? name : "");
}

void cairn_options_set_log(cairn_options *options, cairn_writer *write, void *data) {
  if (!options) return;
  options->manager.log = write;
  options->manager.log_data = data;
}

void cairn_options_set_progress(cairn_options *options, void (*tell)(const char *stage, void *user),
                                void *user) {
  if (!options) return;
  options->manager.progress = tell;
  options->manager.progress_data = user;
}

const char *cairn_options_pipeline(const cairn_options *options) {
  ENTER(CONTEXT_OF(options), NULL);
  if (options->ctx->failed) return NULL;
  if (options->pipeline) return options->pipeline;
  return pipeline_between(options, LEVEL_GRAPH, LEVEL_LEGAL);
}
