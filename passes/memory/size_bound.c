// Upper bounds of sizes, found by replacing late symbols with their own bounds, newest first.
#include "passes/memory/size_bound.h"

#include <math.h>

#include "dialect/loop.h"

const Dim *buffer_bytes(const Value *buffer) {
  const Dim *count = shape_product(buffer->type->ctx, shape_of(buffer));
  return dim_mul_int(count, element_bytes(element_of(buffer)));
}

static double limit_of_atom(const Atom *atom, const Value *symbol) {
  const Dim *left = atom->left, *right = atom->right;
  if (symbol && atom->symbol == symbol) {
    left = symbol->lower;
    right = symbol->upper;
  }
  double limit = left ? fmax(coefficient_limit(left, symbol), 1) : 1;
  return right ? fmax(coefficient_limit(right, symbol), limit) : limit;
}

double coefficient_limit(const Dim *size, const Value *symbol) {
  double sum = fabs((double)size->constant);
  for (const Term *term = size->terms; term < size->terms + size->count; term++) {
    double product = fabs((double)term->coefficient);
    for (int k = 0; k < term->count; k++) product *= limit_of_atom(term->factors[k], symbol);
    sum += product;
  }
  return sum;
}

const Dim *bound_over(const Dim *size, Value *symbol) {
  if (!dim_uses(size, dim_symbol(symbol))) return size;
  bool is_sound = coefficient_limit(size, symbol) <= LARGEST_COEFFICIENT;
  const Dim *bound = is_sound ? dim_upper_bound(size, symbol) : NULL;
  int64_t ceiling = size->range.high;
  bool is_tighter = ceiling < (bound ? bound->range.low : UNBOUNDED_ABOVE);
  return is_tighter ? dim_constant(size->ctx, ceiling) : bound;
}

const Dim *shared_worker_count(Op *function) {
  Region *body = body_of(function);
  Op *op = body->first;
  while (op && op->kind != OP_WORKERS) op = op->next;
  if (op && op != body->first) op_insert(op, body, body->first);
  Builder b = builder_at_end(body);
  return worker_count(&b);
}

bool is_leading_name(const Op *op) {
  if (!op || op->kind != OP_DIM || !has_attr(parent_op(op), "entry")) return false;
  while (op && (op->kind == OP_DIM || op->kind == OP_WORKERS)) op = op->previous;
  return !op;
}

static const Dim *definition_of(const Atom *leaf, void *function) {
  if (leaf->kind != ATOM_SYMBOL || is_leading_name(leaf->symbol->op)) return NULL;
  if (defined_by(leaf->symbol, OP_DIM)) return leaf->symbol->op->dims.items[0];
  return defined_by(leaf->symbol, OP_WORKERS) ? shared_worker_count(function) : NULL;
}

const Dim *spell_out(const Dim *size, Op *function) {
  enum { HEAVIEST = 1024 };
  for (;;) {
    const Dim *longer = dim_replace(size, definition_of, function);
    if (longer == size || longer->weight > HEAVIEST) return size;
    size = longer;
  }
}

bool is_known_before(const Value *symbol, const Op *scope) {
  if (scope->kind != OP_FUNC) return !is_defined_inside(symbol, scope);
  return symbol->region == body_of(scope) || defined_by(symbol, OP_WORKERS) ||
         is_leading_name(symbol->op);
}

bool is_size_known_before(const Dim *size, const Op *scope) {
  Values symbols = {0};
  dim_collect_symbols(size, &symbols);
  FOR_EACH (symbol, symbols)
    if (!is_known_before(symbol, scope)) return false;
  return true;
}

static bool can_lead(const Op *op, const Op *entry) {
  if (op->kind != OP_DIM || !is_index(result(op, 0)->type)) return false;
  Values symbols = {0};
  collect_op_symbols(op, &symbols);
  FOR_EACH (symbol, symbols)
    if (!is_known_before(symbol, entry) || defined_by(symbol, OP_WORKERS)) return false;
  return true;
}

Ops lead_with_names(Op *entry) {
  Region *body = body_of(entry);
  Ops names = {0};
  FOR_OPS (op, body) {
    if (!can_lead(op, entry)) continue;
    Op *place = names.count ? names.items[names.count - 1]->next : body->first;
    if (place != op) op_insert(op, body, place);
    PUSH(entry->ctx->arena, names, op);
  }
  return names;
}

static Value *newest_late_symbol(const Dim *size, const Op *scope) {
  Values symbols = {0};
  dim_collect_symbols(size, &symbols);
  Value *newest = NULL;
  FOR_EACH (symbol, symbols)
    if (!is_known_before(symbol, scope) && (!newest || symbol->id > newest->id)) newest = symbol;
  return newest;
}

const Dim *bound_before(const Dim *size, Op *scope) {
  Op *function = scope->kind == OP_FUNC ? scope : enclosing(scope, OP_FUNC);
  while (size && !scope->ctx->failed) {
    size = spell_out(size, function);
    Value *late = newest_late_symbol(size, scope);
    if (!late) return size;
    size = bound_over(size, late);
  }
  return NULL;
}
