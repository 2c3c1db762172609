// Reads a module from ONNX or from text, and applies the options that describe the model.
#include <errno.h>
#include <string.h>

#include "cairn/ir.h"
#include "dialect/core.h"
#include "dialect/extension.h"
#include "driver/driver.h"
#include "ir/parse.h"
#include "ir/verify.h"

/// The tags and lengths of protobuf put control bytes at the very start of any real model. Empty
/// input is a model that was cut short.
static bool is_text(const Blob *source) {
  const unsigned char *bytes = source->bytes;
  for (size_t k = 0; k < source->size && k < 256; k++)
    if (bytes[k] < ' ' && bytes[k] != '\n' && bytes[k] != '\r' && bytes[k] != '\t') return false;
  return source->size;
}

static Op *read_text(const cairn_options *options, const Blob *source, const char *path,
                     int version) {
  const ImportOptions *import = &options->import;
  const char *misplaced = import->shapes.count           ? "shape"
                          : import->dims.count           ? "dim"
                          : import->outputs.count        ? "output"
                          : import->overrides.count      ? "override"
                          : import->last_positions.count ? "last-position"
                                                         : NULL;
  if (misplaced) {
    fail_as(options->ctx, FAULT_USAGE, NULL,
            "--%s applies to ONNX models, but this is textual IR\n  give it when you emit the IR",
            misplaced);
    return NULL;
  }
  Op *module =
      parse_module(options->ctx, path ? path : "<text>", source->bytes, source->size, version);
  return module && verify_module(module) ? module : NULL;
}

static Op *read_onnx(const cairn_options *options, const Blob *source, const char *path) {
  Context *ctx = options->ctx;
  Stopwatch start = start_stopwatch();
  Op *module = import_onnx(ctx, source, path, &options->import);
  log_stage(&options->manager, ctx, start, "importer");
  if (!module) return NULL;
  anchor_constants(module);
  if (verify_module(module)) return module;
  if (!extensions_of(ctx)->operators.count) ctx->error.fault = FAULT_BUG;
  ctx->error.message =
      arena_printf(ctx->arena, "the importer left invalid IR: %s", ctx->error.message);
  return NULL;
}

/// A dimension that `--dim` fixed is no symbol any more, but it is no mistake either.
static bool check_typical(const cairn_options *options, const Op *entry, const char *name) {
  FOR_EACH (dim, options->import.dims)
    if (!strcmp(dim.name, name)) return true;
  Text known = {.arena = options->ctx->arena};
  for (int k = 0; entry && k < count_symbols(body_of(entry)->args); k++) {
    const char *symbol = arg(body_of(entry), k)->name;
    if (!strcmp(symbol, name)) return true;
    text_printf(&known, "%s%s", k ? ", " : "", symbol);
  }
  return fail_as(options->ctx, FAULT_USAGE, NULL,
                 "--typical names '%s', which is no dimension of the model\n  it has %s", name,
                 known.length ? text_string(&known) : "none");
}

static bool apply_hints(const cairn_options *options, Op *module) {
  FOR_EACH (name, options->typical_names)
    if (!check_typical(options, entry_function(module), name)) return false;
  if (options->typical_names.count) {
    set_texts(module, "typical_names", options->typical_names);
    set_ints(module, "typical_sizes", options->typical_sizes);
  }
  if (options->name) set_text(module, "name", options->name);
  if (options->codegen && entry_function(module))
    set_text(entry_function(module), "codegen", options->codegen);
  if (options->precision) set_text(module, "precision", options->precision);
  if (options->no_alloc) set_flag(module, "no_alloc");
  if (options->poison_memory) set_flag(module, "poison_memory");
  if (!options->tuning) return true;
  const Blob *record = blob_map_file(options->ctx, options->tuning);
  return record ? apply_tuning(module, record, options->tuning)
                : fail(options->ctx, NULL, "cannot read the tuning record '%s': %s",
                       options->tuning, strerror(errno));
}

static cairn_module *adopt(const cairn_options *options, Op *op, const Blob *source) {
  if (!apply_hints(options, op)) return NULL;
  if (!has_attr(op, "level")) set_level(op, highest_level(op));
  cairn_module *module = NEW(options->ctx->arena, cairn_module);
  *module = (cairn_module){.op = op, .options = *options, .source = source};
  return module;
}

static cairn_module *load(const cairn_options *options, const Blob *source, const char *path,
                          int version) {
  Context *ctx = options->ctx;
  if (path) path = arena_copy_text(ctx->arena, path, strlen(path));
  // Text that is named as a model, such as a Git LFS pointer, is for the importer to explain.
  bool from_text = is_text(source) && !is_named_onnx(path);
  hold_failure(ctx);
  Op *op = from_text ? read_text(options, source, path, version) : read_onnx(options, source, path);
  return release_failure(ctx) ? adopt(options, op, source) : NULL;
}

cairn_module *cairn_module_create(const cairn_options *options) {
  ENTER(CONTEXT_OF(options), NULL);
  if (options->ctx->failed) return NULL;
  return adopt(options, module_create(options->ctx), NULL);
}

cairn_op *cairn_module_op(cairn_module *module) {
  if (!is_usable(module)) return NULL;
  module->is_open = true;
  return module->op;
}

cairn_op *cairn_module_entry(cairn_module *module) {
  ENTER(context_of_module(module), NULL);
  return cairn_module_op(module) ? entry_function(module->op) : NULL;
}

bool cairn_module_verify(cairn_module *module) {
  ENTER(context_of_module(module), false);
  return is_ready(module);
}

cairn_module *cairn_module_load_file(const cairn_options *options, const char *path) {
  ENTER(CONTEXT_OF(options), NULL);
  if (options->ctx->failed) return NULL;
  if (!path) path = "";
  const Blob *source = blob_map_file(options->ctx, path);
  if (source) return load(options, source, path, 0);
  fail(options->ctx, NULL, "cannot read '%s': %s", path, strerror(errno));
  return NULL;
}

cairn_module *cairn_module_load_memory(const cairn_options *options, const void *bytes, size_t size,
                                       const char *name) {
  ENTER(CONTEXT_OF(options), NULL);
  if (options->ctx->failed) return NULL;
  Blob *source = NEW(options->ctx->arena, Blob);
  *source = (Blob){.bytes = bytes, .size = bytes ? size : 0};
  // Programs that were written for version 1 hold text that does not say so.
  return load(options, source, name, options->manager.verify_each ? 0 : 1);
}
