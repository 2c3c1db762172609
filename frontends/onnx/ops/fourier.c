// Fourier transforms, in f64 and in O(n log n) for every n. A length that is not known to be a
// power of two becomes, by Bluestein's method, a convolution of a length that is.
#include <math.h>

#include "frontends/onnx/node.h"

typedef struct Complex {
  Value *re, *im;
} Complex;

static Complex times(Builder *b, Complex x, Complex y) {
  return (Complex){subtract(b, multiply(b, x.re, y.re), multiply(b, x.im, y.im)),
                   add(b, multiply(b, x.re, y.im), multiply(b, x.im, y.re))};
}

static Complex conjugate(Builder *b, Complex x) { return (Complex){x.re, unary(b, OP_NEG, x.im)}; }

/// exp(-iπ * numerators / denominator)
static Complex turn(Builder *b, Value *numerators, const Dim *denominator) {
  Value *angle =
      divide(b, scaled(b, cast(b, numerators, F64), -M_PI), scalar_of_dim(b, denominator, F64));
  return (Complex){unary(b, OP_COS, angle), unary(b, OP_SIN, angle)};
}

/// Cuts the rows to this length, or pads them with zeros.
static Value *resized(Builder *b, Value *x, const Dim *length) {
  return view_filled(b, x, SHAPE(size_of(x, 0), length), identity_index(b->ctx, 2), (Scalar){0});
}

static Complex both_resized(Builder *b, Complex x, const Dim *length) {
  return (Complex){resized(b, x.re, length), resized(b, x.im, length)};
}

// --- Powers of two

static const Dim *power_of_two(Builder *b, const Dim *exponent) {
  Value *power = binary(b, OP_SHL, scalar(b, I64, 1), dim_value(b, exponent, I64));
  return as_size(b, bind(b, power));
}

/// The exponent of the first power of two that is at least `size`.
static const Dim *bits_for(Builder *b, const Dim *size) {
  enum { MOST_BITS = 48 };
  Value *bits = scalar(b, I64, 0);
  for (int k = 0; k < MOST_BITS; k++)
    bits = add(b, bits, cast(b, holds_le(b, number(b, (INT64_C(1) << k) + 1), size), I64));
  return bind(b, bits);
}

static const Dim *reversed_bits(Builder *b, const Dim *position, const Dim *bits) {
  Value *rest = dim_value(b, position, I64);
  For k = begin_for(b, LOOP_SERIAL, number(b, 0), bits, VALUES(scalar(b, I64, 0), rest));
  rest = k.carried.items[1];
  Value *next =
      either(b, binary_int(b, OP_SHL, k.carried.items[0], 1), binary_int(b, OP_AND, rest, 1));
  return bind(b, end_for(b, k, VALUES(next, binary_int(b, OP_SHR, rest, 1))).items[0]);
}

static void butterfly(Builder *b, Values buffers, Index near, Index far, Complex twiddle) {
  Complex odd = {load(b, buffers.items[0], far), NULL};
  odd.im = load(b, buffers.items[1], far);
  odd = times(b, odd, twiddle);
  FOR_EACH (buffer, buffers) {
    Value *even = load(b, buffer, near), *part = buffer_at ? odd.im : odd.re;
    store(b, add(b, even, part), buffer, near);
    store(b, subtract(b, even, part), buffer, far);
  }
}

/// Of each row, whose length is 2 ^ bits.
static Complex radix_two(Builder *b, Complex x, const Dim *bits) {
  const Dim *length = size_of(x.re, 1), *pairs = dim_floordiv_int(length, 2);
  Complex twiddles = turn(b, iota(b, pairs), pairs);
  if (b->ctx->failed) return x;
  Procedure p = begin_procedure(b, TYPES(x.re->type, x.re->type));
  For row = begin_count(b, LOOP_INDEPENDENT, size_of(x.re, 0));
  For k = begin_count(b, LOOP_SERIAL, length);
  Index source = SHAPE(row.i, reversed_bits(b, k.i, bits));
  FOR_EACH (buffer, p.buffers)
    store(b, extract(b, buffer_at ? x.im : x.re, source), buffer, SHAPE(row.i, k.i));
  end_for(b, k, NO_VALUES);

  For stage = begin_count(b, LOOP_SERIAL, bits);
  const Dim *half = power_of_two(b, stage.i);
  const Dim *blocks = power_of_two(b, dim_sub(dim_add_int(bits, -1), stage.i));
  Nest pair = begin_nest(b, LOOP_SERIAL, SHAPE(half, blocks), NO_VALUES);
  const Dim *near = dim_add(dim_mul(dim_mul_int(pair.index.at[1], 2), half), pair.index.at[0]);
  Index angle = SHAPE(dim_mul(pair.index.at[0], blocks));
  butterfly(b, p.buffers, SHAPE(row.i, near), SHAPE(row.i, dim_add(near, half)),
            (Complex){extract(b, twiddles.re, angle), extract(b, twiddles.im, angle)});
  end_nest(b, &pair, NO_VALUES);
  end_for(b, stage, NO_VALUES);
  end_for(b, row, NO_VALUES);
  Values parts = end_procedure(b, &p, NO_DIMS, NO_DIMS);
  return (Complex){parts.items[0], parts.items[1]};
}

