// The ops that deal with the call's context and values. Most are a call into prelude.ll.

#include "abi_positions.h"
#include "cairn/abi.h"
#include "dialect/abi.h"
#include "support/integer.h"
#include "target/llvm/translate.h"

// The parameters of an exported function.
enum { INPUTS = 1, INPUT_COUNT, OUTPUTS, OUTPUT_COUNT };

#define POSITION(id, name, structure, member) POSITION_##structure##_##member,
static const int positions[] = {ABI_FIELDS(POSITION)};

static LLVMValueRef field_address(Translation *t, const Op *op, AbiField field, int64_t axis) {
  bool is_output = op->kind == OP_OUTPUT || abi_reads_outputs(op);
  LLVMValueRef path[] = {
      llvm_int(t->i64, get_int(op, "position")),
      llvm_int(t->i32, field == FIELD_KIND ? positions[field] : POSITION_value_tensor),
      llvm_int(t->i32, positions[field]),
      llvm_int(t->i32, axis),
  };
  unsigned depth = field == FIELD_KIND ? 2 : abi_field_has_axis(field) ? 4 : 3;
  return LLVMBuildInBoundsGEP2(t->builder, LLVMGetTypeByName2(t->llvm, "value"),
                               LLVMGetParam(t->function, is_output ? OUTPUTS : INPUTS), path, depth,
                               "");
}

static LLVMValueRef tensor_data(Translation *t, const Op *op) {
  return LLVMBuildLoad2(t->builder, t->pointer, field_address(t, op, FIELD_ADDRESS, 0), "");
}

static LLVMValueRef translate_field(Translation *t, const Op *op) {
  AbiField field = abi_field(op);
  if (field == FIELD_ADDRESS) return LLVMBuildPtrToInt(t->builder, tensor_data(t, op), t->i64, "");
  bool is_wide = field == FIELD_CAPACITY || abi_field_has_axis(field);
  LLVMValueRef address = field_address(t, op, field, get_int(op, "axis"));
  return resize_int(t, LLVMBuildLoad2(t->builder, is_wide ? t->i64 : t->i32, address, ""), t->i64);
}

static LLVMValueRef number_of(const Translation *t, const Op *op) {
  return llvm_int(t->i32, catalog_number(t->catalog, op));
}

static void translate_assert(Translation *t, const Op *op) {
  if (!t->error_values)
    t->error_values = stack_slot(t, LLVMArrayType2(t->i64, CAIRN_MAX_ERROR_VALUES));
  LLVMBasicBlockRef report = add_block(t, "report");
  continue_if(t, llvm_operand(t, op, 0), report);
  LLVMBasicBlockRef next = LLVMGetInsertBlock(t->builder);

  LLVMPositionBuilderAtEnd(t->builder, report);
  const Dim *choice = site_choice(op);
  LLVMValueRef site = number_of(t, op);
  if (choice) site = LLVMBuildAdd(t->builder, site, resize_int(t, llvm_dim(t, choice), t->i32), "");
  int64_t count = min_int(op->dims.count - (choice != NULL), CAIRN_MAX_ERROR_VALUES);
  for (int k = 0; k < count; k++) {
    LLVMValueRef position = llvm_int(t->i32, k), value = llvm_dim(t, op->dims.items[k]);
    LLVMBuildStore(t->builder, value,
                   LLVMBuildGEP2(t->builder, t->i64, t->error_values, &position, 1, ""));
  }
  int status = has_attr(op, "argument") ? CAIRN_BAD_ARGUMENT : CAIRN_CHECK_FAILED;
  call_prelude(
      t, "fail",
      LLVM_VALUES(llvm_int(t->i32, status), site, t->error_values, llvm_int(t->i64, count)));
  LLVMBuildBr(t->builder, failure_block(t));
  LLVMPositionBuilderAtEnd(t->builder, next);
}

static void translate_trace(Translation *t, const Op *op) {
  LLVMValueRef work[2];
  for (int k = 0; k < 2; k++)
    work[k] = k < op->dims.count ? llvm_dim(t, op->dims.items[k]) : llvm_int(t->i64, 0);
  call_prelude(t, "trace", LLVM_VALUES(number_of(t, op), work[0], work[1]));
}

/// Calls a routine of the prelude that can fail.
static void attempt(Translation *t, const char *name, LlvmValues arguments) {
  continue_if(t, call_prelude(t, name, arguments), failure_block(t));
}

static LLVMValueRef translate_output(Translation *t, const Op *op) {
  int rank = op->dims.count - 1;
  if (t->source != t->catalog->entry || op->results.count != 1 || rank > CAIRN_MAX_RANK)
    return NULL;
  for (int k = 0; k < rank; k++) {
    LLVMValueRef size = llvm_dim(t, op->dims.items[k]);
    LLVMBuildStore(t->builder, size, field_address(t, op, FIELD_SIZE, k));
  }
  LLVMValueRef bytes = llvm_dim(t, bytes_needed(op));
  attempt(t, "claim_output",
          LLVM_VALUES(number_of(t, op), field_address(t, op, FIELD_KIND, 0),
                      llvm_int(t->i32, element_of(result(op, 0))), llvm_int(t->i32, rank), bytes));
  return tensor_data(t, op);
}

static LLVMValueRef translate_value(Translation *t, const Op *op) {
  switch (op->kind) {
  case OP_ABI_COUNT:
    return resize_int(
        t, LLVMGetParam(t->function, abi_reads_outputs(op) ? OUTPUT_COUNT : INPUT_COUNT), t->i64);
  case OP_ABI_FIELD: return translate_field(t, op);
  case OP_ABI_DATA: return tensor_data(t, op);
  case OP_OUTPUT: return translate_output(t, op);
  case OP_EXTERNAL: return translate_external(t, op);
  case OP_HELPER:
    return call_prelude(t, "help",
                        LLVM_VALUES(llvm_int(t->i32, get_int(op, "which")), llvm_operand(t, op, 0),
                                    llvm_operand(t, op, 1), llvm_operand(t, op, 2)));
  case OP_SEED: return call_prelude(t, "seed", (LlvmValues){0});
  case OP_WORKERS:
    return resize_int(t, call_prelude(t, "workers", (LlvmValues){0}),
                      llvm_type(t, result(op, 0)->type));
  case OP_ARENA:
    attempt(t, "claim_arena", LLVM_VALUES(number_of(t, op), llvm_dim(t, bytes_needed(op))));
    return call_prelude(t, "arena", (LlvmValues){0});
  case OP_RESIZE:
    attempt(t, "resize",
            LLVM_VALUES(number_of(t, op), llvm_operand(t, op, 0), llvm_dim(t, bytes_needed(op))));
    return LLVMBuildLoad2(t->builder, t->pointer, llvm_operand(t, op, 0), "");
  default: return NULL;
  }
}

bool translate_interface(Translation *t, const Op *op) {
  switch (op->kind) {
  case OP_ASSERT: translate_assert(t, op); return true;
  case OP_TRACE: translate_trace(t, op); return true;
  case OP_ABI_POLL: attempt(t, "poll", (LlvmValues){0}); return true;
  case OP_RELEASE: call_prelude(t, "release", LLVM_VALUES(llvm_operand(t, op, 0))); return true;
  case OP_SLOT: // made when the function begins
  case OP_ABI_SYMBOL:
  case OP_ABI_INPUT:
  case OP_ABI_OUTPUT: return true;
  default: break;
  }
  LLVMValueRef value = translate_value(t, op);
  if (value) define_value(t, result(op, 0), value);
  return value;
}
