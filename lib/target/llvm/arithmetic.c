// Arithmetic on scalars and vectors. Earlier passes have dealt with the cases that LLVM leaves
// undefined, such as division by zero, and no op gets a fast-math flag.

#include <string.h>

#include "dialect/loop.h"
#include "dialect/target.h"
#include "target/llvm/translate.h"

/// What an op becomes for floats, for signed integers and for the rest.
typedef struct Forms {
  int real, sign, plain;
} Forms;

static const Forms instructions[OP_KIND_COUNT] = {
    [OP_ADD] = {LLVMFAdd, LLVMAdd, LLVMAdd},
    [OP_SUB] = {LLVMFSub, LLVMSub, LLVMSub},
    [OP_MUL] = {LLVMFMul, LLVMMul, LLVMMul},
    [OP_DIV] = {LLVMFDiv, LLVMSDiv, LLVMUDiv},
    [OP_REM] = {LLVMFRem, LLVMSRem, LLVMURem},
    [OP_AND] = {0, LLVMAnd, LLVMAnd},
    [OP_OR] = {0, LLVMOr, LLVMOr},
    [OP_XOR] = {0, LLVMXor, LLVMXor},
    [OP_SHL] = {0, LLVMShl, LLVMShl},
    [OP_SHR] = {0, LLVMAShr, LLVMLShr},
};

static const Forms predicates[OP_KIND_COUNT] = {
    [OP_EQ] = {LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ},
    [OP_NE] = {LLVMRealUNE, LLVMIntNE, LLVMIntNE},
    [OP_LT] = {LLVMRealOLT, LLVMIntSLT, LLVMIntULT},
    [OP_LE] = {LLVMRealOLE, LLVMIntSLE, LLVMIntULE},
};

/// The gate has made rounding go to the nearest, and not every C library has `roundeven`.
static const char *const float_intrinsics[OP_KIND_COUNT] = {
    [OP_ABS] = "llvm.fabs",    [OP_FLOOR] = "llvm.floor", [OP_CEIL] = "llvm.ceil",
    [OP_ROUND] = "llvm.rint",  [OP_SQRT] = "llvm.sqrt",   [OP_FMA] = "llvm.fmuladd",
    [OP_MIN] = "llvm.minimum", [OP_MAX] = "llvm.maximum",
};

static int form_for(Forms forms, Element element) {
  return is_float(element) ? forms.real : is_signed(element) ? forms.sign : forms.plain;
}

static int lanes_of(LLVMValueRef value) {
  LLVMTypeRef type = LLVMTypeOf(value);
  return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? (int)LLVMGetVectorSize(type) : 1;
}

static LLVMValueRef lane_of(Translation *t, LLVMValueRef vector, int lane) {
  return LLVMBuildExtractElement(t->builder, vector, llvm_int(t->i32, lane), "");
}

static LLVMValueRef compare(Translation *t, int kind, Element element, LLVMValueRef x,
                            LLVMValueRef y) {
  int predicate = form_for(predicates[kind], element);
  return is_float(element) ? LLVMBuildFCmp(t->builder, predicate, x, y, "")
                           : LLVMBuildICmp(t->builder, predicate, x, y, "");
}

/// The op's name is that of the function in libm, which is called for each lane.
static LLVMValueRef call_libm(Translation *t, const Op *op, LlvmValues operands) {
  const Type *type = result(op, 0)->type;
  const char *name =
      arena_printf(t->arena, "%s%s", op->info->name, type->element == F32 ? "f" : "");
  LLVMValueRef function = LLVMGetNamedFunction(t->module, name);
  if (!function) {
    LLVMTypeRef real = llvm_type(t, scalar_type(t->ctx, type->element));
    LLVMTypeRef parameters[] = {real, real};
    function =
        LLVMAddFunction(t->module, name, LLVMFunctionType(real, parameters, operands.count, false));
  }
  if (type->kind == TYPE_SCALAR) return call_function(t, function, operands);
  LLVMValueRef vector = LLVMGetPoison(llvm_type(t, type));
  for (int lane = 0; lane < type->lanes; lane++) {
    LlvmValues scalars = {0};
    FOR_EACH (value, operands) PUSH(t->arena, scalars, lane_of(t, value, lane));
    vector = LLVMBuildInsertElement(t->builder, vector, call_function(t, function, scalars),
                                    llvm_int(t->i32, lane), "");
  }
  return vector;
}

static bool is_guarded(const Op *extreme) {
  FOR_EACH (user, result(extreme, 0)->users)
    if (user->kind == OP_SELECT && operand(user, 1) == operand(extreme, 0)) return true;
  return false;
}

