// A translation for each row of dialect/multiply.def. The two sides arrive as vectors of i32.
#include "dialect/multiply.h"

#include <string.h>

#include "target/llvm/translate.h"

typedef LLVMValueRef Translator(Translation *t, LLVMValueRef x, LLVMValueRef y, LLVMValueRef sum);

static unsigned bits_of(LLVMValueRef packed) { return 32 * LLVMGetVectorSize(LLVMTypeOf(packed)); }

static LLVMValueRef as_pairs(Translation *t, LLVMValueRef packed, LLVMTypeRef element) {
  return LLVMBuildBitCast(t->builder, packed, LLVMVectorType(element, bits_of(packed) / 16), "");
}

/// It touches no memory that the program writes.
static LLVMValueRef call_assembly(Translation *t, const char *code, const char *constraints,
                                  LLVMTypeRef result, LlvmValues operands) {
  LLVMTypeRef *types = NEW_ARRAY(t->arena, LLVMTypeRef, operands.count);
  FOR_EACH (x, operands) types[x_at] = LLVMTypeOf(x);
  LLVMTypeRef type = LLVMFunctionType(result, types, operands.count, false);
  LLVMValueRef assembly =
      LLVMGetInlineAsm(type, code, strlen(code), constraints, strlen(constraints), false, false,
                       LLVMInlineAsmDialectATT, false);
  LLVMValueRef call =
      LLVMBuildCall2(t->builder, type, assembly, operands.items, operands.count, "");
  LLVMAddCallSiteAttribute(
      call, LLVMAttributeFunctionIndex,
      LLVMCreateEnumAttribute(t->llvm, LLVMGetEnumAttributeKindForName("memory", 6), 0));
  return call;
}

// --- x86

/// A sum, and a register to spare.
static LLVMTypeRef two_of(Translation *t, LLVMValueRef sum) {
  return LLVMStructTypeInContext(t->llvm, (LLVMTypeRef[]){LLVMTypeOf(sum), LLVMTypeOf(sum)}, 2,
                                 false);
}

static LLVMValueRef call_sized(Translation *t, const char *name, LlvmValues operands) {
  return call_intrinsic(t,
                        arena_printf(t->arena, "llvm.x86.%s.%u", name, bits_of(operands.items[0])),
                        (LlvmValues){0}, operands);
}

static LLVMValueRef vpdpbusd(Translation *t, LLVMValueRef x, LLVMValueRef y, LLVMValueRef sum) {
  return call_sized(t, "avx512.vpdpbusd", LLVM_VALUES(sum, x, y));
}

static LLVMValueRef vpdpwssd(Translation *t, LLVMValueRef x, LLVMValueRef y, LLVMValueRef sum) {
  return call_sized(t, "avx512.vpdpwssd", LLVM_VALUES(sum, x, y));
}

static LLVMValueRef vdpbf16ps(Translation *t, LLVMValueRef x, LLVMValueRef y, LLVMValueRef sum) {
  x = as_pairs(t, x, LLVMBFloatTypeInContext(t->llvm));
  y = as_pairs(t, y, LLVMBFloatTypeInContext(t->llvm));
  return call_sized(t, "avx512bf16.dpbf16ps", LLVM_VALUES(sum, x, y));
}

static LLVMValueRef pairs_of_ones(Translation *t, LLVMTypeRef vector) {
  LLVMValueRef ones = LLVMGetNamedGlobal(t->module, "ones");
  if (ones) return ones;
  ones = LLVMAddGlobal(t->module, vector, "ones");
  LLVMSetInitializer(ones, splat(t, llvm_int(t->i32, 0x00010001), (int)LLVMGetVectorSize(vector)));
  LLVMSetGlobalConstant(ones, true);
  LLVMSetLinkage(ones, LLVMPrivateLinkage);
  return ones;
}

/// Given the instructions apart, LLVM reorders the additions and spills a tile's sums. Pairs of
/// bytes are widened by a product with ones, which stay in memory as no register is left for them.
static LLVMValueRef multiply_pairs_and_add(Translation *t, bool of_bytes, LLVMValueRef x,
                                           LLVMValueRef y, LLVMValueRef sum) {
  const char *code = of_bytes ? "vpmaddubsw $4, $3, $1\n\tvpmaddwd $5, $1, $1\n\tvpaddd $1, $0, $0"
                              : "vpmaddwd $4, $3, $1\n\tvpaddd $1, $0, $0";
  const char *constraints = of_bytes ? "=v,=&v,0,v,v,*m" : "=v,=&v,0,v,v";
  LLVMTypeRef vector = LLVMTypeOf(sum);
  LlvmValues operands = LLVM_VALUES(sum, x, y);
  if (of_bytes) PUSH(t->arena, operands, pairs_of_ones(t, vector));
  LLVMValueRef both = call_assembly(t, code, constraints, two_of(t, sum), operands);
  if (of_bytes)
    LLVMAddCallSiteAttribute(
        both, operands.count,
        LLVMCreateTypeAttribute(t->llvm, LLVMGetEnumAttributeKindForName("elementtype", 11),
                                vector));
  return LLVMBuildExtractValue(t->builder, both, 0, "");
}

static LLVMValueRef vpmaddubsw(Translation *t, LLVMValueRef x, LLVMValueRef y, LLVMValueRef sum) {
  return multiply_pairs_and_add(t, true, x, y, sum);
}

