#include "passes/schedule/softmax_rows.h"

static bool is_row_total(const Domain *domain, Value *tensor) {
  Value *source = source_tensor(tensor);
  return position_in(domain, source) && is_per_row(domain, source);
}

/// The w of select(w != w, 0, w), or NULL.
static Value *behind_nan_guard(const Value *weights) {
  const Op *guard = defined_by(weights, OP_SELECT);
  const Op *test = guard ? defined_by(operand(guard, 0), OP_NE) : NULL;
  if (!test || !is_uniformly(operand(guard, 1), 0)) return NULL;
  Value *w = operand(guard, 2);
  return operand(test, 0) == w && operand(test, 1) == w ? w : NULL;
}

static bool find_reductions(const Domain *domain, const Value *powers, SoftmaxRows *rows) {
  FOR_EACH (op, domain->members) {
    if (op->kind != OP_REDUCE) continue;
    if (!rows->largest && get_combiner(op) == OP_MAX && operand(op, 0) == rows->scores)
      rows->largest = op;
    else if (!rows->total && get_combiner(op) == OP_ADD && operand(op, 0) == powers)
      rows->total = op;
    else
      return false;
  }
  return rows->largest && rows->total;
}

bool read_softmax_rows(const Domain *scores, const Op *second, SoftmaxRows *rows) {
  Value *guarded = behind_nan_guard(operand(second, 0));
  const Op *last = (guarded ? guarded : operand(second, 0))->op;
  if (last->kind != OP_MUL && last->kind != OP_DIV) return false;
  const Op *power = defined_by(operand(last, 0), OP_EXP);
  const Op *below = power ? defined_by(operand(power, 0), OP_SUB) : NULL;
  if (!below) return false;
  *rows = (SoftmaxRows){operand(below, 0), operand(below, 1), operand(last, 1),
                        .divides = last->kind == OP_DIV, .clears_nan = guarded};
  return is_row_total(scores, rows->top) && is_row_total(scores, rows->factor) &&
         find_reductions(scores, result(power, 0), rows);
}
