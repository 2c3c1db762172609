// Expressions that differ between lanes, and the conditions on them. One that moves evenly needs
// only a mask or an iota. Any other, as one of numbers from memory, is worked out on vectors.
#include <stdlib.h>

#include "dialect/access.h"
#include "passes/loop/widen/widener.h"

bool uses_data(const Widener *w, const Dim *d) {
  FOR_EACH (symbol, w->data)
    if (dim_uses(d, symbol)) return true;
  return false;
}

bool dim_varies(const Widener *w, const Dim *d) { return dim_uses(d, w->lane) || uses_data(w, d); }

const Dim *varying_part(const Widener *w, const Dim *d) {
  const Dim *part = number(w->b, 0);
  for (int k = 0; k < d->count; k++) {
    const Dim *term = dim_of_term(d->ctx, &d->terms[k]);
    if (dim_varies(w, term)) part = dim_add(part, term);
  }
  return part;
}

Value *first_lanes(Builder *b, int lanes, const Dim *count) {
  return emit_value(b, OP_MASK, NO_VALUES, DIMS(count), vector_type(b->ctx, BOOL, lanes));
}

// --- Arithmetic

static Value *lane_numbers(Widener *w, Element element) {
  return emit_value(w->b, OP_IOTA, NO_VALUES, NO_DIMS, vector_type(w->b->ctx, element, w->lanes));
}

static Value *combine(Widener *w, OpKind kind, Value *x, Value *y) {
  w->cost->arithmetic++;
  return x && y ? binary(w->b, kind, x, y) : NULL;
}

static Value *vector_of_atom(Widener *w, const Atom *atom) {
  if (atom == dim_as_atom(w->lane)) return lane_numbers(w, I64);
  if (atom->kind == ATOM_SYMBOL) return map_get(&w->vectors, atom->symbol);
  Value *left = vector_of_dim(w, atom->left);
  if (atom->kind == ATOM_MIN || atom->kind == ATOM_MAX)
    return combine(w, atom->kind == ATOM_MIN ? OP_MIN : OP_MAX, left,
                   vector_of_dim(w, atom->right));
  int64_t divisor = dim_is_constant(atom->right) ? atom->right->constant : 0;
  if (atom->kind == ATOM_BROADCAST || divisor <= 0 || divisor & (divisor - 1))
    return give_up(w, "a position needs a division in each lane");
  bool is_mod = atom->kind == ATOM_MOD;
  const Dim *right = number(w->b, is_mod ? divisor - 1 : __builtin_ctzll(divisor));
  return combine(w, is_mod ? OP_AND : OP_SHR, left, vector_of_dim(w, right));
}

static Value *vector_of_term(Widener *w, const Term *term) {
  const Dim *scale = number(w->b, term->coefficient);
  Value *product = NULL;
  for (int k = 0; k < term->count && !w->cost->obstacle; k++) {
    const Dim *factor = dim_of_atom(w->b->ctx, term->factors[k]);
    if (!dim_varies(w, factor)) {
      scale = dim_mul(scale, factor);
      continue;
    }
    Value *vector = vector_of_atom(w, term->factors[k]);
    product = product ? combine(w, OP_MUL, product, vector) : vector;
  }
  return dim_is(scale, 1) ? product : combine(w, OP_MUL, product, vector_of_dim(w, scale));
}

Value *vector_of_dim(Widener *w, const Dim *d) {
  const Dim *varying = varying_part(w, d), *rest = dim_sub(d, varying);
  Value *sum = varying->count && dim_is(rest, 0) ? NULL : as_vector(w, dim_value(w->b, rest, I64));
  for (int k = 0; k < varying->count && !w->cost->obstacle; k++) {
    Value *term = vector_of_term(w, &varying->terms[k]);
    sum = sum ? combine(w, OP_ADD, sum, term) : term;
  }
  return w->cost->obstacle ? NULL : sum;
}

Value *widen_dim(Widener *w, const Op *op) {
  Builder *b = w->b;
  Element type = element_of(result(op, 0));
  const Dim *d = mapped_dim(&w->mapping, op->dims.items[0]), *slope = dim_slope(d, w->lane);
  if (!slope || uses_data(w, d) || is_storage(type)) {
    Value *numbers = vector_of_dim(w, d);
    return numbers ? cast(b, numbers, type) : NULL;
  }
  Value *steps = lane_numbers(w, type);
  steps = binary(b, OP_MUL, steps, as_vector(w, dim_value(b, slope, type)));
  return binary(b, OP_ADD, steps,
                as_vector(w, dim_value(b, dim_sub(d, dim_mul(slope, w->lane)), type)));
}