/// The addition is assembly for the same reason.
static LLVMValueRef vpmaddubsw_halves(Translation *t, LLVMValueRef x, LLVMValueRef y,
                                      LLVMValueRef sum) {
  bool adds = !LLVMIsNull(sum);
  const char *code = adds ? "vpmaddubsw $3, $2, $1\n\tvpaddw $1, $0, $0" : "vpmaddubsw $3, $2, $0";
  const char *constraints = adds ? "=v,=&v,v,v,0" : "=v,=v,v,v";
  LLVMValueRef both = call_assembly(t, code, constraints, two_of(t, sum),
                                    adds ? LLVM_VALUES(x, y, sum) : LLVM_VALUES(x, y));
  return LLVMBuildExtractValue(t->builder, both, 0, "");
}

static LLVMValueRef vpmaddwd(Translation *t, LLVMValueRef x, LLVMValueRef y, LLVMValueRef sum) {
  if (bits_of(sum) > 128) return multiply_pairs_and_add(t, false, x, y, sum);
  x = as_pairs(t, x, LLVMInt16TypeInContext(t->llvm));
  y = as_pairs(t, y, LLVMInt16TypeInContext(t->llvm));
  return LLVMBuildAdd(
      t->builder, sum,
      call_intrinsic(t, "llvm.x86.sse2.pmadd.wd", (LlvmValues){0}, LLVM_VALUES(x, y)), "");
}

// --- AArch64

/// The scalar that `splat` made this vector of, or NULL.
static LLVMValueRef repeated_in(LLVMValueRef x) {
  if (!LLVMIsAShuffleVectorInst(x) || !LLVMIsAInsertElementInst(LLVMGetOperand(x, 0))) return NULL;
  LLVMValueRef insertion = LLVMGetOperand(x, 0);
  for (unsigned k = 0; k < LLVMGetNumMaskElements(x); k++)
    if (LLVMGetMaskValue(x, k)) return NULL;
  return LLVMIsNull(LLVMGetOperand(insertion, 2)) ? LLVMGetOperand(insertion, 1) : NULL;
}

/// Assembly for the sum $0, a vector $2, and $3, which is a vector or else the first lane of one.
typedef struct NeonForms {
  const char *whole, *left_by_lane, *right_by_lane;
} NeonForms;

/// Given the intrinsic, LLVM spreads a scalar over a register first, which takes the multiplier's
/// turn and an addition for the address.
static LLVMValueRef neon_dot(Translation *t, NeonForms forms, LLVMValueRef x, LLVMValueRef y,
                             LLVMValueRef sum) {
  LLVMValueRef left = repeated_in(x), right = repeated_in(y), lane = left ? left : right;
  const char *code = left ? forms.left_by_lane : right ? forms.right_by_lane : forms.whole;
  if (lane) lane = LLVMBuildBitCast(t->builder, lane, LLVMFloatTypeInContext(t->llvm), "");
  return call_assembly(t, code, "=w,0,w,w", LLVMTypeOf(sum),
                       LLVM_VALUES(sum, left ? y : x, lane ? lane : y));
}

static LLVMValueRef usdot(Translation *t, LLVMValueRef x, LLVMValueRef y, LLVMValueRef sum) {
  NeonForms forms = {"usdot $0.4s, $2.16b, $3.16b", "sudot $0.4s, $2.16b, $3.4b[0]",
                     "usdot $0.4s, $2.16b, $3.4b[0]"};
  return neon_dot(t, forms, x, y, sum);
}

static LLVMValueRef sdot(Translation *t, LLVMValueRef x, LLVMValueRef y, LLVMValueRef sum) {
  const char *by_lane = "sdot $0.4s, $2.16b, $3.4b[0]";
  return neon_dot(t, (NeonForms){"sdot $0.4s, $2.16b, $3.16b", by_lane, by_lane}, x, y, sum);
}

static LLVMValueRef bfdot(Translation *t, LLVMValueRef x, LLVMValueRef y, LLVMValueRef sum) {
  const char *by_lane = "bfdot $0.4s, $2.8h, $3.2h[0]";
  return neon_dot(t, (NeonForms){"bfdot $0.4s, $2.8h, $3.8h", by_lane, by_lane}, x, y, sum);
}

// --- WebAssembly

static LLVMValueRef dot_i16x8(Translation *t, LLVMValueRef x, LLVMValueRef y, LLVMValueRef sum) {
  x = as_pairs(t, x, LLVMInt16TypeInContext(t->llvm));
  y = as_pairs(t, y, LLVMInt16TypeInContext(t->llvm));
  return LLVMBuildAdd(t->builder, sum,
                      call_intrinsic(t, "llvm.wasm.dot", (LlvmValues){0}, LLVM_VALUES(x, y)), "");
}

// --- The table

static const struct {
  const char *name;
  Translator *translate;
} TRANSLATORS[] = {
#define MULTIPLY(id, ...) {#id, id},
#include "dialect/multiply.def"
#undef MULTIPLY
};

LLVMValueRef translate_dot(Translation *t, const Op *op) {
  Target target = target_of(t->catalog->module);
  const Multiply *m = multiply_of(op);
  if (!target_has_multiply(target, m) || result(op, 0)->type->lanes != target_lanes(target, m->sum))
    return NULL;
  int k = 0;
  while (strcmp(TRANSLATORS[k].name, m->name) != 0) k++;
  return TRANSLATORS[k].translate(t, llvm_operand(t, op, 0), llvm_operand(t, op, 1),
                                  llvm_operand(t, op, 2));
}
