// The operators of PyTorch and TensorFlow that ONNX lacks, and that their exporters take from ONNX
// Runtime.
#include "frontends/onnx/node.h"

static Value *import_expand_dims(Node *node) {
  const Dim *axis = dim_input(node, 1);
  if (!dim_is_constant(axis))
    return unsupported(node, "its axis must be known when the model is compiled");
  Value *x = input(node, 0);
  return unsqueeze(node->b, x, checked_axis(node, axis->constant, rank_of(x) + 1));
}

static Value *import_unfold(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank_at_least(node, 0, 1);
  int rank = rank_of(x), axis = checked_axis(node, int_attribute(node, "dim", -1), rank);
  int64_t size = required_int_attribute(node, "size"), step = int_attribute(node, "step", 1);
  if (size < 1 || size > INT32_MAX || step < 1 || step > INT32_MAX)
    return reject(node, "its size and step must be positive");
  const Dim *spare = checked_size(b, dim_add_int(size_of(x, axis), -size));
  Shape shape = with_size(shape_of(x), axis, dim_add_int(dim_floordiv_int(spare, step), 1));
  const Dim *at = dim_add(dim_mul_int(dim_axis(b->ctx, axis), step), dim_axis(b->ctx, rank));
  return view(b, x, with_new_axis(shape, rank, number(b, size)),
              with_size(identity_index(b->ctx, rank), axis, at));
}

// --- CropAndResize

/// Where the samples along one axis lie, in pixels: [boxes, count]. The first and the last are on
/// the box's edges, and a single one is in its middle.
static Value *sample_places(Builder *b, Value *boxes, int axis, const Dim *count, const Dim *size) {
  Element real = element_of(boxes);
  Value *last = scalar_of_dim(b, dim_add_int(size, -1), real), *one = scalar(b, real, 1);
  Value *begin = slice(b, boxes, 1, number(b, axis), number(b, 1));
  Value *end = slice(b, boxes, 1, number(b, 2 + axis), number(b, 1));
  Value *gaps = scalar_of_dim(b, dim_add_int(count, -1), real),
        *steps = cast(b, iota(b, count), real);
  Value *stride = divide(b, multiply(b, subtract(b, end, begin), last), maximum(b, gaps, one));
  Value *places = add(b, multiply(b, begin, last), multiply(b, steps, stride));
  places = where(b, equal(b, steps, gaps), multiply(b, end, last), places);
  return where(b, less(b, gaps, one), multiply(b, scaled(b, add(b, begin, end), 0.5), last),
               places);
}

static Value *pixel(Builder *b, Value *x, Index image, Value *row, Value *column) {
  for (int k = 0; k < 2; k++) {
    const Dim *at = bind(b, cast(b, k ? column : row, I32));
    shape_push(&image, dim_max_int(dim_min(at, dim_add_int(size_of(x, 2 + k), -1)), 0));
  }
  return extract(b, x, image);
}

static Value *between(Builder *b, Value *from, Value *to, Value *place) {
  return add(b, from,
             multiply(b, subtract(b, to, from), subtract(b, place, unary(b, OP_FLOOR, place))));
}

static Value *import_crop_and_resize(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank(node, 0, 4), *boxes = input_of_rank(node, 1, 2);
  boxes = with_shape(b, boxes, SHAPE(size_of(boxes, 0), number(b, 4)), "the list of boxes");
  Value *images = with_shape(b, index_input(node, 2), SHAPE(size_of(boxes, 0)), "batch_indices");
  images = checked_positions(b, images, size_of(x, 0));
  Shape crop = shape_argument(node, 3, "crop_size");
  bool is_nearest = choice_attribute(node, "mode", CHOICES("bilinear", "nearest"));
  if (crop.rank != 2) return reject(node, "its crop_size must have 2 entries");
  require(b, holds_le(b, number(b, 1), size_between(x, 2, 4)), "an empty image cannot be sampled",
          NO_DIMS);
  Value *places[2];
  for (int k = 0; k < 2; k++) {
    crop.at[k] = checked_size(b, crop.at[k]);
    places[k] = sample_places(b, boxes, k, crop.at[k], size_of(x, 2 + k));
  }
  if (has_failed(node)) return x;

  Generate g =
      begin_generate(b, element_of(x), shape_join(SHAPE(size_of(boxes, 0), size_of(x, 1)), crop));
  Index image = SHAPE(bind(b, extract(b, images, SHAPE(g.index.at[0]))), g.index.at[1]);
  Value *at[2], *inside = constant_bool(b, true), *sample, *rows[2];
  for (int k = 0; k < 2; k++) {
    at[k] = extract(b, places[k], SHAPE(g.index.at[0], g.index.at[2 + k]));
    Value *last = scalar_of_dim(b, dim_add_int(size_of(x, 2 + k), -1), element_of(boxes));
    inside =
        both(b, inside, both(b, real_binary(b, OP_LE, 0, at[k]), binary(b, OP_LE, at[k], last)));
  }
  if (is_nearest) {
    sample =
        pixel(b, x, image, binary_real(b, OP_ADD, at[0], 0.5), binary_real(b, OP_ADD, at[1], 0.5));
  } else {
    for (int k = 0; k < 2; k++) {
      Value *row = unary(b, k ? OP_CEIL : OP_FLOOR, at[0]), *left = pixel(b, x, image, row, at[1]);
      rows[k] = between(b, left, pixel(b, x, image, row, unary(b, OP_CEIL, at[1])), at[1]);
    }
    sample = between(b, rows[0], rows[1], at[0]);
  }
  Value *outside = like(b, sample, real_attribute(node, "extrapolation_value", 0));
  return end_generate(b, g, choose(b, inside, sample, outside));
}

const Operator microsoft_tensor_operators[] = {
    OPERATOR("CropAndResize", 4, 4, import_crop_and_resize, .domain = MICROSOFT, .widens = true),
    OPERATOR("ExpandDims", 2, 2, import_expand_dims, .domain = MICROSOFT),
    OPERATOR("UnfoldTensor", 1, 1, import_unfold, .domain = MICROSOFT),
    {0},
};
