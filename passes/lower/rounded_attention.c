#include "passes/lower/rounded_attention.h"

#include "passes/analysis/rounding.h"
#include "passes/lower/sides.h"

/// The weights' codes add up to under 2¹⁸ and the values' stay under 2¹³, so sums fit in i32.
enum { WEIGHT_TOTAL = 1 << 18, LARGEST_VALUE = (1 << 13) - 1 };
/// A smaller weight counts as 0, and makes no denormal, which is slow.
static const double LEAST_WEIGHT = 0x1p-60;

static Value *zero_of(Builder *b, Element element) {
  return constant_real(b, scalar_type(b->ctx, element), 0);
}

static Value *as_pair(Builder *b, Value *const x[2], Value *const scales[2]) {
  Value *low = round_to_codes(b, x[0], scales[0], NULL, I32, (Interval){0});
  Value *high = round_to_codes(b, x[1], scales[1], NULL, I32, (Interval){0});
  return binary(b, OP_OR, binary_int(b, OP_AND, low, UINT16_MAX), binary_int(b, OP_SHL, high, 16));
}

// --- Keys and values

Range from_even_key(Running *r, Range keys) {
  Builder *b = &r->l->b;
  const Dim *even = dim_mul_int(dim_floordiv_int(keys.begin, 2), 2);
  return (Range){name_dim(b, "even_key", even, number(b, 0), r->key_count), keys.end};
}

static Value *key_at(Running *r, Index head, const Dim *key, const Dim *d) {
  return element(r->l, operand(r->first, 1), shape_join(head, SHAPE(d, key)));
}

static Value *value_at(Running *r, Index head, const Dim *key, const Dim *d) {
  return element(r->l, operand(r->second, 1), shape_join(head, SHAPE(key, d)));
}

static void round_key(Running *r, Index head, const Dim *key, Value *codes, Value *units,
                      const Dim *at) {
  Builder *b = &r->l->b;
  const Dim *size = number(b, r->key_size);
  For d = begin_for(b, LOOP_REDUCTION, number(b, 0), size, VALUES(zero_of(b, F64)));
  Value *square = square_of(b, key_at(r, head, key, d.i));
  Values squares = end_for(b, d, VALUES(binary(b, OP_ADD, square, d.carried.items[0])));
  Value *unit = unit_of_row(b, squares.items[0], r->key_size), *scale = scale_of_unit(b, unit);
  store(b, unit, units, SHAPE(at));
  d = begin_count(b, LOOP_INDEPENDENT, size);
  store(b, round_to_codes(b, key_at(r, head, key, d.i), scale, NULL, I16, (Interval){0}), codes,
        SHAPE(dim_add(dim_mul(at, size), d.i)));
  end_for(b, d, NO_VALUES);
}

static void round_two_values(Running *r, Index head, const Dim *const keys[2], Rounded to,
                             const Dim *pair) {
  Builder *b = &r->l->b;
  const Dim *size = number(b, r->value_size);
  Value *scales[2], *x[2];
  for (int k = 0; k < 2; k++) {
    For d = begin_for(b, LOOP_REDUCTION, number(b, 0), size, VALUES(zero_of(b, F32)));
    Value *magnitude = unary(b, OP_ABS, value_at(r, head, keys[k], d.i));
    Value *largest =
        end_for(b, d, VALUES(binary(b, OP_MAX, magnitude, d.carried.items[0]))).items[0];
    Value *unit = usable_unit(b, binary_real(b, OP_MUL, largest, 1.0 / LARGEST_VALUE));
    store(b, unit, to.units, SHAPE(dim_add_int(dim_mul_int(pair, 2), k)));
    scales[k] = scale_of_unit(b, unit);
  }
  For d = begin_count(b, LOOP_INDEPENDENT, size);
  for (int k = 0; k < 2; k++) x[k] = value_at(r, head, keys[k], d.i);
  store(b, as_pair(b, x, scales), to.pairs, SHAPE(dim_add(dim_mul(pair, size), d.i)));
  end_for(b, d, NO_VALUES);
}

RoundedKeys round_keys(Running *r) {
  Builder *b = &r->l->b;
  int last = r->rows.rank - 1;
  Shape heads = shape_slice(r->rows, 0, last);
  const Dim *pairs = dim_ceildiv_int(r->key_count, 2), *head_count = shape_product(b->ctx, heads);
  const Dim *all_pairs = dim_mul(head_count, pairs), *all = dim_mul_int(all_pairs, 2);
  Value *codes = alloc_buffer(b, I16, SHAPE(dim_mul_int(all, r->key_size)));
  RoundedKeys to = {.count = dim_mul_int(pairs, 2)};
  to.keys.pairs = as_packed(b, codes, 2);
  to.keys.units = alloc_buffer(b, F32, SHAPE(all));
  to.values.pairs = alloc_buffer(b, I32, SHAPE(dim_mul_int(all_pairs, r->value_size)));
  to.values.units = alloc_buffer(b, F32, SHAPE(all));

  For task = begin_count(b, LOOP_PARALLEL, head_count);
  Index head = name_position(b, task.i, heads);
  Range seen = visible_keys(r, shape_join(head, SHAPE(number(b, 0))), last, r->rows.at[last]);
  For pair = begin_for(b, LOOP_SERIAL, dim_floordiv_int(seen.begin, 2),
                       dim_ceildiv_int(seen.end, 2), NO_VALUES);
  const Dim *keys[2], *at = dim_add(dim_mul(task.i, pairs), pair.i);
  for (int k = 0; k < 2; k++) {
    const Dim *key = dim_min(dim_add_int(dim_mul_int(pair.i, 2), k), dim_add_int(seen.end, -1));
    keys[k] = name_dim(b, "key", key, number(b, 0), dim_add_int(r->key_count, -1));
    round_key(r, head, keys[k], codes, to.keys.units, dim_add_int(dim_mul_int(at, 2), k));
  }
  round_two_values(r, head, keys, to.values, at);
  end_for(b, pair, NO_VALUES);
  end_for(b, task, NO_VALUES);
  return to;
}

