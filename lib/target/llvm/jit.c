// Compiling into this process: the same objects as for a shared library, linked in memory.

#include <llvm-c/LLJIT.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/block.h"
#include "runtime/model.h"
#include "support/integer.h"
#include "target/llvm/llvm.h"
#include "target/llvm/unit.h"

typedef struct Jit {
  LLVMOrcLLJITRef linker;
  char *copies; // of the weights that are not used where they are
  uint64_t copied_bytes;
} Jit;

static void destroy_jit(void *code) {
  Jit *jit = code;
  if (jit->linker) LLVMConsumeError(LLVMOrcDisposeLLJIT(jit->linker));
  cairn_block_release(NULL, jit->copies, jit->copied_bytes);
  free(jit);
}

static bool succeeded(Context *ctx, LLVMErrorRef error) {
  if (!error) return true;
  char *message = LLVMGetErrorMessage(error);
  fail_as(ctx, FAULT_BUG, NULL, "cannot link the model in memory: %s", message);
  LLVMDisposeErrorMessage(message);
  return false;
}

/// The linker would print its errors otherwise.
static void record_error(void *ctx, LLVMErrorRef error) { succeeded(ctx, error); }
static void ignore_error(void *unused, LLVMErrorRef error) {
  (void)unused;
  LLVMConsumeError(error);
}

/// The room that a copy of the blob takes, or 0 if it needs none.
static uint64_t copy_size(const Blob *blob, bool borrow) {
  if (borrow && blob->bytes && (uintptr_t)blob->bytes % CAIRN_ALIGNMENT == 0) return 0;
  return (uint64_t)round_up(max_int((int64_t)blob->size, 1), CAIRN_ALIGNMENT);
}

static bool define_weights(const Catalog *catalog, Jit *jit, bool borrow) {
  Context *ctx = catalog->module->ctx;
  if (!catalog->weights.count) return true;
  FOR_EACH (weight, catalog->weights) jit->copied_bytes += copy_size(weight->blob, borrow);
  if (jit->copied_bytes && !(jit->copies = cairn_block_allocate(NULL, jit->copied_bytes)))
    return fail(ctx, NULL, "out of memory for the model's weights");

  LLVMOrcCSymbolMapPair *symbols =
      NEW_ARRAY(ctx->arena, LLVMOrcCSymbolMapPair, catalog->weights.count);
  uint64_t used = 0;
  FOR_EACH (weight, catalog->weights) {
    const Blob *blob = weight->blob;
    uint64_t size = copy_size(blob, borrow);
    const void *address = size ? jit->copies + used : blob->bytes;
    if (size && blob->size) memcpy(jit->copies + used, blob->bytes, blob->size);
    used += size;
    symbols[weight->number] = (LLVMOrcCSymbolMapPair){
        LLVMOrcLLJITMangleAndIntern(jit->linker, weight_symbol(catalog, weight->number)),
        {(uintptr_t)address, {LLVMJITSymbolGenericFlagsExported, 0}}};
  }
  return succeeded(ctx,
                   LLVMOrcJITDylibDefine(LLVMOrcLLJITGetMainJITDylib(jit->linker),
                                         LLVMOrcAbsoluteSymbols(symbols, catalog->weights.count)));
}

static uintptr_t find_export(const Catalog *catalog, const Jit *jit, const char *suffix) {
  LLVMOrcExecutorAddress address = 0;
  succeeded(catalog->module->ctx,
            LLVMOrcLLJITLookup(jit->linker, &address, export_symbol(catalog, suffix)));
  return (uintptr_t)address;
}

/// Takes over the objects.
static void link_model(const Catalog *catalog, Products objects, cairn_model *model, bool borrow) {
  Context *ctx = catalog->module->ctx;
  Jit *jit = model->code;
  if (!succeeded(ctx, LLVMOrcCreateLLJIT(&jit->linker, NULL))) {
    dispose_products(objects);
    return;
  }
  LLVMOrcExecutionSessionRef linking = LLVMOrcLLJITGetExecutionSession(jit->linker);
  LLVMOrcExecutionSessionSetErrorReporter(linking, record_error, ctx);
  LLVMOrcJITDylibRef library = LLVMOrcLLJITGetMainJITDylib(jit->linker);
  FOR_EACH (object, objects)
    succeeded(ctx, LLVMOrcLLJITAddObjectFile(jit->linker, library, object));
  if (!ctx->failed && define_weights(catalog, jit, borrow)) {
    model->run = (cairn_run_function *)find_export(catalog, jit, "run");
    model->arena_size = (cairn_arena_size_function *)find_export(catalog, jit, "arena_size");
  }
  LLVMOrcExecutionSessionSetErrorReporter(linking, ignore_error, NULL);
}

static cairn_model *create_model(const Catalog *catalog) {
  cairn_reason why = {"out of memory"};
  cairn_model *model = calloc(1, sizeof *model);
  if (model) {
    Text description = describe_module(catalog);
    model->code = calloc(1, sizeof(Jit));
    model->unload = destroy_jit;
    model->description = cairn_description_parse(description.chars, description.length, &why);
    if (model->code && model->description && cairn_model_runs_here(model->description, &why))
      return model;
  }
  fail(catalog->module->ctx, NULL, "cannot run the model here: %s", why.text);
  cairn_model_destroy(model);
  return NULL;
}

cairn_model *llvm_jit(Op *module, LlvmOptions options) {
  const Catalog *catalog = prepare_module(module, options.name);
  cairn_model *model = catalog ? create_model(catalog) : NULL;
  if (!model) return NULL;
  Products objects = compile_units(catalog, (UnitOptions){PRODUCT_OBJECT, .divided = true});
  if (objects.count) link_model(catalog, objects, model, options.borrow_weights);
  if (!module->ctx->failed) return model;
  cairn_model_destroy(model);
  return NULL;
}
