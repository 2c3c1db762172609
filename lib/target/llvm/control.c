// Branches and loops. A loop is tested once before it and then at its bottom.

#include "dialect/loop.h"
#include "target/llvm/translate.h"

/// Values that leave the current block for another.
typedef struct Edge {
  LLVMBasicBlockRef from;
  LlvmValues values;
} Edge;

static Edge edge_from_here(const Translation *t, LlvmValues values) {
  return (Edge){LLVMGetInsertBlock(t->builder), values};
}

static void add_edge(LlvmValues phis, Edge edge) {
  for (int k = 0; k < phis.count; k++)
    LLVMAddIncoming(phis.items[k], &edge.values.items[k], &edge.from, 1);
}

/// Continues in `block`, where `targets` are whatever comes in, so far along `edge`.
static LlvmValues enter_block(Translation *t, LLVMBasicBlockRef block, Values targets, Edge edge) {
  LLVMMoveBasicBlockAfter(block, LLVMGetLastBasicBlock(t->function));
  LLVMPositionBuilderAtEnd(t->builder, block);
  LlvmValues phis = {0};
  FOR_EACH (target, targets) {
    PUSH(t->arena, phis, LLVMBuildPhi(t->builder, llvm_type(t, target->type), ""));
    define_value(t, target, phis.items[phis.count - 1]);
  }
  add_edge(phis, edge);
  return phis;
}

static LlvmValues prepend(Translation *t, LLVMValueRef first, LlvmValues rest) {
  LlvmValues all = {0};
  PUSH(t->arena, all, first);
  FOR_EACH (value, rest) PUSH(t->arena, all, value);
  return all;
}

static void translate_if(Translation *t, const Op *op) {
  LLVMBasicBlockRef arms[] = {add_block(t, "then"), add_block(t, "else")};
  LLVMBasicBlockRef after = add_block(t, "end_if");
  LLVMBuildCondBr(t->builder, llvm_operand(t, op, 0), arms[0], arms[1]);
  Edge edges[2];
  for (int k = 0; k < 2; k++) {
    const Region *arm = &op->regions[k];
    LLVMPositionBuilderAtEnd(t->builder, arms[k]);
    translate_region(t, arm);
    if (t->ctx->failed) return;
    edges[k] = edge_from_here(t, llvm_flow(t, arm->last, 0, op->results.items));
    LLVMBuildBr(t->builder, after);
  }
  add_edge(enter_block(t, after, op->results, edges[0]), edges[1]);
}

static LlvmValues translate_operands(Translation *t, const Op *op) {
  LlvmValues values = {0};
  FOR_EACH (value, op->operands) PUSH(t->arena, values, llvm_value(t, value));
  return values;
}

/// LLVM takes every loop to run 32 times. It would then give the registers to the constants of an
/// epilogue, which is two loops deep, and spill the sums of the tile before it.
static int likely_trips(const Op *loop) {
  enum { FEW = 8, MANY = 512 };
  FOR_NESTED (op, loop)
    if (op->kind == OP_FOR) return FEW;
  return loop->operands.count ? MANY : FEW;
}

static void translate_for(Translation *t, const Op *op) {
  const Region *body = body_of(op);
  LLVMTypeRef counter = llvm_type(t, loop_variable(op)->type);
  LLVMValueRef begin = llvm_position(t, loop_begin(op)), end = llvm_position(t, loop_end(op));
  LLVMValueRef enters = LLVMBuildICmp(t->builder, LLVMIntSLT, begin, end, "");
  LLVMValueRef first = resize_int(t, begin, counter);
  Edge skip = edge_from_here(t, translate_operands(t, op));
  LLVMBasicBlockRef top = add_block(t, "for"), after = add_block(t, "end_for");
  LLVMBuildCondBr(t->builder, enters, top, after);

  LlvmValues phis =
      enter_block(t, top, body->args, (Edge){skip.from, prepend(t, first, skip.values)});
  translate_region(t, body);
  if (t->ctx->failed) return;
  Edge leave = edge_from_here(t, translate_operands(t, body->last));
  LLVMValueRef next = LLVMBuildNSWAdd(t->builder, phis.items[0], llvm_int(counter, 1), "");
  // The last value of a narrow counter fits its type, but `end` may not.
  LLVMValueRef wide = counter == t->i64
                          ? next
                          : LLVMBuildNSWAdd(t->builder, resize_int(t, phis.items[0], t->i64),
                                            llvm_int(t->i64, 1), "");
  LLVMValueRef again =
      LLVMBuildCondBr(t->builder, LLVMBuildICmp(t->builder, LLVMIntNE, wide, end, ""), top, after);
  set_odds(t, again, likely_trips(op));
  add_edge(phis, (Edge){leave.from, prepend(t, next, leave.values)});
  add_edge(enter_block(t, after, op->results, skip), leave);
}

/// What `from`, the loop or its yield, hands to the body or else to the results.
static Edge loop_edge(Translation *t, const Op *from, LLVMValueRef count, Values targets) {
  LLVMValueRef first = resize_int(t, count, llvm_type(t, targets.items[0]->type));
  return edge_from_here(t, prepend(t, first, llvm_flow(t, from, 1, targets.items + 1)));
}

static LLVMValueRef goes_on(Translation *t, const Op *from, LLVMValueRef count,
                            LLVMValueRef trips) {
  LLVMValueRef below = LLVMBuildICmp(t->builder, LLVMIntSLT, count, trips, "");
  return LLVMBuildAnd(t->builder, below, llvm_operand(t, from, 0), "");
}

static void translate_while(Translation *t, const Op *op) {
  const Region *body = body_of(op);
  LLVMValueRef trips = llvm_dim(t, op->dims.items[0]), zero = llvm_int(t->i64, 0);
  Edge enter = loop_edge(t, op, zero, body->args), skip = loop_edge(t, op, zero, op->results);
  LLVMBasicBlockRef top = add_block(t, "loop"), after = add_block(t, "end_loop");
  LLVMBuildCondBr(t->builder, goes_on(t, op, zero, trips), top, after);

  LlvmValues phis = enter_block(t, top, body->args, enter);
  translate_region(t, body);
  if (t->ctx->failed) return;
  LLVMValueRef count =
      LLVMBuildNSWAdd(t->builder, resize_int(t, phis.items[0], t->i64), llvm_int(t->i64, 1), "");
  add_edge(phis, loop_edge(t, body->last, count, body->args));
  Edge leave = loop_edge(t, body->last, count, op->results);
  LLVMBuildCondBr(t->builder, goes_on(t, body->last, count, trips), top, after);
  add_edge(enter_block(t, after, op->results, skip), leave);
}

bool translate_control(Translation *t, const Op *op) {
  switch (op->kind) {
  case OP_IF: translate_if(t, op); return true;
  case OP_FOR: translate_for(t, op); return true;
  case OP_LOOP: translate_while(t, op); return true;
  default: return false;
  }
}
