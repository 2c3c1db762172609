// expand-softmax: spells softmax out, so that fusion treats it like any other work on rows.
//
//   graph.softmax %x {axis = 1}   =>   e = exp(x - max(x)), then e * (1 / sum(e))
#include "dialect/graph.h"
#include "passes/passes.h"

static Value *flagged(Value *v, OpKind kind, const char *flag) {
  if (defined_by(v, kind) && !v->users.count) set_flag(v->op, flag);
  return v;
}

static Value *spell_out(Builder *b, Value *x, int64_t axis) {
  Shape shape = shape_of(x);
  // The maximum may ignore a NaN, which reaches every result through the sum.
  Value *top = flagged(reduce(b, OP_MAX, x, INTS(axis)), OP_REDUCE, "ignores_nan");
  Value *below = binary(b, OP_SUB, x, broadcast_to(b, top, shape));
  Value *weights = flagged(unary(b, OP_EXP, below), OP_EXP, "nonpositive");
  Value *scale = real_binary(b, OP_DIV, 1, reduce(b, OP_ADD, weights, INTS(axis)));
  return binary(b, OP_MUL, weights, broadcast_to(b, scale, shape));
}

static void expand_softmax(PassRun *run) {
  Ops ops = nested_ops(run->module);
  FOR_EACH (op, ops) {
    if (op->kind != OP_SOFTMAX) continue;
    Builder b = builder_before(op);
    replace_op(op, spell_out(&b, operand(op, 0), get_int(op, "axis")));
  }
}

const Pass expand_softmax_pass = {
    .name = "expand-softmax",
    .summary = "Spell softmax out as reductions and arithmetic",
    .takes = AT(GRAPH),
    .run = expand_softmax,
};
