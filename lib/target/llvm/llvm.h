// The LLVM back end: from a {legal} module to native code. Failures are recorded on the context.
#pragma once

#include "cairn/runtime.h"
#include "dialect/target.h"

/// Describes a machine. A NULL triple is this machine's. A NULL `cpu`, or "native", is this
/// machine's too, or else the triple's baseline. An unknown name is a usage error.
bool llvm_find_target(Context *ctx, const char *triple, const char *cpu, Target *target);

typedef struct LlvmOptions {
  const char *name; // the prefix of the exported symbols; NULL for "model"
  bool quick;       // compile fast, at some cost to the code's speed
  /// The JIT uses aligned weights where they are, so the module's context must outlive the model.
  /// Otherwise the model has copies.
  bool borrow_weights;
} LlvmOptions;

/// Compiles for this process. NULL on failure.
cairn_model *llvm_jit(Op *module, LlvmOptions options);

/// These replace the file at `path` in one step, or else leave it as it was.
bool llvm_write_shared(Op *module, LlvmOptions options, const char *path);
bool llvm_write_object(Op *module, LlvmOptions options, const char *path);

/// The code alone, for reading: weights appear as external symbols.
bool llvm_print_assembly(Op *module, LlvmOptions options, Text *out);
bool llvm_print_ir(Op *module, LlvmOptions options, Text *out);