// --- Any length

/// exp(-iπ k² / n), with the angle reduced while it is still exact.
static Complex chirp(Builder *b, Value *k, const Dim *n) {
  return turn(b, apply(b, OP_REM, square(b, k), dim_value(b, dim_mul_int(n, 2), I64)), n);
}

static Complex transform(Builder *b, Complex x) {
  const Dim *n = size_of(x.re, 1);
  if (dim_is_constant(n) && !(n->constant & (n->constant - 1)))
    return radix_two(b, x, bits_for(b, n));
  const Dim *bits = bits_for(b, dim_mul_int(n, 2));
  const Dim *length = power_of_two(b, bits);
  Complex own = chirp(b, iota(b, n), n);
  Value *k = unsqueeze(b, iota(b, length), 0);
  Complex kernel = chirp(b, minimum(b, k, subtract(b, dim_value(b, length, I64), k)), n);
  kernel = radix_two(b, conjugate(b, kernel), bits);
  x = radix_two(b, both_resized(b, times(b, x, own), length), bits);
  x = radix_two(b, conjugate(b, times(b, x, kernel)), bits);
  x = times(b, conjugate(b, both_resized(b, x, n)), own);
  Value *count = scalar_of_dim(b, length, F64);
  return (Complex){divide(b, x.re, count), divide(b, x.im, count)};
}

// --- The operators

/// The rows of [rows, length, 1 or 2].
static Complex split_parts(Builder *b, Value *x) {
  require(b, holds_within(b, dim_add_int(size_of(x, 2), -1), number(b, 2)),
          "the last axis has size {}, but must have 1 for real numbers or 2 for complex ones",
          DIMS(size_of(x, 2)));
  Value *parts[2];
  for (int k = 0; k < 2; k++)
    parts[k] =
        view_filled(b, cast(b, x, F64), shape_slice(shape_of(x), 0, 2),
                    SHAPE(dim_axis(b->ctx, 0), dim_axis(b->ctx, 1), number(b, k)), (Scalar){0});
  return (Complex){parts[0], parts[1]};
}

static Value *join_parts(Builder *b, Complex x) {
  return concat(b, VALUES(unsqueeze(b, x.re, 2), unsqueeze(b, x.im, 2)), 2);
}

static const Dim *checked_length(Builder *b, const Dim *length) {
  require(b, holds_le(b, number(b, 1), length), "a transform cannot have length {}", DIMS(length));
  return as_size(b, length);
}

static const Dim *one_side(const Dim *length) {
  return dim_add_int(dim_floordiv_int(length, 2), 1);
}

static Value *forward(Builder *b, Complex x, const Dim *length, bool is_onesided) {
  x = transform(b, both_resized(b, x, length));
  return join_parts(b, is_onesided ? both_resized(b, x, one_side(length)) : x);
}

/// Of a real signal, the half of the spectrum that is left out mirrors the rest. So each frequency
/// that has a mirror image counts twice.
static Value *inverse(Builder *b, Complex x, const Dim *length, bool is_onesided) {
  x = both_resized(b, conjugate(b, x), length);
  Value *count = scalar_of_dim(b, length, F64);
  if (is_onesided) {
    Value *twice = scaled(b, cast(b, iota(b, length), F64), 2);
    Value *weight =
        add(b, cast(b, apply(b, OP_LE, twice, count), F64),
            cast(b, both(b, less(b, twice, count), real_binary(b, OP_LT, 0, twice)), F64));
    x = (Complex){multiply(b, x.re, weight), multiply(b, x.im, weight)};
  }
  x = conjugate(b, transform(b, x));
  return divide(b, is_onesided ? unsqueeze(b, x.re, 2) : join_parts(b, x), count);
}

