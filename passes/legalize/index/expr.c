// The nodes of the index expression graph: their ranges, their sharing and their emission.
#include "passes/legalize/index/expr.h"

#include "support/integer.h"

Interval range_of_element(Element element) {
  if (element == U64) return (Interval){INT64_MIN, INT64_MAX}; // its bits
  return (Interval){scalar_lowest(element).integer, scalar_highest(element).integer};
}

Expr *expr_refine(Expr *x, Interval range) {
  if (x->kind == OP_CONSTANT) return x;
  x->range = (Interval){max_int(x->range.low, range.low), min_int(x->range.high, range.high)};
  return x;
}

/// The sum, difference or product, saturated.
static int64_t combine_ends(OpKind kind, int64_t x, int64_t y, bool *overflows) {
  int64_t value;
  bool wrapped = kind == OP_ADD   ? __builtin_add_overflow(x, y, &value)
                 : kind == OP_SUB ? __builtin_sub_overflow(x, y, &value)
                                  : __builtin_mul_overflow(x, y, &value);
  if (!wrapped) return value;
  *overflows = true;
  bool negative = kind == OP_MUL ? (x < 0) != (y < 0) : x < 0;
  return negative ? INT64_MIN : INT64_MAX;
}

static Interval combine_ranges(OpKind kind, Interval x, Interval y, bool *overflows) {
  Interval range = {INT64_MAX, INT64_MIN};
  for (int corner = 0; corner < 4; corner++) {
    int64_t end =
        combine_ends(kind, corner & 1 ? x.high : x.low, corner & 2 ? y.high : y.low, overflows);
    range = (Interval){min_int(range.low, end), max_int(range.high, end)};
  }
  return range;
}

static void infer_range(Expr *node) {
  Interval whole = range_of_element(node->element), range = whole;
  Interval x = node->operands[0]->range, y = node->operands[node->count - 1]->range;
  switch (node->kind) {
  case OP_ADD:
  case OP_SUB:
  case OP_MUL: range = combine_ranges(node->kind, x, y, &node->may_overflow); break;
  case OP_MIN: range = (Interval){min_int(x.low, y.low), min_int(x.high, y.high)}; break;
  case OP_MAX: range = (Interval){max_int(x.low, y.low), max_int(x.high, y.high)}; break;
  case OP_CAST:
    // Only a signed value can be lost: unsigned ones are temporaries, known to fit.
    if (is_signed(node->element) && is_signed(node->operands[0]->element)) range = x;
    break;
  default: break;
  }
  node->may_overflow |= !is_within(range, whole);
  node->range = range;
  expr_refine(node, whole);
}

/// What makes two nodes equal. It has no padding.
typedef struct Key {
  int64_t kind, element, constant;
  uint64_t operands[3];
} Key;

static Expr *intern(ExprGraph *graph, Expr node) {
  Key key = {.kind = node.kind, .element = node.element, .constant = node.range.low};
  for (int k = 0; k < node.count; k++) key.operands[k] = (uintptr_t)node.operands[k];
  Expr *known = map_get_bytes(&graph->nodes, &key, sizeof key);
  if (known) return known;

  if (node.count) infer_range(&node);
  node.scope = &graph->function->regions[0];
  node.safe = !node.may_overflow;
  for (int k = 0; k < node.count; k++) {
    const Expr *x = node.operands[k];
    node.safe &= x->safe;
    if (x->depth <= node.depth) continue;
    node.scope = x->scope;
    node.depth = x->depth;
  }
  Expr *stored = NEW(graph->ctx->arena, Expr);
  *stored = node;
  map_put_bytes(graph->ctx->arena, &graph->nodes, &key, sizeof key, stored);
  return stored;
}

Expr *expr_constant(ExprGraph *graph, Element element, int64_t value) {
  return intern(graph, (Expr){.kind = OP_CONSTANT, .element = element, .range = {value, value}});
}

