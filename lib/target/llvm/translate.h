// The translation of functions to LLVM IR, and what its files share.
//
// Every function takes the call's context first. The entry and the arena's query have the types of
// abi.h, and the gate calls them. Any other returns a structure: a flag of success if it can fail,
// then its results. If that would be empty, it returns nothing.
#pragma once

#include <llvm-c/Core.h>

#include "target/artifact.h"

typedef VEC(LLVMValueRef) LlvmValues;
#define LLVM_VALUES(...) LIST_OF(LlvmValues, LLVMValueRef, __VA_ARGS__)

/// The state of one function's translation.
typedef struct Translation {
  Context *ctx;
  Arena *arena; // released when the function is done
  const Catalog *catalog;
  LLVMContextRef llvm;
  LLVMModuleRef module;
  LLVMBuilderRef builder;
  LLVMTypeRef i1, i8, i32, i64, pointer;

  const Op *source;
  LLVMValueRef function, context;
  LLVMBasicBlockRef failure; // where the function ends once an error is recorded; made on demand
  LLVMValueRef error_values; // likewise
  LlvmValues slots;
  Map values;
} Translation;

/// Adds the function to a module that holds the prelude. Reports a failure on the context.
void translate_function(const Catalog *catalog, LLVMModuleRef module, const Op *function);

/// Names for the linker. They hold a dot, so they meet no name from C.
const char *function_symbol(const Catalog *catalog, const Op *function);
const char *weights_symbol(const Artifact *artifact);

// --- values.c

/// In registers, where bool is i1. Buffers and slots are pointers.
LLVMTypeRef llvm_type(Translation *t, const Type *type);
LLVMValueRef llvm_value(const Translation *t, const Value *value);
LLVMValueRef llvm_operand(const Translation *t, const Op *op, int position);
void define_value(Translation *t, const Value *value, LLVMValueRef translated);
/// As an i64.
LLVMValueRef llvm_dim(Translation *t, const Dim *dim);
/// The same, for a dim that is known not to overflow.
LLVMValueRef llvm_position(Translation *t, const Dim *dim);
LLVMValueRef llvm_int(LLVMTypeRef type, int64_t value);
LLVMValueRef resize_int(Translation *t, LLVMValueRef value, LLVMTypeRef type);

/// The op's dims and operands, less the first `skipped` of each, in the types of `targets`.
LlvmValues llvm_flow(Translation *t, const Op *op, int skipped, Value *const *targets);

LLVMValueRef splat(Translation *t, LLVMValueRef scalar, int lanes);
/// The vector first, first + 1, ...
LLVMValueRef count_up(Translation *t, LLVMTypeRef element, int first, int lanes);
LLVMValueRef stack_slot(Translation *t, LLVMTypeRef type);
LLVMBasicBlockRef add_block(const Translation *t, const char *name);

LLVMValueRef call_function(Translation *t, LLVMValueRef function, LlvmValues arguments);
/// `overloads` are values of the types that choose among the intrinsic's forms.
LLVMValueRef call_intrinsic(Translation *t, const char *name, LlvmValues overloads,
                            LlvmValues arguments);
/// Calls the prelude's @prelude$`name` with the context and then `arguments`.
LLVMValueRef call_prelude(Translation *t, const char *name, LlvmValues arguments);
void add_attribute(LLVMValueRef function, LLVMAttributeIndex index, const char *name);

// --- function.c

LLVMValueRef declare_function(Translation *t, const Op *function);
/// Translates all but the terminator.
void translate_region(Translation *t, const Region *region);
/// Says how much more often a branch goes its first way than its second.
void set_odds(Translation *t, LLVMValueRef branch, int odds);
/// Goes on where `ok` holds, and elsewhere to `otherwise`, which is expected to be rare.
void continue_if(Translation *t, LLVMValueRef ok, LLVMBasicBlockRef otherwise);
LLVMBasicBlockRef failure_block(Translation *t);

// --- multiply.c

/// NULL unless the target has the instruction, for vectors of that length.
LLVMValueRef translate_dot(Translation *t, const Op *op);

// --- external.c

LLVMValueRef translate_external(Translation *t, const Op *op);

// --- One file each. They return false for an op that is not theirs.

bool translate_control(Translation *t, const Op *op);
bool translate_arithmetic(Translation *t, const Op *op);
bool translate_memory(Translation *t, const Op *op);
bool translate_interface(Translation *t, const Op *op);
