// DFT and STFT, which bring their signals into rows for the transform.
#include "frontends/onnx/node.h"
#include "frontends/onnx/ops/fft.h"

/// Cuts the rows of [rows, length, 1 or 2] to this length or pads them, as complex numbers.
static Value *complex_rows(Builder *b, Value *x, const Dim *length) {
  require(b, holds_within(b, dim_add_int(size_of(x, 2), -1), number(b, 2)),
          "the last axis has size {}, but must have 1 for real numbers or 2 for complex ones",
          DIMS(size_of(x, 2)));
  return view_filled(b, x, SHAPE(size_of(x, 0), length, number(b, 2)), identity_index(b->ctx, 3),
                     (Scalar){0});
}

static const Dim *checked_length(Builder *b, const Dim *length) {
  require(b, holds_le(b, number(b, 1), length), "a transform cannot have length {}", DIMS(length));
  return as_size(b, length);
}

static const Dim *one_side(const Dim *length) {
  return dim_add_int(dim_floordiv_int(length, 2), 1);
}

static Value *forward(Builder *b, Value *x, const Dim *length, bool is_onesided) {
  return fourier_transform(b, complex_rows(b, x, length), is_onesided ? one_side(length) : length);
}

/// It is the forward transform, with the real and imaginary parts swapped before and after.
///
/// Of a real signal, the half of the spectrum that is left out mirrors the rest. So each frequency
/// that has a mirror image counts twice.
static Value *inverse(Builder *b, Value *x, const Dim *length, bool is_onesided) {
  x = complex_rows(b, x, length);
  if (is_onesided) {
    Value *twice = scaled(b, iota(b, length), 2), *count = dim_value(b, length, I64);
    Value *is_mirrored = both(b, less(b, twice, count), real_binary(b, OP_LT, 0, twice));
    Value *weight = add(b, cast(b, apply(b, OP_LE, twice, count), element_of(x)),
                        cast(b, is_mirrored, element_of(x)));
    x = multiply(b, x, unsqueeze(b, weight, 1));
  }
  x = flip(b, fourier_transform(b, flip(b, x, 2), length), 2);
  if (is_onesided) x = slice(b, x, 2, number(b, 0), number(b, 1));
  return divide(b, x, scalar_of_dim(b, length, element_of(x)));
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
  Value *y = (is_inverse ? inverse : forward)(b, rows, length, is_onesided);

  for (int k = 0; k < rank - 1; k++)
    shape.at[k] = as_size(b, dim_select(flags.at[k], size_of(y, 1), shape.at[k]));
  shape.at[rank - 1] = size_of(y, 2);
  y = move_axis(b, reshape(b, y, SHAPE(sizes[0], sizes[2], size_of(y, 1), size_of(y, 2))), 2, 1);
  return reshape(b, y, shape);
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
  Value *y = forward(b, frames, length, int_attribute(node, "onesided", 1));
  return reshape(b, y, SHAPE(size_of(x, 0), count, size_of(y, 1), size_of(y, 2)));
}

const Operator fourier_operators[] = {
    OPERATOR("DFT", 1, 3, import_dft, .widens = true),
    OPERATOR("STFT", 2, 4, import_stft, .widens = true),
    {0},
};
