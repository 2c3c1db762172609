// Types, values and dims in LLVM's terms, and small pieces of code that many ops need.

#include <string.h>

#include "ir/print.h"
#include "target/llvm/translate.h"

LLVMTypeRef llvm_type(Translation *t, const Type *type) {
  if (is_buffer(type) || type->kind == TYPE_SLOT) return t->pointer;
  Element element = type->element;
  if (is_tensor(type) || is_index(type) || is_storage(element)) {
    fail(t->ctx, t->source->location, "@%s still has a value of type %s, which native code lacks",
         t->source->symbol, type_text(type));
  }
  LLVMTypeRef scalar = element == F32   ? LLVMFloatTypeInContext(t->llvm)
                       : element == F64 ? LLVMDoubleTypeInContext(t->llvm)
                       : element == BOOL
                           ? t->i1
                           : LLVMIntTypeInContext(t->llvm, 8 * element_bytes(element));
  return type->kind == TYPE_VECTOR ? LLVMVectorType(scalar, type->lanes) : scalar;
}

LLVMValueRef llvm_value(const Translation *t, const Value *value) {
  return map_get(&t->values, value);
}

LLVMValueRef llvm_operand(const Translation *t, const Op *op, int position) {
  return llvm_value(t, operand(op, position));
}

void define_value(Translation *t, const Value *value, LLVMValueRef translated) {
  if (value->name && !LLVMIsConstant(translated))
    LLVMSetValueName2(translated, value->name, strlen(value->name));
  map_put(t->arena, &t->values, value, translated);
}

LLVMValueRef llvm_int(LLVMTypeRef type, int64_t value) {
  return LLVMConstInt(type, (uint64_t)value, true);
}

LLVMValueRef resize_int(Translation *t, LLVMValueRef value, LLVMTypeRef type) {
  return LLVMBuildIntCast2(t->builder, value, type, true, "");
}

static LLVMValueRef evaluate_dim(Translation *t, const Dim *dim, bool exact) {
  LLVMValueRef constant = llvm_int(t->i64, dim->constant);
  if (dim_is_constant(dim)) return constant;
  const Value *symbol = legal_symbol(t->source, dim);
  if (!symbol) return constant;
  LLVMValueRef value = resize_int(t, llvm_value(t, symbol), t->i64);
  if (!dim->constant) return value;
  return (exact ? LLVMBuildNSWAdd : LLVMBuildAdd)(t->builder, value, constant, "");
}

LLVMValueRef llvm_dim(Translation *t, const Dim *dim) { return evaluate_dim(t, dim, false); }
LLVMValueRef llvm_position(Translation *t, const Dim *dim) { return evaluate_dim(t, dim, true); }

LlvmValues llvm_flow(Translation *t, const Op *op, int skipped, Value *const *targets) {
  LlvmValues flow = {0};
  int skipped_dims = op->kind == OP_YIELD ? 0 : skipped;
  for (int k = skipped_dims; k < op->dims.count; k++) {
    LLVMTypeRef type = targets ? llvm_type(t, targets[flow.count]->type) : t->i64;
    PUSH(t->arena, flow, resize_int(t, llvm_dim(t, op->dims.items[k]), type));
  }
  for (int k = skipped; k < op->operands.count; k++) PUSH(t->arena, flow, llvm_operand(t, op, k));
  return flow;
}

LLVMValueRef splat(Translation *t, LLVMValueRef scalar, int lanes) {
  if (lanes == 1) return scalar;
  LLVMValueRef none = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(scalar), lanes));
  LLVMValueRef first = LLVMBuildInsertElement(t->builder, none, scalar, llvm_int(t->i32, 0), "");
  LLVMValueRef zeros = LLVMConstNull(LLVMVectorType(t->i32, lanes));
  return LLVMBuildShuffleVector(t->builder, first, none, zeros, "");
}

LLVMValueRef count_up(Translation *t, LLVMTypeRef element, int first, int lanes) {
  LLVMValueRef *numbers = NEW_ARRAY(t->arena, LLVMValueRef, lanes);
  for (int k = 0; k < lanes; k++) numbers[k] = llvm_int(element, first + k);
  return LLVMConstVector(numbers, lanes);
}

/// In the first block, so that a loop does not grow the stack.
LLVMValueRef stack_slot(Translation *t, LLVMTypeRef type) {
  LLVMBasicBlockRef here = LLVMGetInsertBlock(t->builder);
  LLVMBasicBlockRef first = LLVMGetEntryBasicBlock(t->function);
  LLVMPositionBuilder(t->builder, first, LLVMGetFirstInstruction(first));
  LLVMValueRef slot = LLVMBuildAlloca(t->builder, type, "");
  LLVMPositionBuilderAtEnd(t->builder, here);
  return slot;
}

LLVMBasicBlockRef add_block(const Translation *t, const char *name) {
  return LLVMAppendBasicBlockInContext(t->llvm, t->function, name);
}

LLVMValueRef call_function(Translation *t, LLVMValueRef function, LlvmValues arguments) {
  return LLVMBuildCall2(t->builder, LLVMGlobalGetValueType(function), function, arguments.items,
                        arguments.count, "");
}

LLVMValueRef call_intrinsic(Translation *t, const char *name, LlvmValues overloads,
                            LlvmValues arguments) {
  LLVMTypeRef *types = NEW_ARRAY(t->arena, LLVMTypeRef, overloads.count);
  for (int k = 0; k < overloads.count; k++) types[k] = LLVMTypeOf(overloads.items[k]);
  unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
  if (!id) escape(arena_printf(t->ctx->arena, "this LLVM has no intrinsic %s", name));
  LLVMValueRef function = LLVMGetIntrinsicDeclaration(t->module, id, types, overloads.count);
  // How a packed operand is divided into lanes differs between versions of LLVM.
  LlvmValues cast = {0};
  FOR_EACH (argument, arguments) {
    LLVMTypeRef wanted = LLVMTypeOf(LLVMGetParam(function, argument_at));
    PUSH(t->arena, cast, LLVMBuildBitCast(t->builder, argument, wanted, ""));
  }
  return call_function(t, function, cast);
}

LLVMValueRef call_prelude(Translation *t, const char *name, LlvmValues arguments) {
  LlvmValues all = {0};
  PUSH(t->arena, all, t->context);
  FOR_EACH (argument, arguments) PUSH(t->arena, all, argument);
  return call_function(
      t, LLVMGetNamedFunction(t->module, arena_printf(t->arena, "prelude$%s", name)), all);
}

void add_attribute(LLVMValueRef function, LLVMAttributeIndex index, const char *name) {
  LLVMContextRef llvm = LLVMGetTypeContext(LLVMTypeOf(function));
  unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
  LLVMAddAttributeAtIndex(function, index, LLVMCreateEnumAttribute(llvm, kind, 0));
}
