// Buffers, and accesses to them. A buffer is a pointer, and a bool takes a byte in it.

#include <llvm/Config/llvm-config.h>

#include "cairn/abi.h"
#include "dialect/loop.h"
#include "target/llvm/translate.h"

static LLVMTypeRef stored_element(Translation *t, Element element) {
  if (element == F32 || element == F64) return llvm_type(t, scalar_type(t->ctx, element));
  return LLVMIntTypeInContext(t->llvm, 8 * element_bytes(element));
}

static LLVMTypeRef stored_type(Translation *t, const Type *type) {
  LLVMTypeRef element = stored_element(t, type->element);
  return type->kind == TYPE_VECTOR ? LLVMVectorType(element, type->lanes) : element;
}

/// What a load, store, gather or scatter has worked out.
typedef struct Access {
  LLVMTypeRef element, type;          // as they are stored
  LLVMValueRef address;               // of the first lane
  LLVMValueRef mask, stride, offsets; // NULL where there is none
  int lanes, alignment;
} Access;

static LLVMValueRef advance(Translation *t, LLVMTypeRef element, LLVMValueRef address,
                            LLVMValueRef offset, bool inside) {
  return (inside ? LLVMBuildInBoundsGEP2 : LLVMBuildGEP2)(t->builder, element, address, &offset, 1,
                                                          "");
}

/// The element at the op's first dim. `inside` promises that it is part of the buffer.
static LLVMValueRef address_in(Translation *t, const Op *op, const Value *buffer, bool inside) {
  check_flat(op);
  LLVMValueRef base = llvm_value(t, buffer);
  if (!op->dims.count || dim_is(op->dims.items[0], 0)) return base;
  return advance(t, stored_element(t, element_of(buffer)), base,
                 llvm_position(t, op->dims.items[0]), inside);
}

static Access prepare_access(Translation *t, const Op *op, const Type *type) {
  const Value *mask = access_mask(op);
  return (Access){
      .element = stored_element(t, type->element),
      .type = stored_type(t, type),
      .address = address_in(t, op, accessed_buffer(op), !mask && op->kind != OP_LOOKUP),
      .mask = mask ? llvm_value(t, mask) : NULL,
      .lanes = type->lanes,
      .alignment = element_bytes(type->element),
  };
}

static LLVMValueRef lane_address(Translation *t, const Access *a, int lane) {
  LLVMValueRef offset =
      a->offsets ? LLVMBuildExtractElement(t->builder, a->offsets, llvm_int(t->i32, lane), "")
                 : LLVMBuildNSWMul(t->builder, a->stride, llvm_int(t->i64, lane), "");
  return advance(t, a->element, a->address, offset, !a->offsets);
}

static LLVMValueRef lane_addresses(Translation *t, const Access *a) {
  if (a->offsets) return advance(t, a->element, a->address, a->offsets, false);
  LLVMValueRef offsets =
      LLVMBuildMul(t->builder, splat(t, a->stride, a->lanes), count_up(t, t->i64, 0, a->lanes), "");
  return advance(t, a->element, a->address, offsets, false);
}

static LLVMValueRef aligned(LLVMValueRef instruction, const Access *a) {
  LLVMSetAlignment(instruction, a->alignment);
  return instruction;
}

/// The alignment is an operand after the address, and from LLVM 22 on an attribute of it.
static LLVMValueRef call_masked(Translation *t, const Access *a, const char *name,
                                LlvmValues overloads, LlvmValues arguments, int address_at) {
  LlvmValues all = {0};
  FOR_EACH (argument, arguments) {
    PUSH(t->arena, all, argument);
    if (LLVM_VERSION_MAJOR < 22 && argument_at == address_at)
      PUSH(t->arena, all, llvm_int(t->i32, a->alignment));
  }
  LLVMValueRef call = call_intrinsic(t, name, overloads, all);
  if (LLVM_VERSION_MAJOR >= 22) LLVMSetInstrParamAlignment(call, address_at + 1, a->alignment);
  return call;
}

// Without a mask, lanes that lie apart are moved one by one, which processors do no slower than
// their own gathers and scatters.

static LLVMValueRef read_memory(Translation *t, const Access *a) {
  bool is_apart = a->stride || a->offsets;
  if (a->mask) {
    LLVMValueRef from = is_apart ? lane_addresses(t, a) : a->address;
    LLVMValueRef zeros = LLVMConstNull(a->type);
    return call_masked(t, a, is_apart ? "llvm.masked.gather" : "llvm.masked.load",
                       LLVM_VALUES(zeros, from), LLVM_VALUES(from, a->mask, zeros), 0);
  }
  if (!is_apart) return aligned(LLVMBuildLoad2(t->builder, a->type, a->address, ""), a);
  LLVMValueRef vector = LLVMGetPoison(a->type);
  for (int k = 0; k < a->lanes; k++) {
    LLVMValueRef lane =
        aligned(LLVMBuildLoad2(t->builder, a->element, lane_address(t, a, k), ""), a);
    vector = LLVMBuildInsertElement(t->builder, vector, lane, llvm_int(t->i32, k), "");
  }
  return vector;
}

