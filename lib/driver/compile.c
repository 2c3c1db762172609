// From a module to the output that was asked for, and the files that go with it.
#include <string.h>

#include "dialect/core.h"
#include "driver/driver.h"
#include "support/integer.h"
#include "target/c/c.h"

typedef struct Kind {
  const char *name;
  Level level;
  Blobs (*emit)(const Artifact *artifact); // NULL for IR
  int64_t most_inside;                     // see `Recipe`; 0 for what is only to be read
} Kind;

static const Kind KINDS[] = {
    {"shared", LEVEL_LEGAL, llvm_emit_shared, 1 << 30},
    {"object", LEVEL_LEGAL, llvm_emit_object, 1 << 30},
    {"c", LEVEL_LEGAL, c_emit_source, 4 << 20},
    {"asm", LEVEL_LEGAL, llvm_emit_assembly, 0},
    {"llvm", LEVEL_LEGAL, llvm_emit_ir, 0},
    {"graph", LEVEL_GRAPH, NULL, 0},
    {"buffer", LEVEL_BUFFER, NULL, 0},
    {"loop", LEVEL_LOOP, NULL, 0},
    {"kernel", LEVEL_KERNEL, NULL, 0},
};

const char *cairn_emit_kind_at(int position) {
  return position >= 0 && position < COUNT_OF(KINDS) ? KINDS[position].name : NULL;
}

static const Kind *find_kind(const cairn_module *module, const char *name) {
  if (!is_ready(module)) return NULL;
  if (!name) name = "";
  Text known = {.arena = module->op->ctx->arena};
  for (const Kind *kind = KINDS; kind < KINDS + COUNT_OF(KINDS); kind++) {
    if (!strcmp(kind->name, name)) return kind;
    text_printf(&known, "%s%s", known.length ? ", " : "", kind->name);
  }
  fail_as(module->op->ctx, FAULT_USAGE, NULL, "cannot emit '%s'; the kinds are %s", name,
          text_string(&known));
  return NULL;
}

static bool gives_ir(const cairn_module *module, const Kind *kind) {
  return !kind->emit || module->options.manager.stop_after;
}

// --- Lowering

static Targets targets_for(const cairn_options *options, const Kind *kind) {
  if (kind->emit != c_emit_source)
    return llvm_find_targets(options->ctx, options->triple, options->cpu);
  Targets targets = {0};
  if (options->triple || options->cpu)
    fail_as(options->ctx, FAULT_USAGE, NULL,
            "C source is for any machine, so it takes no --%s\n  name that to your C compiler",
            options->triple ? "target" : "cpu");
  else
    PUSH(options->ctx->arena, targets, portable_target());
  return targets;
}

/// A module for each target, of which the first is the module's own. None on failure.
static Ops lower_for(cairn_module *module, const Kind *kind, Targets targets) {
  const cairn_options *options = &module->options;
  Context *ctx = options->ctx;
  if (!entry_function(module->op))
    fail(ctx, module->op->location,
         "no function is marked {entry}, so there is no model to compile");
  else if (level_of(module->op) > max_int(kind->level, LEVEL_KERNEL) && !options->pipeline)
    fail_as(ctx, FAULT_USAGE, NULL, "the module is already below the %s level", kind->name);
  bool is_artifact = kind->most_inside && !gives_ir(module, kind);
  if (ctx->failed || (is_artifact && !check_constants_present(module->op))) return (Ops){0};

  Level level = options->manager.stop_after ? LEVEL_LEGAL : kind->level;
  Ops modules = {0};
  for (int k = 0; k < (is_artifact ? targets.count : 1); k++)
    PUSH(ctx->arena, modules, k ? copy_module(module->op) : module->op);
  for (int k = 0; k < modules.count; k++)
    if (!lower_module(options, modules.items[k], targets.items[k], level)) return (Ops){0};
  if (level == LEVEL_GRAPH && level_of(module->op) == LEVEL_GRAPH && !options->pipeline)
    remove_target(module->op);
  if (gives_ir(module, kind) || level_of(module->op) == LEVEL_LEGAL) return modules;
  fail_as(ctx, FAULT_USAGE, NULL,
          "code cannot be made before 'legalize-index' has run\n"
          "  try: cairn-opt -O2 --print-pipeline");
  return (Ops){0};
}

static Ops lower(cairn_module *module, const Kind *kind) {
  return kind ? lower_for(module, kind, targets_for(&module->options, kind)) : (Ops){0};
}