static LLVMValueRef extremum(Translation *t, const Op *op, int kind, LLVMValueRef x,
                             LLVMValueRef y) {
  Element element = element_of(operand(op, 0));
  if (is_float(element) && has_attr(op, "ignores_nan")) {
    // Just what x86's minps and maxps do: the second operand wherever there is a NaN.
    LLVMRealPredicate predicate = kind == OP_MIN ? LLVMRealOLT : LLVMRealOGT;
    LLVMValueRef chosen =
        LLVMBuildSelect(t->builder, LLVMBuildFCmp(t->builder, predicate, x, y, ""), x, y, "");
    // LLVM would merge it with the guard for NaN, into a chain that is three times as long.
    return is_guarded(op) ? LLVMBuildFreeze(t->builder, chosen, "") : chosen;
  }
  const char *name = is_float(element)
                         ? float_intrinsics[kind]
                         : arena_printf(t->arena, "llvm.%c%s", is_signed(element) ? 's' : 'u',
                                        op_info(kind)->name);
  return call_intrinsic(t, name, LLVM_VALUES(x), LLVM_VALUES(x, y));
}

/// `op` gives the element type and the attributes.
static LLVMValueRef combine(Translation *t, const Op *op, int kind, LLVMValueRef x,
                            LLVMValueRef y) {
  if (kind == OP_MIN || kind == OP_MAX) return extremum(t, op, kind, x, y);
  Element element = element_of(operand(op, 0));
  LLVMValueRef value = LLVMBuildBinOp(t->builder, form_for(instructions[kind], element), x, y, "");
  bool can_wrap = kind == OP_ADD || kind == OP_SUB || kind == OP_MUL || kind == OP_SHL;
  if (can_wrap && is_signed(element) && has_attr(op, "exact") && LLVMIsAInstruction(value))
    LLVMSetNSW(value, true);
  return value;
}

static LLVMValueRef fold_lanes(Translation *t, const Op *op, LLVMValueRef vector) {
  int kind = get_combiner(op), lanes = lanes_of(vector);
  if (element_of(operand(op, 0)) == BOOL && (kind == OP_AND || kind == OP_OR)) {
    const char *name = kind == OP_AND ? "llvm.vector.reduce.and" : "llvm.vector.reduce.or";
    return call_intrinsic(t, name, LLVM_VALUES(vector), LLVM_VALUES(vector));
  }
  for (; lanes % 2 == 0; lanes /= 2) {
    LLVMValueRef halves[2], none = LLVMGetPoison(LLVMTypeOf(vector));
    for (int k = 0; k < 2; k++)
      halves[k] = LLVMBuildShuffleVector(t->builder, vector, none,
                                         count_up(t, t->i32, k * lanes / 2, lanes / 2), "");
    vector = combine(t, op, kind, halves[0], halves[1]);
  }
  LLVMValueRef total = lane_of(t, vector, 0);
  for (int k = 1; k < lanes; k++) total = combine(t, op, kind, total, lane_of(t, vector, k));
  return total;
}

/// A type of the same size as `model`, made of such elements.
static LLVMTypeRef same_size(LLVMValueRef model, LLVMTypeRef element, int per_lane) {
  return lanes_of(model) * per_lane > 1 ? LLVMVectorType(element, lanes_of(model) * per_lane)
                                        : element;
}

static LLVMValueRef convert_half(Translation *t, LLVMValueRef x, LLVMTypeRef type, bool widens) {
  LLVMTypeRef half = same_size(x, LLVMHalfTypeInContext(t->llvm), 1);
  if (widens)
    return LLVMBuildFPExt(t->builder, LLVMBuildBitCast(t->builder, x, half, ""), type, "");
  return LLVMBuildBitCast(t->builder, LLVMBuildFPTrunc(t->builder, x, half, ""), type, "");
}

static LLVMValueRef convert(Translation *t, const Op *op, LLVMValueRef x) {
  Element from = element_of(operand(op, 0)), to = element_of(result(op, 0));
  LLVMTypeRef type = llvm_type(t, result(op, 0)->type);
  if (has_attr(op, "half")) return convert_half(t, x, type, to == F32);
  if (to == BOOL) return compare(t, OP_NE, from, x, LLVMConstNull(LLVMTypeOf(x)));
  if (op->kind == OP_BITCAST && from != BOOL) return LLVMBuildBitCast(t->builder, x, type, "");
  LLVMOpcode opcode = LLVMGetCastOpcode(x, is_signed(from), type, is_signed(to));
  return LLVMBuildCast(t->builder, opcode, x, type, "");
}

static LLVMValueRef integer_abs(Translation *t, Element element, LLVMValueRef x) {
  if (!is_signed(element)) return x;
  return call_intrinsic(t, "llvm.abs", LLVM_VALUES(x), LLVM_VALUES(x, LLVMConstNull(t->i1)));
}

