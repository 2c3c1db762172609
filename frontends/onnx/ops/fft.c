// Stockham's transform, for a length whose prime factors are 2, 3, 5 and 7, fixed or not. Each
// stage reads one buffer and writes the other, both in order, so no bits are ever reversed. A task
// interleaves a few rows, which gives even the first stages whole vectors.
//
// Any other length becomes, by Bluestein's method, a convolution whose length is a power of two.
#include "frontends/onnx/ops/fft.h"

#include <math.h>

#include "dialect/loop.h"

enum { LARGEST_RADIX = 7, ROWS_PER_TASK = 8, POINTS_PER_TASK = 1 << 16 };

#define ALL_RADICES INTS(4, 2, 3, 5, 7)
#define BINARY_RADICES INTS(4, 2)

// --- Complex numbers, as scalars or as tensors

typedef struct Complex {
  Value *re, *im;
} Complex;

static Complex plus(Builder *b, Complex x, Complex y) {
  return (Complex){add(b, x.re, y.re), add(b, x.im, y.im)};
}

static Complex minus(Builder *b, Complex x, Complex y) {
  return (Complex){subtract(b, x.re, y.re), subtract(b, x.im, y.im)};
}

static Complex times(Builder *b, Complex x, Complex y) {
  return (Complex){subtract(b, multiply(b, x.re, y.re), multiply(b, x.im, y.im)),
                   add(b, multiply(b, x.re, y.im), multiply(b, x.im, y.re))};
}

static Complex times_minus_i(Builder *b, Complex x) {
  return (Complex){x.im, unary(b, OP_NEG, x.re)};
}

static Complex conjugate(Builder *b, Complex x) { return (Complex){x.re, unary(b, OP_NEG, x.im)}; }

/// sum + factor * x, where a sum of NULLs stands for 0.
static Complex plus_scaled(Builder *b, Complex sum, Complex x, double factor) {
  if (!sum.re) return (Complex){scaled(b, x.re, factor), scaled(b, x.im, factor)};
  Value *weight = like(b, x.re, factor);
  return (Complex){multiply_add(b, x.re, weight, sum.re), multiply_add(b, x.im, weight, sum.im)};
}

/// exp(-iπ * numerators / denominator)
static Complex turn(Builder *b, Value *numerators, const Dim *denominator) {
  Value *angle =
      divide(b, scaled(b, cast(b, numerators, F64), -M_PI), scalar_of_dim(b, denominator, F64));
  return (Complex){unary(b, OP_COS, angle), unary(b, OP_SIN, angle)};
}

/// exp(-2πi k / n) for each k below n, and some more. A product is much quicker than a sine, and
/// a symbolic length needs its roots in each call.
static Complex roots_of_unity(Builder *b, const Dim *n) {
  enum { FINE = 64 };
  const Dim *coarse = dim_ceildiv_int(n, FINE);
  Complex large = turn(b, unsqueeze(b, scaled(b, iota(b, coarse), 2 * FINE), 1), n);
  Complex roots = times(b, large, turn(b, scaled(b, iota(b, number(b, FINE)), 2), n));
  Shape flat = SHAPE(dim_mul_int(coarse, FINE));
  return (Complex){reshape(b, roots.re, flat), reshape(b, roots.im, flat)};
}

// --- Butterflies: transforms of a few points, in place

static void two_points(Builder *b, Complex *x, Complex *y) {
  Complex sum = plus(b, *x, *y);
  *y = minus(b, *x, *y);
  *x = sum;
}

static void four_points(Builder *b, Complex *x) {
  two_points(b, &x[0], &x[2]);
  two_points(b, &x[1], &x[3]);
  Complex even = x[1], odd = times_minus_i(b, x[3]);
  x[1] = plus(b, x[2], odd);
  x[3] = minus(b, x[2], odd);
  x[2] = even;
  two_points(b, &x[0], &x[2]);
}

