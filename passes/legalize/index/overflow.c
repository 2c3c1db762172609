// Run-time overflow checks, beside the wrapping arithmetic that they watch.
//
// Each operation that ranges do not clear gets an alarm: an integer that is negative if it
// overflowed. Alarms are joined by `or`. A sum of sizes is its own alarm, so the long chains of a
// memory plan cost one more instruction a step.
#include "passes/legalize/index/expr.h"

static bool is_nonnegative(const Expr *x) { return x->range.low >= 0; }

/// Negative if `x` and `y` differ in sign, and so do `u` and `v`.
static Expr *both_signs_differ(ExprGraph *graph, Expr *x, Expr *y, Expr *u, Expr *v) {
  Expr *first = expr_binary(graph, OP_XOR, x, y);
  return expr_binary(graph, OP_AND, first, expr_binary(graph, OP_XOR, u, v));
}

/// For factors that are not negative: highest / y - x.
static Expr *product_alarm(ExprGraph *graph, Expr *x, Expr *y) {
  int64_t highest = range_of_element(x->element).high;
  Expr *limit;
  if (y->kind == OP_CONSTANT) {
    limit = expr_constant(graph, x->element, y->range.low > 0 ? highest / y->range.low : highest);
  } else {
    Expr *divisor = expr_binary_int(graph, OP_MAX, y, 1);
    limit = expr_binary(graph, OP_DIV, expr_constant(graph, x->element, highest), divisor);
  }
  return expr_binary(graph, OP_SUB, limit, x);
}

/// The lowest integer stays negative.
static Expr *magnitude(ExprGraph *graph, Expr *x) {
  if (is_nonnegative(x)) return x;
  if (x->kind == OP_CONSTANT && x->range.low > INT64_MIN)
    return expr_constant(graph, x->element, -x->range.low);
  return expr_unary(graph, OP_ABS, x);
}

static Expr *signed_product_alarm(ExprGraph *graph, Expr *x, Expr *y) {
  Expr *left = magnitude(graph, x), *right = magnitude(graph, y);
  Expr *alarm = product_alarm(graph, left, right);
  if (!is_nonnegative(left)) alarm = expr_binary(graph, OP_OR, alarm, left);
  if (!is_nonnegative(right)) alarm = expr_binary(graph, OP_OR, alarm, right);
  return alarm;
}

static Expr *narrowing_alarm(ExprGraph *graph, Expr *narrow) {
  Expr *wide = narrow->operands[0];
  Expr *same = expr_binary(graph, OP_EQ, expr_cast(graph, narrow, wide->element), wide);
  return expr_binary_int(graph, OP_SUB, expr_cast(graph, same, graph->index), 1);
}

static Expr *alarm_of(ExprGraph *graph, Expr *node) {
  Expr *x = node->operands[0], *y = node->operands[1];
  switch (node->kind) {
  case OP_ADD:
    if (is_nonnegative(x) && is_nonnegative(y)) return node;
    return both_signs_differ(graph, x, node, y, node);
  case OP_SUB: return both_signs_differ(graph, x, y, x, node);
  case OP_MUL: return signed_product_alarm(graph, x, y);
  default: return narrowing_alarm(graph, node);
  }
}

static Expr *join_alarms(ExprGraph *graph, Expr *all, Expr *alarm) {
  if (all->element == alarm->element) return expr_binary(graph, OP_OR, all, alarm);
  Expr *wide = expr_cast(graph, all, I64);
  return expr_binary(graph, OP_OR, wide, expr_cast(graph, alarm, I64));
}

/// Joins in pairs, since a chain as long as a memory plan would be too deep to emit.
static Expr *join_all(ExprGraph *graph, Expr **alarms, int count) {
  if (count == 1) return alarms[0];
  Expr *front = join_all(graph, alarms, count / 2);
  return join_alarms(graph, front, join_all(graph, alarms + count / 2, count - count / 2));
}

Expr *expr_never_overflows(ExprGraph *graph, Exprs roots) {
  Arena scratch = {0};
  Map seen = {0};
  Exprs pending = {0}, alarms = {0};
  FOR_EACH (root, roots) PUSH(&scratch, pending, root);
  FOR_EACH (node, pending) {
    if (node->safe || map_get(&seen, node)) continue;
    map_put(&scratch, &seen, node, node);
    if (node->may_overflow) PUSH(&scratch, alarms, alarm_of(graph, node));
    for (int k = 0; k < node->count; k++) PUSH(&scratch, pending, node->operands[k]);
  }
  Expr *all = alarms.count ? join_all(graph, alarms.items, alarms.count) : NULL;
  arena_release(&scratch);
  return all ? expr_binary(graph, OP_LE, expr_constant(graph, all->element, 0), all) : NULL;
}