static LLVMValueRef translate_elementwise(Translation *t, const Op *op) {
  LlvmValues operands = llvm_flow(t, op, 0, NULL);
  LLVMValueRef *x = operands.items;
  Element element = element_of(operand(op, 0));
  int kind = op->kind;
  if (instructions[kind].plain || kind == OP_MIN || kind == OP_MAX)
    return combine(t, op, kind, x[0], x[1]);
  if (predicates[kind].plain) return compare(t, kind, element, x[0], x[1]);
  if (is_float(element) && float_intrinsics[kind])
    return call_intrinsic(t, float_intrinsics[kind], LLVM_VALUES(x[0]), operands);
  switch (kind) {
  case OP_NOT: return LLVMBuildNot(t->builder, x[0], "");
  case OP_NEG: return (is_float(element) ? LLVMBuildFNeg : LLVMBuildNeg)(t->builder, x[0], "");
  case OP_ABS: return integer_abs(t, element, x[0]);
  case OP_FMA: return combine(t, op, OP_ADD, combine(t, op, OP_MUL, x[0], x[1]), x[2]);
  case OP_SELECT: return LLVMBuildSelect(t->builder, x[0], x[1], x[2], "");
  case OP_CAST:
  case OP_BITCAST: return convert(t, op, x[0]);
  default: return call_libm(t, op, operands);
  }
}

static LLVMValueRef translate_constant(Translation *t, const Op *op) {
  const Type *type = result(op, 0)->type;
  Element element = type->element;
  // By its bits, as a trip through double may change a NaN.
  uint64_t bits = scalar_bits(element, get_scalar(op, "value", element));
  LLVMTypeRef holder =
      element == BOOL ? t->i1 : LLVMIntTypeInContext(t->llvm, 8 * element_bytes(element));
  LLVMValueRef scalar = LLVMConstBitCast(LLVMConstInt(holder, bits, false),
                                         llvm_type(t, scalar_type(t->ctx, element)));
  return splat(t, scalar, type->lanes);
}

static LLVMValueRef translate_holds(Translation *t, const Op *op) {
  LLVMValueRef all = LLVMConstAllOnes(t->i1);
  FOR_EACH (dim, op->dims) {
    LLVMValueRef holds = compare(t, OP_LE, I64, llvm_int(t->i64, 0), llvm_dim(t, dim));
    all =
        LLVMIsConstant(all) && !LLVMIsNull(all) ? holds : LLVMBuildAnd(t->builder, all, holds, "");
  }
  return all;
}

/// A small constant goes into the lanes' numbers, so that the masks of a window's taps share the
/// rest.
static LLVMValueRef translate_mask(Translation *t, const Op *op) {
  enum { SMALL = 1 << 20, FAR = 1 << 30 };
  int lanes = result(op, 0)->type->lanes;
  const Dim *d = op->dims.items[0];
  int shift = d->constant > -SMALL && d->constant < SMALL ? (int)d->constant : 0;
  LLVMValueRef count = llvm_position(t, dim_add_int(d, -shift));
  count =
      call_intrinsic(t, "llvm.smin", LLVM_VALUES(count), LLVM_VALUES(count, llvm_int(t->i64, FAR)));
  count = call_intrinsic(t, "llvm.smax", LLVM_VALUES(count),
                         LLVM_VALUES(count, llvm_int(t->i64, -FAR)));
  return compare(t, OP_LT, I32, count_up(t, t->i32, -shift, lanes),
                 splat(t, resize_int(t, count, t->i32), lanes));
}

static LLVMValueRef translate_shuffle(Translation *t, const Op *op) {
  Ints lanes = get_ints(op, "lanes");
  LlvmValues numbers = {0};
  FOR_EACH (lane, lanes) PUSH(t->arena, numbers, llvm_int(t->i32, lane));
  return LLVMBuildShuffleVector(t->builder, llvm_operand(t, op, 0), llvm_operand(t, op, 1),
                                LLVMConstVector(numbers.items, numbers.count), "");
}

static LLVMValueRef translate_value(Translation *t, const Op *op) {
  if (has_trait(op, ELEMENTWISE)) return translate_elementwise(t, op);
  const Type *type = result(op, 0)->type;
  switch (op->kind) {
  case OP_CONSTANT: return translate_constant(t, op);
  case OP_DIM: return resize_int(t, llvm_dim(t, op->dims.items[0]), llvm_type(t, type));
  case OP_BIND: return convert(t, op, llvm_operand(t, op, 0));
  case OP_HOLDS: return translate_holds(t, op);
  case OP_SPLAT: return splat(t, llvm_operand(t, op, 0), type->lanes);
  case OP_IOTA: return count_up(t, LLVMGetElementType(llvm_type(t, type)), 0, type->lanes);
  case OP_MASK: return translate_mask(t, op);
  case OP_DOT: return translate_dot(t, op);
  case OP_SHUFFLE: return translate_shuffle(t, op);
  case OP_FOLD: return fold_lanes(t, op, llvm_operand(t, op, 0));
  default: return NULL;
  }
}

bool translate_arithmetic(Translation *t, const Op *op) {
  LLVMValueRef value = op->results.count == 1 ? translate_value(t, op) : NULL;
  if (value) define_value(t, result(op, 0), value);
  return value;
}