/// Points k and -k meet the same cosines, and opposite sines.
static void odd_points(Builder *b, Complex *x, int count) {
  Complex y[LARGEST_RADIX] = {x[0]};
  for (int k = 1; 2 * k < count; k++) {
    two_points(b, &x[k], &x[count - k]);
    y[0] = plus(b, y[0], x[k]);
  }
  for (int j = 1; 2 * j < count; j++) {
    Complex even = x[0], odd = {0};
    for (int k = 1; 2 * k < count; k++) {
      double angle = 2 * M_PI * (j * k % count) / count;
      even = plus_scaled(b, even, x[k], cos(angle));
      odd = plus_scaled(b, odd, x[count - k], sin(angle));
    }
    y[j] = even;
    y[count - j] = times_minus_i(b, odd);
    two_points(b, &y[j], &y[count - j]);
  }
  for (int k = 0; k < count; k++) x[k] = y[k];
}

static void butterfly(Builder *b, Complex *x, int count) {
  if (count == 2)
    two_points(b, &x[0], &x[1]);
  else if (count == 4)
    four_points(b, x);
  else
    odd_points(b, x, count);
}

// --- Factors

/// How often `radix` divides `*rest`, an i64 scalar, which is left with the other factors.
static Value *divide_out(Builder *b, Value **rest, int64_t radix) {
  enum { MOST_FACTORS = 32 }; // in a length that memory can hold
  Scalar known;
  if (known_uniform(*rest, &known)) {
    int count = 0;
    for (; known.integer > 0 && known.integer % radix == 0; count++) known.integer /= radix;
    *rest = constant(b, (*rest)->type, known);
    return scalar(b, I64, count);
  }
  Value *none = scalar(b, I64, 0);
  For k = begin_for(b, LOOP_SERIAL, number(b, 0), number(b, MOST_FACTORS), VALUES(none, *rest));
  Value *left = k.carried.items[1];
  Value *divides = binary_int(b, OP_EQ, binary_int(b, OP_REM, left, radix), 0);
  Values last = end_for(b, k,
                        VALUES(add(b, k.carried.items[0], cast(b, divides, I64)),
                               choose(b, divides, binary_int(b, OP_DIV, left, radix), left)));
  *rest = last.items[1];
  return last.items[0];
}

static Value *has_small_factors(Builder *b, const Dim *length) {
  Ints radices = ALL_RADICES;
  Generate g = {0};
  if (!dim_is_constant(length)) g = begin_generate(b, BOOL, NO_SHAPE);
  Value *rest = dim_value(b, length, I64);
  FOR_EACH (radix, radices) divide_out(b, &rest, radix);
  Value *is_one = binary_int(b, OP_EQ, rest, 1);
  return g.op ? scalar_of(b, end_generate(b, g, is_one)) : is_one;
}

// --- Stages

typedef struct Task {
  Builder *b;
  const Dim *length, *rows;
  Complex roots;  // of unity, `length` of them
  Value *scratch; // [2 sides, 2 parts, length * rows]
} Task;

static Complex load_point(const Task *t, const Dim *side, const Dim *at) {
  Builder *b = t->b;
  Value *re = load(b, t->scratch, SHAPE(side, number(b, 0), at));
  return (Complex){re, load(b, t->scratch, SHAPE(side, number(b, 1), at))};
}

static void store_point(const Task *t, Complex x, const Dim *side, const Dim *at) {
  store(t->b, x.re, t->scratch, SHAPE(side, number(t->b, 0), at));
  store(t->b, x.im, t->scratch, SHAPE(side, number(t->b, 1), at));
}

