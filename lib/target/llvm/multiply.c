// A translation for each row of dialect/multiply.def. The two sides arrive as vectors of i32.
#include "dialect/multiply.h"

#include <string.h>

#include "target/llvm/translate.h"

typedef LLVMValueRef Translator(Translation *t, LLVMValueRef x, LLVMValueRef y, LLVMValueRef sum);

static unsigned bits_of(LLVMValueRef packed) { return 32 * LLVMGetVectorSize(LLVMTypeOf(packed)); }

static LLVMValueRef as_pairs(Translation *t, LLVMValueRef packed, LLVMTypeRef element) {
  return LLVMBuildBitCast(t->builder, packed, LLVMVectorType(element, bits_of(packed) / 16), "");
}

// --- x86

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
  LLVMTypeRef vector = LLVMTypeOf(sum), types[] = {vector, vector, vector, t->pointer};
  LLVMValueRef operands[] = {sum, x, y, of_bytes ? pairs_of_ones(t, vector) : NULL};
  unsigned count = 3 + (of_bytes);
  LLVMTypeRef type =
      LLVMFunctionType(LLVMStructTypeInContext(t->llvm, types, 2, false), types, count, false);
  LLVMValueRef assembly =
      LLVMGetInlineAsm(type, code, strlen(code), constraints, strlen(constraints), false, false,
                       LLVMInlineAsmDialectATT, false);
  LLVMValueRef both = LLVMBuildCall2(t->builder, type, assembly, operands, count, "");
  if (of_bytes)
    LLVMAddCallSiteAttribute(
        both, count,
        LLVMCreateTypeAttribute(t->llvm, LLVMGetEnumAttributeKindForName("elementtype", 11),
                                vector));
  LLVMAddCallSiteAttribute(
      both, LLVMAttributeFunctionIndex,
      LLVMCreateEnumAttribute(t->llvm, LLVMGetEnumAttributeKindForName("memory", 6), 0));
  return LLVMBuildExtractValue(t->builder, both, 0, "");
}

static LLVMValueRef vpmaddubsw(Translation *t, LLVMValueRef x, LLVMValueRef y, LLVMValueRef sum) {
  return multiply_pairs_and_add(t, true, x, y, sum);
}

/// The addition is assembly for the same reason.
static LLVMValueRef vpmaddubsw_halves(Translation *t, LLVMValueRef x, LLVMValueRef y,
                                      LLVMValueRef sum) {
  LLVMTypeRef vector = LLVMTypeOf(sum), types[] = {vector, vector, vector};
  bool adds = !LLVMIsNull(sum);
  const char *code = adds ? "vpmaddubsw $3, $2, $1\n\tvpaddw $1, $0, $0" : "vpmaddubsw $3, $2, $0";
  const char *constraints = adds ? "=v,=&v,v,v,0" : "=v,=v,v,v";
  LLVMTypeRef type =
      LLVMFunctionType(LLVMStructTypeInContext(t->llvm, types, 2, false), types, 2 + adds, false);
  LLVMValueRef assembly =
      LLVMGetInlineAsm(type, code, strlen(code), constraints, strlen(constraints), false, false,
                       LLVMInlineAsmDialectATT, false);
  LLVMValueRef both =
      LLVMBuildCall2(t->builder, type, assembly, (LLVMValueRef[]){x, y, sum}, 2 + adds, "");
  LLVMAddCallSiteAttribute(
      both, LLVMAttributeFunctionIndex,
      LLVMCreateEnumAttribute(t->llvm, LLVMGetEnumAttributeKindForName("memory", 6), 0));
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