static Value *import_dft(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank_at_least(node, 0, 2);
  int rank = rank_of(x);
  const Dim *axis = has_input(node, 2)
                        ? dim_input(node, 2)
                        : number(b, int_attribute(node, "axis", node->opset < 20 ? 1 : -2));
  Shape flags = axis_flags(node, DIMS(axis), rank), shape = shape_of(x);
  require_equal(b, flags.at[rank - 1], number(b, 0), "the last axis cannot be transformed");

  // The axis may be known only at run time, so x is seen as [before, along, after, parts].
  const Dim *one = number(b, 1), *sizes[] = {one, one, one}, *passed = number(b, 0);
  for (int k = 0; k < rank - 1; k++) {
    const Dim *places[] = {dim_sub(dim_sub(one, passed), flags.at[k]), flags.at[k], passed};
    for (int j = 0; j < 3; j++)
      sizes[j] = as_size(b, dim_mul(sizes[j], as_size(b, dim_select(places[j], shape.at[k], one))));
    passed = dim_add(passed, flags.at[k]);
  }
  Value *rows =
      move_axis(b, reshape(b, x, SHAPE(sizes[0], sizes[1], sizes[2], size_of(x, -1))), 1, 2);
  rows = reshape(b, rows, SHAPE(dim_mul(sizes[0], sizes[2]), sizes[1], size_of(x, -1)));

  bool is_inverse = int_attribute(node, "inverse", 0),
       is_onesided = int_attribute(node, "onesided", 0);
  const Dim *length =
      is_inverse && is_onesided ? dim_mul_int(dim_add_int(sizes[1], -1), 2) : sizes[1];
  length = checked_length(b, has_input(node, 1) ? dim_input(node, 1) : length);
  Value *y = (is_inverse ? inverse : forward)(b, split_parts(b, rows), length, is_onesided);

  for (int k = 0; k < rank - 1; k++)
    shape.at[k] = as_size(b, dim_select(flags.at[k], size_of(y, 1), shape.at[k]));
  shape.at[rank - 1] = size_of(y, 2);
  y = move_axis(b, reshape(b, y, SHAPE(sizes[0], sizes[2], size_of(y, 1), size_of(y, 2))), 2, 1);
  return cast(b, reshape(b, y, shape), element_of(x));
}

/// PyTorch's exporter leaves out the last axis of a real signal.
static Value *import_stft(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0), *window = has_input(node, 2) ? input_of_rank(node, 2, 1) : NULL;
  x = rank_of(x) == 2 ? unsqueeze(b, x, 2) : input_of_rank(node, 0, 3);
  const Dim *step = dim_input(node, 1), *length = window ? size_of(window, 0) : size_of(x, 1);
  if (has_input(node, 3) && window)
    require_equal(b, length, dim_input(node, 3), "the window has {} samples, but a frame has {}");
  else if (has_input(node, 3))
    length = dim_input(node, 3);
  length = checked_length(b, length);
  const Dim *slack = dim_sub(size_of(x, 1), length);
  require(b, holds(b, DIMS(slack, dim_add_int(step, -1))),
          "frames of {} samples, {} apart, do not fit in a signal of {}",
          DIMS(length, step, size_of(x, 1)));
  const Dim *count = as_size(b, dim_add_int(dim_floordiv(slack, dim_max_int(step, 1)), 1));
  const Dim *sample = dim_add(dim_mul(dim_axis(b->ctx, 1), step), dim_axis(b->ctx, 2));
  Value *frames = view(b, x, SHAPE(size_of(x, 0), count, length, size_of(x, 2)),
                       SHAPE(dim_axis(b->ctx, 0), sample, dim_axis(b->ctx, 3)));
  if (window) frames = multiply(b, frames, unsqueeze(b, window, 1));
  frames = reshape(b, frames, SHAPE(dim_mul(size_of(x, 0), count), length, size_of(x, 2)));
  Value *y = forward(b, split_parts(b, frames), length, int_attribute(node, "onesided", 1));
  return cast(b, reshape(b, y, SHAPE(size_of(x, 0), count, size_of(y, 1), size_of(y, 2))),
              element_of(x));
}

const Operator fourier_operators[] = {
    OPERATOR("DFT", 1, 3, import_dft),
    OPERATOR("STFT", 2, 4, import_stft, .widens = true),
    {0},
};