/// Each row holds `done` interleaved sequences, and afterwards `radix` times as many, shorter ones.
static void emit_stage(const Task *t, int radix, const Dim *done, const Dim *side) {
  Builder *b = t->b;
  const Dim *zero = number(b, 0), *one = number(b, 1);
  const Dim *run = name_dim(b, "run", dim_mul(done, t->rows), one, NULL);
  const Dim *groups =
      name_dim(b, "groups", dim_floordiv(t->length, dim_mul_int(done, radix)), zero, NULL);
  For group = begin_count(b, LOOP_SERIAL, groups);
  Complex twiddles[LARGEST_RADIX], x[LARGEST_RADIX];
  for (int k = 1; k < radix; k++) {
    Index at = SHAPE(dim_mul(dim_mul_int(group.i, k), done));
    twiddles[k] = (Complex){extract(b, t->roots.re, at), extract(b, t->roots.im, at)};
  }
  For lane = begin_count(b, LOOP_INDEPENDENT, run);
  for (int k = 0; k < radix; k++) {
    const Dim *from = dim_add(group.i, dim_mul_int(groups, k));
    x[k] = load_point(t, side, dim_add(dim_mul(from, run), lane.i));
  }
  butterfly(b, x, radix);
  for (int k = 0; k < radix; k++) {
    const Dim *to = dim_add_int(dim_mul_int(group.i, radix), k);
    store_point(t, k ? times(b, x[k], twiddles[k]) : x[k], dim_sub(one, side),
                dim_add(dim_mul(to, run), lane.i));
  }
  end_for(b, lane, NO_VALUES);
  end_for(b, group, NO_VALUES);
}

/// Returns the side that holds the result.
static const Dim *emit_stages(const Task *t, Ints radices, Dims counts) {
  Builder *b = t->b;
  Value *done = scalar(b, I64, 1);
  const Dim *stages = number(b, 0);
  FOR_EACH (count, counts) {
    if (dim_is(count, 0)) continue;
    int radix = (int)radices.items[count_at];
    For stage = begin_for(b, LOOP_SERIAL, number(b, 0), count, VALUES(done));
    done = stage.carried.items[0];
    const Dim *side = dim_mod_int(dim_add(stages, stage.i), 2);
    side = name_dim(b, "side", side, number(b, 0), number(b, 1));
    emit_stage(t, radix, dim_max_int(bind(b, done), 1), side);
    done = end_for(b, stage, VALUES(binary_int(b, OP_MUL, done, radix))).items[0];
    stages = dim_add(stages, count);
  }
  return dim_mod_int(stages, 2);
}

/// The length is a product of the radices.
static Value *stockham(Builder *b, Value *x, const Dim *kept, Ints radices) {
  const Dim *rows = size_of(x, 0), *length = size_of(x, 1), *zero = number(b, 0);
  Task t = {b, length, .roots = roots_of_unity(b, length)};
  if (b->ctx->failed) return x;
  Procedure p = begin_procedure(
      b, TYPES(tensor_type(b->ctx, element_of(x), SHAPE(rows, kept, number(b, 2)))));
  Dims counts = {0};
  Value *rest = dim_value(b, length, I64);
  FOR_EACH (radix, radices) PUSH(b->ctx->arena, counts, bind(b, divide_out(b, &rest, radix)));
  const Dim *fitting = dim_floordiv(number(b, POINTS_PER_TASK), dim_max_int(length, 1));
  t.rows = dim_max_int(dim_min(dim_min_int(fitting, ROWS_PER_TASK), rows), 1);
  t.rows = name_dim(b, "rows", t.rows, number(b, 1), number(b, ROWS_PER_TASK));

  For task = begin_count(b, LOOP_INDEPENDENT, dim_ceildiv(rows, t.rows));
  const Dim *first = dim_mul(task.i, t.rows), *last = dim_add_int(rows, -1);
  t.scratch = alloc_buffer(b, F64, SHAPE(number(b, 2), number(b, 2), dim_mul(length, t.rows)));
  Nest in = begin_nest(b, LOOP_SERIAL, SHAPE(length, t.rows), NO_VALUES);
  const Dim *row = dim_min(dim_add(first, in.index.at[1]), last); // the last may repeat
  Complex point = {cast(b, extract(b, x, SHAPE(row, in.index.at[0], zero)), F64),
                   cast(b, extract(b, x, SHAPE(row, in.index.at[0], number(b, 1))), F64)};
  store_point(&t, point, zero, dim_add(dim_mul(in.index.at[0], t.rows), in.index.at[1]));
  end_nest(b, &in, NO_VALUES);

  const Dim *side = emit_stages(&t, radices, counts);

  Nest out =
      begin_nest(b, LOOP_SERIAL, SHAPE(dim_min(t.rows, dim_sub(rows, first)), kept), NO_VALUES);
  row = dim_add(first, out.index.at[0]);
  point = load_point(&t, side, dim_add(dim_mul(out.index.at[1], t.rows), out.index.at[0]));
  for (int k = 0; k < 2; k++)
    store(b, cast(b, k ? point.im : point.re, element_of(x)), p.buffers.items[0],
          SHAPE(row, out.index.at[1], number(b, k)));
  end_nest(b, &out, NO_VALUES);
  end_for(b, task, NO_VALUES);
  return end_procedure(b, &p, NO_DIMS, NO_DIMS).items[0];
}

