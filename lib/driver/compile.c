// Takes a module from its level to the output that was asked for.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dialect/core.h"
#include "driver/driver.h"
#include "ir/print.h"
#include "target/llvm/llvm.h"

/// IR has neither function.
typedef struct Kind {
  const char *name;
  Level level;
  bool (*write)(Op *module, LlvmOptions options, const char *path);
  bool (*print)(Op *module, LlvmOptions options, Text *out);
} Kind;

static const Kind KINDS[] = {
    {"shared", LEVEL_LEGAL, .write = llvm_write_shared},
    {"object", LEVEL_LEGAL, .write = llvm_write_object},
    {"asm", LEVEL_LEGAL, .print = llvm_print_assembly},
    {"llvm", LEVEL_LEGAL, .print = llvm_print_ir},
    {"graph", .level = LEVEL_GRAPH},
    {"buffer", .level = LEVEL_BUFFER},
    {"loop", .level = LEVEL_LOOP},
};

const char *cairn_emit_kind_at(int position) {
  return position >= 0 && position < COUNT_OF(KINDS) ? KINDS[position].name : NULL;
}

static bool is_usable(const cairn_module *module) { return module && !module->op->ctx->failed; }

// --- Levels

static bool has_tensor(Values values) {
  FOR_EACH (value, values)
    if (is_tensor(value->type)) return true;
  return false;
}

Level level_of(const Op *module) {
  if (has_attr(module, "legal")) return LEVEL_LEGAL;
  bool has_tensors = false;
  FOR_NESTED (op, module) {
    if (op->kind == OP_KERNEL) return LEVEL_GRAPH;
    if (op->kind == OP_READ || op->kind == OP_WRITE) return LEVEL_BUFFER;
    has_tensors |= has_tensor(op->results) || has_tensor(op->operands);
  }
  return has_tensors ? LEVEL_SOURCE : LEVEL_LOOP;
}

bool run_pipeline_text(const PassManager *manager, Op *module, const char *text) {
  Pipeline pipeline = {0};
  return parse_pipeline(module->ctx, manager->known, text, &pipeline) &&
         run_pipeline(manager, module, pipeline);
}

bool choose_target(Op *module, const char *triple, const char *cpu) {
  Target target;
  if (!llvm_find_target(module->ctx, triple, cpu, &target)) return false;
  // `legalize-index` has fixed the width.
  if (has_attr(module, "legal")) target.index_bits = target_of(module).index_bits;
  set_target(module, target);
  return true;
}

static const char *pipeline_to(const cairn_module *module, Level level) {
  const cairn_options *options = &module->options;
  if (options->pipeline) return options->pipeline;
  return pipeline_between(options->ctx, options->opt_level, level_of(module->op), level);
}

static bool lower_to(cairn_module *module, const Kind *kind) {
  const cairn_options *options = &module->options;
  Context *ctx = options->ctx;
  if (!entry_function(module->op))
    return fail(ctx, module->op->location,
                "no function is marked {entry}, so there is no model to compile");
  if (level_of(module->op) > kind->level && !options->pipeline)
    return fail_as(ctx, FAULT_USAGE, NULL, "the module is already below the %s level", kind->name);
  return choose_target(module->op, options->triple, options->cpu) &&
         (!kind->write || options->manager.stop_after || check_constants_present(module->op)) &&
         run_pipeline_text(&options->manager, module->op, pipeline_to(module, kind->level));
}

static bool check_legal(const cairn_module *module) {
  return level_of(module->op) == LEVEL_LEGAL ||
         fail_as(module->op->ctx, FAULT_USAGE, NULL,
                 "code cannot be made before 'legalize-index' has run\n  try: cairn-opt -O2 "
                 "--print-pipeline");
}

static LlvmOptions llvm_options(const cairn_module *module) {
  return (LlvmOptions){.name = module->options.name, .quick = module->options.opt_level == 0};
}

bool cairn_module_run_passes(cairn_module *module, const char *pipeline) {
  if (!is_usable(module)) return false;
  const cairn_options *options = &module->options;
  if ((options->triple || options->cpu) &&
      !choose_target(module->op, options->triple, options->cpu))
    return false;
  return run_pipeline_text(&options->manager, module->op,
                           pipeline ? pipeline : pipeline_to(module, LEVEL_LEGAL));
}

// --- Output