// --- Queries and weights

static Index in_row(const Dim *row, int width, const Dim *lane) {
  return SHAPE(dim_add(dim_mul_int(row, width), lane));
}

static Rounded alloc_rounded(Builder *b, int64_t rows, int width) {
  Value *pairs = alloc_buffer(b, I32, SHAPE(number(b, rows / 2 * width)));
  return (Rounded){pairs, alloc_buffer(b, F32, SHAPE(number(b, width)))};
}

static void round_lane(Builder *b, Value *rows, const Dim *pairs, const Dim *lane, Value *unit,
                       Rounded to) {
  int width = (int)size_of(to.units, 0)->constant;
  Value *scale = scale_of_unit(b, unit), *x[2];
  store(b, unit, to.units, SHAPE(lane));
  For pair = begin_count(b, LOOP_SERIAL, pairs);
  for (int k = 0; k < 2; k++)
    x[k] = load(b, rows, in_row(dim_add_int(dim_mul_int(pair.i, 2), k), width, lane));
  store(b, as_pair(b, x, (Value *[]){scale, scale}), to.pairs, in_row(pair.i, width, lane));
  end_for(b, pair, NO_VALUES);
}

Rounded round_queries(Running *r, Value *rows, int width, const Dim *queries) {
  Builder *b = &r->l->b;
  Rounded to = alloc_rounded(b, r->key_size, width);
  QueryLanes lane = begin_query_lanes(r, queries);
  For d = begin_for(b, LOOP_SERIAL, number(b, 0), number(b, r->key_size),
                    VALUES(zero_of(b, F64), zero_of(b, F32)));
  Value *x = load(b, rows, in_row(d.i, width, lane.i));
  Value *squares = binary(b, OP_ADD, square_of(b, x), d.carried.items[0]);
  Values sizes =
      end_for(b, d, VALUES(squares, binary(b, OP_MAX, unary(b, OP_ABS, x), d.carried.items[1])));
  round_lane(b, rows, number(b, r->key_size / 2), lane.i,
             unit_of_column(b, sizes.items[0], sizes.items[1], r->key_size), to);
  end_query_lanes(b, lane);
  return to;
}

/// A NaN gives `other`. The sum beside it passes that on.
static Value *larger(Builder *b, Value *x, Value *other) {
  Value *y = emit_value(b, OP_MAX, VALUES(x, other), NO_DIMS, x->type);
  set_flag(y->op, "ignores_nan");
  return y;
}

Rounded round_weights(Running *r, Value *rows, int width, const Dim *queries, const Dim *count,
                      Value *value_units, const Dim *first) {
  Builder *b = &r->l->b;
  int64_t most = r->l->schedule.key_block;
  Rounded to = alloc_rounded(b, most, width);
  Value *zero = zero_of(b, F32), *least = constant_real(b, zero->type, LEAST_WEIGHT);
  QueryLanes lane = begin_query_lanes(r, queries);
  For key = begin_for(b, LOOP_SERIAL, number(b, 0), count, VALUES(zero, zero));
  Value *weight = load(b, rows, in_row(key.i, width, lane.i));
  Value *unit = load(b, value_units, SHAPE(dim_add(first, key.i)));
  Value *scaled = binary(b, OP_MUL, larger(b, weight, least), unit);
  scaled = choose(b, binary(b, OP_LT, least, weight), scaled, zero);
  store(b, scaled, rows, in_row(key.i, width, lane.i));
  Value *total = binary(b, OP_ADD, scaled, key.carried.items[0]);
  Values sizes = end_for(b, key, VALUES(total, larger(b, scaled, key.carried.items[1])));
  store(b, zero, rows, in_row(count, width, lane.i));
  total = binary_real(b, OP_MUL, sizes.items[0], 1.0 / (double)(WEIGHT_TOTAL - most));
  unit = binary(b, OP_MAX, total, binary_real(b, OP_MUL, sizes.items[1], 1.0 / (INT16_MAX - 1)));
  round_lane(b, rows, dim_ceildiv_int(count, 2), lane.i, usable_unit(b, unit), to);
  end_query_lanes(b, lane);
  return to;
}