// --- Any length

/// The first `length` points of each row.
static Complex split_parts(Builder *b, Value *x, const Dim *length) {
  x = slice(b, x, 1, number(b, 0), length);
  return (Complex){cast(b, pick(b, x, 2, number(b, 0)), F64),
                   cast(b, pick(b, x, 2, number(b, 1)), F64)};
}

static Value *join_parts(Builder *b, Complex x) {
  return concat(b, VALUES(unsqueeze(b, x.re, 2), unsqueeze(b, x.im, 2)), 2);
}

/// Of the rows padded with zeros to a power of two.
static Complex binary_transform(Builder *b, Complex x, const Dim *length, const Dim *kept) {
  Value *rows = view_filled(b, join_parts(b, x), SHAPE(size_of(x.re, 0), length, number(b, 2)),
                            identity_index(b->ctx, 3), (Scalar){0});
  return split_parts(b, stockham(b, rows, kept, BINARY_RADICES), kept);
}

/// The first that is at least `size`, which is positive.
static const Dim *next_power_of_two(Builder *b, const Dim *size) {
  Value *ones = dim_value(b, dim_add_int(size, -1), I64);
  for (int shift = 1; shift < 64; shift *= 2)
    ones = either(b, ones, binary_int(b, OP_SHR, ones, shift));
  const Dim *power = bind(b, binary_int(b, OP_ADD, ones, 1));
  return dim_min(as_size(b, power), dim_mul_int(size, 2)); // a bound for the memory plan
}

/// exp(-iπ k² / n), with the angle reduced while it is still exact.
static Complex chirp(Builder *b, Value *k, const Dim *n) {
  return turn(b, apply(b, OP_REM, square(b, k), dim_value(b, dim_mul_int(n, 2), I64)), n);
}

static Value *bluestein(Builder *b, Value *x, const Dim *kept) {
  const Dim *n = size_of(x, 1), *length = next_power_of_two(b, dim_add(n, dim_add_int(n, -1)));
  Value *k = unsqueeze(b, iota(b, length), 0);
  Complex kernel = chirp(b, minimum(b, k, subtract(b, dim_value(b, length, I64), k)), n);
  kernel = binary_transform(b, conjugate(b, kernel), length, length);
  Complex y = times(b, split_parts(b, x, n), chirp(b, iota(b, n), n));
  y = binary_transform(b, y, length, length);
  y = binary_transform(b, conjugate(b, times(b, y, kernel)), length, kept);
  y = times(b, conjugate(b, y), chirp(b, iota(b, kept), n));
  return cast(b, divide(b, join_parts(b, y), scalar_of_dim(b, length, F64)), element_of(x));
}

Value *fourier_transform(Builder *b, Value *x, const Dim *kept) {
  if (b->ctx->failed) return b->ctx->poison;
  Value *is_direct = has_small_factors(b, size_of(x, 1));
  if (is_uniformly(is_direct, 1)) return stockham(b, x, kept, ALL_RADICES);
  if (is_uniformly(is_direct, 0)) return bluestein(b, x, kept);
  Op *branch = begin_if(b, is_direct);
  begin_else(b, branch, VALUES(stockham(b, x, kept, ALL_RADICES)));
  return end_if(b, branch, VALUES(bluestein(b, x, kept))).items[0];
}