static Blob blob_of_text(const Text *text) {
  return (Blob){.bytes = text_string(text), .size = text->length};
}

static Blob module_text(const cairn_module *module) {
  Text text = {.arena = module->op->ctx->arena};
  print_op(&text, module->op, (PrintOptions){.locations = module->options.manager.print_locations});
  return blob_of_text(&text);
}

static bool send(Context *ctx, Blob blob, cairn_writer *write, void *data) {
  return write(data, blob.bytes, blob.size) || fail(ctx, NULL, "cannot write the output");
}

bool cairn_module_print(cairn_module *module, cairn_writer *write, void *data) {
  return is_usable(module) && send(module->op->ctx, module_text(module), write, data);
}

bool cairn_module_print_file(cairn_module *module, const char *path) {
  if (!is_usable(module)) return false;
  Context *ctx = module->op->ctx;
  const char *side = arena_printf(ctx->arena, "%s.data", path);
  struct stat status;
  bool is_device = stat(path, &status) == 0 && !S_ISREG(status.st_mode);
  Blobs constants = is_device ? (Blobs){0} : move_constants_to(module->op, basename(side));
  Blob text = module_text(module);
  FileContents files[] = {{path, LIST_OF(Blobs, const Blob *, &text)}, {side, constants}};
  return write_files(ctx, files, constants.count ? 2 : 1);
}

/// Lowers the module for a kind of output. NULL on failure.
static const Kind *prepare(cairn_module *module, const char *name) {
  if (!is_usable(module)) return NULL;
  Text known = {.arena = module->op->ctx->arena};
  for (const Kind *kind = KINDS; kind < KINDS + COUNT_OF(KINDS); kind++) {
    if (!strcmp(kind->name, name)) return lower_to(module, kind) ? kind : NULL;
    text_printf(&known, "%s%s", known.length ? ", " : "", kind->name);
  }
  fail_as(module->op->ctx, FAULT_USAGE, NULL, "cannot emit '%s'; the kinds are %s", name,
          text_string(&known));
  return NULL;
}

static bool gives_ir(const cairn_module *module, const Kind *kind) {
  return kind->level != LEVEL_LEGAL || module->options.manager.stop_after;
}

/// The linker writes only to files, so binary code takes a detour through one.
static const Blob *binary_code(cairn_module *module, const Kind *kind) {
  Context *ctx = module->op->ctx;
  const char *folder = getenv("TMPDIR");
  char *path =
      (char *)arena_printf(ctx->arena, "%s/cairn-XXXXXX", folder && *folder ? folder : P_tmpdir);
  int file = mkstemp(path);
  bool written =
      file >= 0 && close(file) == 0 && kind->write(module->op, llvm_options(module), path);
  const Blob *code = written ? blob_map_file(ctx, path) : NULL;
  if (!code) fail(ctx, NULL, "cannot use the temporary file '%s': %s", path, strerror(errno));
  if (file >= 0) unlink(path);
  return code;
}

bool cairn_module_emit(cairn_module *module, const char *kind, cairn_writer *write, void *data) {
  const Kind *found = prepare(module, kind);
  if (!found) return false;
  if (gives_ir(module, found)) return cairn_module_print(module, write, data);
  if (!check_legal(module)) return false;
  Context *ctx = module->op->ctx;
  Text text = {.arena = ctx->arena};
  if (found->print)
    return found->print(module->op, llvm_options(module), &text) &&
           send(ctx, blob_of_text(&text), write, data);
  const Blob *code = binary_code(module, found);
  return code && send(ctx, *code, write, data);
}

bool cairn_module_emit_file(cairn_module *module, const char *kind, const char *path) {
  const Kind *found = prepare(module, kind);
  if (!found) return false;
  if (gives_ir(module, found)) return cairn_module_print_file(module, path);
  if (!check_legal(module)) return false;
  if (found->write) return found->write(module->op, llvm_options(module), path);
  Text text = {.arena = module->op->ctx->arena};
  if (!found->print(module->op, llvm_options(module), &text)) return false;
  Blob code = blob_of_text(&text);
  return write_files(module->op->ctx, &(FileContents){path, LIST_OF(Blobs, const Blob *, &code)},
                     1);
}

cairn_model *cairn_module_compile(cairn_module *module) {
  if (!prepare(module, "shared") || !check_legal(module)) return NULL;
  return llvm_jit(module->op, llvm_options(module));
}