void widen_bind(Widener *w, const Op *op) {
  Context *ctx = w->b->ctx;
  Value *symbol = value_create(scalar_type(ctx, INDEX));
  Interval range = dim_symbol(result(op, 0))->range;
  if (range.low != UNBOUNDED_BELOW) symbol->lower = dim_constant(ctx, range.low);
  if (range.high != UNBOUNDED_ABOVE) symbol->upper = dim_constant(ctx, range.high);
  Value *numbers = cast(w->b, mapped_value(&w->mapping, operand(op, 0)), I64);
  map_put(ctx->arena, &w->vectors, symbol, numbers);
  PUSH(ctx->arena, w->data, dim_symbol(symbol));
  map_symbol(&w->mapping, result(op, 0), dim_symbol(symbol));
}

// --- Conditions

/// Data may be any number, so it is compared as it is: a sum with it could wrap, and pass a check.
static Value *compare_lanes(Widener *w, const Dim *d) {
  const Dim *varying = varying_part(w, d), *rest = dim_sub(d, varying);
  const Dim *negated = dim_mul_int(varying, -1);
  bool is_bounded = varying->range.low != UNBOUNDED_BELOW && varying->range.high != UNBOUNDED_ABOVE;
  if (dim_as_symbol(negated)) {
    Value *numbers = vector_of_dim(w, negated);
    return combine(w, OP_LE, numbers, vector_of_dim(w, rest));
  }
  if (uses_data(w, d) && !dim_as_symbol(varying) && !is_bounded)
    return give_up(w, "a condition on its data could overflow");
  Value *numbers = vector_of_dim(w, varying);
  return combine(w, OP_LE, vector_of_dim(w, dim_mul_int(rest, -1)), numbers);
}

Value *widen_holds(Widener *w, const Op *op) {
  Builder *b = w->b;
  Dims uniform = {0};
  Value *mask = NULL;
  FOR_EACH (original, op->dims) {
    const Dim *d = mapped_dim(&w->mapping, original), *slope = dim_slope(d, w->lane);
    if (!slope || !dim_is_constant(slope) || llabs(slope->constant) > INT32_MAX ||
        uses_data(w, d)) {
      mask = both(w, mask, compare_lanes(w, d));
      continue;
    }
    int64_t step = llabs(slope->constant);
    // Where the sign can only change between one vector and the next, all lanes agree.
    const Dim *coarse = step ? dim_floordiv_int(d, step * w->lanes) : d;
    if (!dim_uses(coarse, w->lane)) {
      PUSH(b->ctx->arena, uniform, coarse);
      continue;
    }
    const Dim *steps = dim_floordiv_int(dim_sub(d, dim_mul(slope, w->lane)), step);
    Value *lanes = slope->constant < 0
                       ? first_lanes(b, w->lanes, dim_add_int(steps, 1))
                       : unary(b, OP_NOT, first_lanes(b, w->lanes, dim_mul_int(steps, -1)));
    mask = both(w, mask, lanes);
  }
  w->cost->masks += mask != NULL;
  return both(w, mask, holds(b, uniform));
}

/// The message has the values of the first lane that fails, as that of scalar code would.
void widen_assert(Widener *w, const Op *op) {
  Builder *b = w->b;
  Value *condition = as_vector(w, mapped_value(&w->mapping, operand(op, 0)));
  Value *fails = both(w, w->mask, unary(b, OP_NOT, condition));
  Op *branch = begin_if(b, fold_vector(b, OP_OR, fails));
  int arithmetic = w->cost->arithmetic;
  Value *lanes = lane_numbers(w, I64);
  Value *first = choose(b, fails, lanes, constant_int(b, lanes->type, w->lanes));
  Value *is_first = binary(b, OP_EQ, lanes, as_vector(w, fold_vector(b, OP_MIN, first)));
  Dims values = mapped_dims(&w->mapping, op->dims);
  FOR_EACH (value, values) {
    Value *numbers = dim_varies(w, value) ? vector_of_dim(w, value) : NULL;
    if (!numbers) continue;
    numbers = choose(b, is_first, numbers, constant_int(b, numbers->type, 0));
    values.items[value_at] = bind(b, fold_vector(b, OP_ADD, numbers));
  }
  Op *check = emit(b, OP_ASSERT, VALUES(constant_bool(b, false)), values);
  FOR_EACH (attr, op->attrs) set_attr(check, attr);
  end_if(b, branch, NO_VALUES);
  w->cost->arithmetic = arithmetic;
}