Expr *expr_leaf(ExprGraph *graph, Value *value, Element element, Region *scope) {
  Expr *leaf = NEW(graph->ctx->arena, Expr);
  *leaf = (Expr){.kind = OP_BIND, .element = element, .scope = scope, .safe = true, .value = value};
  leaf->range = range_of_element(element);
  for (const Op *op = scope->owner; op != graph->function; op = parent_op(op)) leaf->depth++;
  return leaf;
}

Expr *expr_unary(ExprGraph *graph, OpKind kind, Expr *x) {
  return intern(graph, (Expr){.kind = kind, .element = x->element, .operands = {x}, .count = 1});
}

static bool is_constant(const Expr *x, int64_t value) {
  return x->kind == OP_CONSTANT && x->range.low == value;
}

Expr *expr_binary(ExprGraph *graph, OpKind kind, Expr *x, Expr *y) {
  if (op_info(kind)->traits & COMMUTATIVE && x->kind == OP_CONSTANT && y->kind != OP_CONSTANT)
    return expr_binary(graph, kind, y, x);
  if ((kind == OP_ADD || kind == OP_SUB) && is_constant(y, 0)) return x;
  if (kind == OP_MUL && is_constant(y, 1)) return x;
  Element element = kind == OP_EQ || kind == OP_LE ? BOOL : x->element;
  return intern(graph, (Expr){.kind = kind, .element = element, .operands = {x, y}, .count = 2});
}

Expr *expr_binary_int(ExprGraph *graph, OpKind kind, Expr *x, int64_t y) {
  return expr_binary(graph, kind, x, expr_constant(graph, x->element, y));
}

Expr *expr_select(ExprGraph *graph, Expr *condition, Expr *chosen, Expr *other) {
  Expr node = {.kind = OP_SELECT, .element = other->element, .count = 3};
  node.operands[0] = condition;
  node.operands[1] = chosen;
  node.operands[2] = other;
  return intern(graph, node);
}

Expr *expr_cast(ExprGraph *graph, Expr *x, Element to) {
  if (x->element == to) return x;
  if (x->kind == OP_CONSTANT && is_within(x->range, range_of_element(to)))
    return expr_constant(graph, to, x->range.low);
  return intern(graph, (Expr){.kind = OP_CAST, .element = to, .operands = {x}, .count = 1});
}

static bool is_exact(const Expr *x, ExprUse use) {
  switch (x->kind) {
  case OP_DIV:
  case OP_REM: return true; // the divisor is at least 1
  case OP_ADD:
  case OP_SUB:
  // Outside loops the mark gains nothing, and a stride may overflow where it is multiplied by 0.
  case OP_MUL: return x->safe || (use == USE_ADDRESS && x->depth > 0);
  default: return false;
  }
}

static Value *emit_node(ExprGraph *graph, const Expr *x, Op *user) {
  Op *before = user;
  while (before->parent != x->scope) before = parent_op(before);
  Builder b = builder_before(before);
  const Type *type = scalar_type(graph->ctx, x->element);
  if (x->kind == OP_CONSTANT) return constant_int(&b, type, x->range.low);
  Value *operands[3];
  for (int k = 0; k < x->count; k++) operands[k] = x->operands[k]->value;
  return emit_value(&b, x->kind, (Values){operands, x->count, 0}, NO_DIMS, type);
}

Value *expr_emit(ExprGraph *graph, Expr *x, Op *user, ExprUse use) {
  if (x->value && (x->safe || x->is_kept_true || use == USE_ADDRESS)) return x->value;
  for (int k = 0; k < x->count; k++) expr_emit(graph, x->operands[k], user, use);
  if (!x->value) x->value = emit_node(graph, x, user);
  if (graph->ctx->failed) return x->value;

  // A second use may withdraw the promise that the first one made.
  if (is_exact(x, use))
    set_flag(x->value->op, "exact");
  else
    remove_attr(x->value->op, "exact");
  x->is_kept_true = use == USE_ANY;
  return x->value;
}
