// Strength reduction builds a loop's addresses anew, from all the arithmetic that leads to them,
// which `legalize-index` has already put in the right loops. Its search through that takes a third
// of LLVM's time, and it hoists nothing that holds a division by a variable. It does not look
// behind a freeze, which costs no instruction.
#include "target/llvm/invariants.h"

#include <llvm-c/Core.h>
#include <stdbool.h>

/// The freeze that follows the instruction, which is made if there is none.
static LLVMValueRef frozen(LLVMBuilderRef builder, LLVMValueRef x) {
  LLVMValueRef next = LLVMGetNextInstruction(x);
  while (LLVMIsAPHINode(next)) next = LLVMGetNextInstruction(next);
  for (; LLVMIsAFreezeInst(next); next = LLVMGetNextInstruction(next))
    if (LLVMGetOperand(next, 0) == x) return next;
  LLVMPositionBuilderBefore(builder, next);
  return LLVMBuildFreeze(builder, x, "");
}

static void hide_divisions(LLVMBuilderRef builder, LLVMBasicBlockRef block) {
  for (LLVMValueRef x = LLVMGetFirstInstruction(block); x; x = LLVMGetNextInstruction(x)) {
    LLVMOpcode opcode = LLVMGetInstructionOpcode(x);
    if ((opcode != LLVMUDiv && opcode != LLVMURem) || LLVMIsConstant(LLVMGetOperand(x, 1)))
      continue;
    LLVMValueRef hidden = frozen(builder, x);
    LLVMReplaceAllUsesWith(x, hidden);
    LLVMSetOperand(hidden, 0, x);
  }
}

static bool is_whole_loop(LLVMBasicBlockRef block) {
  LLVMValueRef end = LLVMGetBasicBlockTerminator(block);
  for (unsigned k = 0; k < LLVMGetNumSuccessors(end); k++)
    if (LLVMGetSuccessor(end, k) == block) return true;
  return false;
}

static bool is_outer_position(LLVMValueRef x, LLVMBasicBlockRef loop) {
  if (!LLVMIsAInstruction(x) || LLVMGetInstructionParent(x) == loop) return false;
  return LLVMGetTypeKind(LLVMTypeOf(x)) == LLVMIntegerTypeKind && !LLVMIsAFreezeInst(x) &&
         LLVMGetIntTypeWidth(LLVMTypeOf(x)) >= 32;
}

static void hide_outer_positions(LLVMBuilderRef builder, LLVMBasicBlockRef loop) {
  for (LLVMValueRef x = LLVMGetFirstInstruction(loop); x; x = LLVMGetNextInstruction(x))
    for (int k = 0; k < LLVMGetNumOperands(x) && !LLVMIsAPHINode(x); k++)
      if (is_outer_position(LLVMGetOperand(x, k), loop))
        LLVMSetOperand(x, k, frozen(builder, LLVMGetOperand(x, k)));
}

void hide_invariants(LLVMModuleRef module) {
  LLVMBuilderRef builder = LLVMCreateBuilderInContext(LLVMGetModuleContext(module));
  for (LLVMValueRef f = LLVMGetFirstFunction(module); f; f = LLVMGetNextFunction(f)) {
    for (LLVMBasicBlockRef b = LLVMGetFirstBasicBlock(f); b; b = LLVMGetNextBasicBlock(b)) {
      hide_divisions(builder, b);
      if (is_whole_loop(b)) hide_outer_positions(builder, b);
    }
  }
  LLVMDisposeBuilder(builder);
}