static const Artifact *create_artifact(const cairn_module *module, const Kind *kind, Ops modules,
                                       int64_t most_inside, const char *weights_file) {
  const cairn_options *options = &module->options;
  if (options->manager.progress)
    options->manager.progress("making code", options->manager.progress_data);
  Stopwatch start = start_stopwatch();
  const Artifact *artifact =
      artifact_create(options->ctx, (Recipe){.modules = modules,
                                             .name = options->name,
                                             .options = options->record,
                                             .source = module->source,
                                             .most_inside = most_inside,
                                             .weights_file = weights_file,
                                             .is_shared = kind->emit == llvm_emit_shared,
                                             .perf_map = options->perf_map});
  log_stage(&options->manager, options->ctx, start, "weights");
  return artifact;
}

// --- Output

/// Where the code goes: to a file if there is a path.
typedef struct Destination {
  const char *path;
  cairn_writer *write;
  void *data;
} Destination;

static bool write_artifact(const cairn_module *module, const Kind *kind, Ops modules,
                           Destination to) {
  Context *ctx = module->op->ctx;
  bool has_neighbours = to.path && !is_device(to.path) && kind->most_inside;
  const char *named = kind->most_inside ? module->options.weights_file : NULL, *weights = named;
  if (!weights && has_neighbours) weights = with_extension(ctx, to.path, ".weights");
  const Artifact *artifact =
      create_artifact(module, kind, modules,
                      named               ? -1
                      : kind->most_inside ? kind->most_inside
                                          : 1 << 30,
                      weights ? path_from(ctx, has_neighbours ? to.path : weights, weights) : NULL);
  if (!artifact) return false;
  if (artifact->weights_apart && kind->most_inside && !weights)
    return fail_as(ctx, FAULT_USAGE, NULL,
                   "the weights are too large to go with the code\n"
                   "  name a file for them with --weights-file");

  FileContents files[4];
  int count = 0;
  Stopwatch start = start_stopwatch();
  Blobs code = kind->emit(artifact);
  log_stage(&module->options.manager, ctx, start, kind->emit == c_emit_source ? "C" : "LLVM");
  if (artifact->weights_apart && weights)
    files[count++] = (FileContents){weights, weights_file_contents(artifact)};
  if (has_neighbours)
    files[count++] = (FileContents){with_extension(ctx, to.path, ".h"), header_contents(artifact)};
  if (has_neighbours && is_dll(artifact) && !ctx->failed)
    files[count++] = (FileContents){with_extension(ctx, to.path, ".lib"),
                                    llvm_emit_import_library(artifact, basename(to.path))};
  if (!check_companions(ctx, files, count, to.path)) return false;
  if (to.path) files[count++] = (FileContents){to.path, code};
  return write_files(ctx, files, count) && (to.path || send_blobs(ctx, code, to.write, to.data));
}

static bool emit_to(cairn_module *module, const char *name, Destination to) {
  ENTER(context_of_module(module), false);
  const Kind *kind = find_kind(module, name);
  Ops modules = lower(module, kind);
  if (!modules.count) return false;
  module->is_lowered = true;
  if (!gives_ir(module, kind)) return write_artifact(module, kind, modules, to);
  return to.path ? cairn_module_print_file(module, to.path)
                 : cairn_module_print(module, to.write, to.data);
}

bool cairn_module_emit(cairn_module *module, const char *kind, cairn_writer *write, void *data) {
  return emit_to(module, kind, (Destination){.write = write, .data = data});
}

bool cairn_module_emit_file(cairn_module *module, const char *kind, const char *path) {
  return emit_to(module, kind, (Destination){.path = path});
}

/// Of several CPUs, only the best that this machine can stand for is compiled.
cairn_model *cairn_module_compile(cairn_module *module) {
  ENTER(context_of_module(module), NULL);
  const Kind *kind = find_kind(module, "shared");
  if (!kind) return NULL;
  Targets targets = targets_for(&module->options, kind);
  for (; targets.count > 1 && !llvm_runs_here(targets.items[0]); targets.count--) targets.items++;
  targets.count = targets.count > 0;
  Ops modules = lower_for(module, kind, targets);
  const Artifact *artifact =
      modules.count ? create_artifact(module, kind, modules, -1, NULL) : NULL;
  if (!artifact) return NULL;
  Stopwatch start = start_stopwatch();
  cairn_model *model = llvm_jit(artifact);
  log_stage(&module->options.manager, artifact->ctx, start, "LLVM");
  if (!artifact->ctx->failed) return model;
  cairn_model_destroy(model);
  return NULL;
}
