// Compiling into this process: the same objects as for a shared library, linked in memory.

#include <errno.h>
#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/format.h"
#include "runtime/model.h"
#include "runtime/system.h"
#include "target/llvm/fatal.h"
#include "target/llvm/llvm.h"
#include "target/llvm/machine.h"
#include "target/llvm/perf_map.h"
#include "target/llvm/unit.h"

/// Even this needs memory. Without it, the code stays where it is.
static void destroy_jit(void *linker) {
  GUARDED(guard, NULL) return;
  USING_LLVM;
  LLVMConsumeError(LLVMOrcDisposeLLJIT(linker));
}

static bool succeeded(Context *ctx, LLVMErrorRef error) {
  if (!error) return true;
  char *message = LLVMGetErrorMessage(error);
  if (strstr(message, strerror(ENOMEM))) fail(ctx, NULL, "out of memory for the model's code");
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

static void copy_weights(const Artifact *artifact, cairn_model *model) {
  model->weights_size = WEIGHTS_HEADER_SIZE + artifact->weight_bytes;
  model->weights = cairn_map_pages(model->weights_size);
  if (!model->weights) {
    fail(artifact->ctx, NULL, "out of memory for the model's weights");
    return;
  }
  Blobs pieces = weights_file_contents(artifact);
  FOR_EACH (piece, pieces)
    memcpy((char *)model->weights + piece->offset, piece->bytes, piece->size);
}

static uintptr_t find_export(const Artifact *artifact, LLVMOrcLLJITRef linker, const char *suffix) {
  LLVMOrcExecutorAddress address = 0;
  succeeded(artifact->ctx, LLVMOrcLLJITLookup(linker, &address, export_symbol(artifact, suffix)));
  return (uintptr_t)address;
}

static void add_library(Context *ctx, LLVMOrcJITDylibRef library, const char *name) {
  LLVMOrcDefinitionGeneratorRef symbols;
  LLVMErrorRef error =
      LLVMOrcCreateDynamicLibrarySearchGeneratorForPath(&symbols, name, 0, NULL, NULL);
  if (!error) {
    LLVMOrcJITDylibAddGenerator(library, symbols);
    return;
  }
  char *message = LLVMGetErrorMessage(error);
  fail(ctx, NULL, "cannot load a library that a code generator needs: %s", message);
  LLVMDisposeErrorMessage(message);
}

static void link_model(const Artifact *artifact, Blobs objects, cairn_model *model) {
  Context *ctx = artifact->ctx;
  USING_LLVM;
  LLVMOrcLLJITRef linker;
  if (!succeeded(ctx, LLVMOrcCreateLLJIT(&linker, NULL))) return;
  model->code = linker;
  model->unload = destroy_jit;
  LLVMOrcExecutionSessionRef linking = LLVMOrcLLJITGetExecutionSession(linker);
  LLVMOrcExecutionSessionSetErrorReporter(linking, record_error, ctx);
  LLVMOrcJITDylibRef library = LLVMOrcLLJITGetMainJITDylib(linker);
  FOR_EACH (name, artifact->externals.libraries) add_library(ctx, library, name);
  FOR_EACH (object, objects) {
    LLVMMemoryBufferRef copy =
        LLVMCreateMemoryBufferWithMemoryRangeCopy(object->bytes, object->size, "");
    if (!copy) escape(NULL);
    succeeded(ctx, LLVMOrcLLJITAddObjectFile(linker, library, copy));
  }
  if (!ctx->failed) {
    model->run = (cairn_run_function *)find_export(artifact, linker, "run");
    model->arena_size = (cairn_arena_size_function *)find_export(artifact, linker, "arena_size");
  }
  if (!ctx->failed && artifact->recipe.perf_map) write_perf_map(ctx, linker, objects);
  LLVMOrcExecutionSessionSetErrorReporter(linking, ignore_error, NULL);
}

static bool describe_model(const Artifact *artifact, cairn_model *model) {
  cairn_reason why;
  Text description = describe_artifact(artifact);
  model->description = cairn_description_parse(description.chars, description.length, &why);
  return (model->description && cairn_model_runs_here(model->description, &why)) ||
         fail(artifact->ctx, NULL, "cannot run the model here: %s", why.text);
}

static void discard_model(void *place) {
  cairn_model *model = *(cairn_model **)place;
  if (model && is_llvm_torn()) model->code = NULL;
  cairn_model_destroy(model);
}

cairn_model *llvm_jit(const Artifact *artifact) {
  cairn_model *draft = calloc(1, sizeof *draft), *model = draft;
  if (!model) escape(NULL);
  DEFER(discard_model, (void *)&draft);
  if (!settle_target(artifact->variants.items[0]->module) || !describe_model(artifact, model))
    return NULL;
  Blobs objects = compile_units(artifact, PRODUCT_OBJECTS_FOR_JIT);
  if (objects.count) link_model(artifact, objects, model);
  if (!artifact->ctx->failed) copy_weights(artifact, model);
  if (artifact->ctx->failed) return NULL;
  draft = NULL;
  return model;
}