static void write_memory(Translation *t, const Access *a, LLVMValueRef value) {
  if (a->mask) {
    LLVMValueRef to = a->stride ? lane_addresses(t, a) : a->address;
    call_masked(t, a, a->stride ? "llvm.masked.scatter" : "llvm.masked.store",
                LLVM_VALUES(value, to), LLVM_VALUES(value, to, a->mask), 1);
  } else if (!a->stride) {
    aligned(LLVMBuildStore(t->builder, value, a->address), a);
  } else {
    for (int k = 0; k < a->lanes; k++) {
      LLVMValueRef lane = LLVMBuildExtractElement(t->builder, value, llvm_int(t->i32, k), "");
      aligned(LLVMBuildStore(t->builder, lane, lane_address(t, a, k)), a);
    }
  }
}

static LLVMValueRef translate_load(Translation *t, const Op *op) {
  const Type *type = result(op, 0)->type;
  Access access = prepare_access(t, op, type);
  if (op->kind == OP_LOOKUP) access.offsets = llvm_operand(t, op, 0);
  if (op->kind == OP_GATHER) access.stride = llvm_position(t, op->dims.items[1]);
  LLVMValueRef value = read_memory(t, &access);
  if (type->element != BOOL) return value;
  return LLVMBuildICmp(t->builder, LLVMIntNE, value, LLVMConstNull(access.type), "");
}

static void translate_store(Translation *t, const Op *op) {
  Access access = prepare_access(t, op, operand(op, 0)->type);
  if (op->kind == OP_SCATTER) access.stride = llvm_position(t, op->dims.items[1]);
  write_memory(t, &access,
               LLVMBuildZExtOrBitCast(t->builder, llvm_operand(t, op, 0), access.type, ""));
}

static void translate_prefetch(Translation *t, const Op *op) {
  enum { FOR_READING = 0, DATA_CACHE = 1, NEAREST = 3 };
  LLVMValueRef address = address_in(t, op, operand(op, 0), false);
  int locality = get_int(op, "level") == 1 ? NEAREST : NEAREST - 1;
  call_intrinsic(t, "llvm.prefetch", LLVM_VALUES(address),
                 LLVM_VALUES(address, llvm_int(t->i32, FOR_READING), llvm_int(t->i32, locality),
                             llvm_int(t->i32, DATA_CACHE)));
}

static LLVMValueRef translate_local(Translation *t, const Op *op) {
  const Type *type = result(op, 0)->type;
  LLVMTypeRef element = stored_element(t, type->element);
  LLVMValueRef local = stack_slot(t, LLVMArrayType2(element, shape_static_count(type->shape)));
  LLVMSetAlignment(local, CAIRN_ALIGNMENT);
  return local;
}

/// LLVM sees only where the weights start.
static LLVMValueRef start_of_weights(Translation *t, const Artifact *artifact) {
  if (artifact->weights_apart) return call_prelude(t, "weights", (LlvmValues){0});
  LLVMValueRef weights = LLVMGetNamedGlobal(t->module, weights_symbol(artifact));
  if (weights) return weights;
  weights = LLVMAddGlobal(t->module, LLVMArrayType2(t->i8, artifact->weight_bytes),
                          weights_symbol(artifact));
  LLVMSetGlobalConstant(weights, true);
  LLVMSetVisibility(weights, LLVMHiddenVisibility);
  LLVMSetAlignment(weights, CAIRN_ALIGNMENT);
  return weights;
}

static LLVMValueRef translate_weight(Translation *t, const Op *op) {
  const Artifact *artifact = t->catalog->artifact;
  LLVMValueRef offset = llvm_int(t->i64, (int64_t)weight_offset(artifact, op));
  return advance(t, t->i8, start_of_weights(t, artifact), offset, true);
}

static LLVMValueRef translate_value(Translation *t, const Op *op) {
  switch (op->kind) {
  case OP_LOAD:
  case OP_LOOKUP:
  case OP_GATHER: return translate_load(t, op);
  case OP_SUBVIEW: return address_in(t, op, operand(op, 0), false);
  case OP_LOCAL: return translate_local(t, op);
  case OP_WEIGHT: return translate_weight(t, op);
  case OP_SAME:
    return LLVMBuildICmp(t->builder, LLVMIntEQ, llvm_operand(t, op, 0), llvm_operand(t, op, 1), "");
  default: return NULL;
  }
}

bool translate_memory(Translation *t, const Op *op) {
  switch (op->kind) {
  case OP_STORE:
  case OP_SCATTER: translate_store(t, op); return true;
  case OP_PREFETCH: translate_prefetch(t, op); return true;
  default: break;
  }
  LLVMValueRef value = translate_value(t, op);
  if (value) define_value(t, result(op, 0), value);
  return value;
}
