// Code from external generators: its objects, and calls to it.

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "dialect/extension.h"
#include "dialect/target.h"
#include "runtime/cpu.h"
#include "target/llvm/command.h"
#include "target/llvm/translate.h"
#include "target/llvm/unit.h"

static const Blob *compile_sources(const Artifact *artifact, const char *sources) {
  Context *ctx = artifact->ctx;
  const char *compiler = getenv("CC"),
             *triple = target_of(artifact->variants.items[0]->module).triple;
  const char *generator = "";
  FOR_EACH (op, artifact->externals.ops)
    if (has_attr(op, "source")) generator = get_text(op, "codegen");
  if (!compiler && !cairn_cpu_runs_triple(triple))
    fail(ctx, NULL,
         "the code generator '%s' gave C, which needs a compiler for %s\n"
         "  name one in CC, or use --emit c",
         generator, triple);
  if (!compiler || !*compiler) compiler = "cc";
  Command command = begin_command(ctx);
  DEFER(end_command, &command);
  add_words(&command, WORDS(compiler, "-O2", "-fPIC", "-c", "-o", "out"));
  add_file(&command, "external.c", sources, strlen(sources));
  const char *output = run_command(&command, compiler, "the C compiler", "name another in CC");
  const Blob *object = output ? blob_map_file(ctx, output) : NULL;
  if (!object) fail(ctx, NULL, "cannot read the C compiler's output: %s", strerror(errno));
  return object;
}

static void add_object(Context *ctx, Blobs *objects, const Blob *object) {
  if (object) PUSH(ctx->arena, *objects, object);
}

void add_external_objects(const Artifact *artifact, Blobs *objects) {
  const char *sources = external_sources(artifact->ctx, artifact->externals);
  if (*sources) add_object(artifact->ctx, objects, compile_sources(artifact, sources));
  FOR_EACH (op, artifact->externals.ops) add_object(artifact->ctx, objects, get_blob(op, "object"));
}

/// With a zero after the items.
static LLVMValueRef array_of(Translation *t, LLVMTypeRef type, LlvmValues items) {
  LLVMValueRef array = stack_slot(t, LLVMArrayType2(type, items.count + 1));
  for (int k = 0; k <= items.count; k++) {
    LLVMValueRef position = llvm_int(t->i32, k);
    LLVMBuildStore(t->builder, k < items.count ? items.items[k] : LLVMConstNull(type),
                   LLVMBuildGEP2(t->builder, type, array, &position, 1, ""));
  }
  return array;
}

static LLVMValueRef address_of(Translation *t, uintptr_t address) {
  return LLVMConstIntToPtr(llvm_int(t->i64, (int64_t)address), t->pointer);
}

LLVMValueRef translate_external(Translation *t, const Op *op) {
  const char *name = get_text(op, "function");
  LLVMTypeRef type =
      LLVMFunctionType(t->i32, (LLVMTypeRef[]){t->pointer, t->pointer, t->pointer}, 3, false);
  const cairn_kernel *here = map_get_text(&extensions_of(t->ctx)->kernels, name);
  LLVMValueRef callee =
      here ? address_of(t, (uintptr_t)here->function) : LLVMGetNamedFunction(t->module, name);
  if (!callee) {
    callee = LLVMAddFunction(t->module, name, type);
    LLVMSetVisibility(callee, LLVMHiddenVisibility);
  }
  LlvmValues flow = llvm_flow(t, op, 0, NULL);
  LLVMValueRef arguments[3];
  arguments[0] =
      array_of(t, t->pointer, (LlvmValues){flow.items + op->dims.count, op->operands.count, 0});
  arguments[1] = array_of(t, t->i64, (LlvmValues){flow.items, op->dims.count, 0});
  arguments[2] = address_of(t, here ? (uintptr_t)here->state : 0);
  return LLVMBuildCall2(t->builder, type, callee, arguments, 3, "");
}
