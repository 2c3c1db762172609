// Operators that ONNX once had as experiments, which old files still hold.
#include "frontends/onnx/node.h"
#include "frontends/onnx/ops/activation.h"

static Value *import_affine(Node *node) {
  Value *y = scaled(node->b, input(node, 0), real_attribute(node, "alpha", 1));
  return binary_real(node->b, OP_ADD, y, real_attribute(node, "beta", 0));
}

static Value *import_scale(Node *node) {
  return scaled(node->b, input(node, 0), real_attribute(node, "scale", 1));
}

/// alpha * f(beta * x), for tanh or softplus.
static Value *import_stretched(Node *node) {
  Builder *b = node->b;
  required_attribute(node, "alpha");
  required_attribute(node, "beta");
  Value *x = scaled(b, input(node, 0), real_attribute(node, "beta", 1));
  x = node->variant ? unary(b, OP_TANH, x) : softplus(b, x);
  return scaled(b, x, real_attribute(node, "alpha", 1));
}

static Value *import_image_scaler(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank(node, 0, 4), *y = import_scale(node);
  Reals biases = reals_attribute(node, "bias");
  if (!biases.count) return y;
  Value *bias = with_shape(b, list_of_reals(b, biases), SHAPE(size_of(x, 1)), "the bias");
  return add(b, y, align_at(b, cast(b, bias, element_of(x)), 1, 4));
}

/// The border is left, top, right and bottom. The `scale` is the height and width to keep.
static Value *import_crop(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank(node, 0, 4);
  Dims border = list_argument(node, 1, "border"), kept = list_argument(node, 1, "scale");
  if (border.count != 4 || (kept.count && kept.count != 2))
    return reject(node, "its border must have 4 entries, and its scale 2 or none");
  for (int k = 0; k < 2; k++) {
    const Dim *start = checked_size(b, border.items[1 - k]);
    const Dim *room = dim_sub(size_of(x, 2 + k), start);
    const Dim *size = kept.count ? kept.items[k] : dim_sub(room, border.items[3 - k]);
    require(b, holds(b, DIMS(size, dim_sub(room, size))),
            "{} pixels from position {} on do not fit in a size of {}",
            DIMS(size, start, size_of(x, 2 + k)));
    x = slice(b, x, 2 + k, start, as_size(b, size));
  }
  return x;
}

/// An attribute, or the input's shape or contents, followed by `extra_shape`.
static Shape shape_to_fill(Node *node) {
  bool is_listed = int_attribute(node, "input_as_shape", 0) || !has_input(node, 0);
  Shape shape = is_listed ? shape_argument(node, 0, "shape") : shape_of(input(node, 0));
  if (has_attribute(node, "extra_shape"))
    shape = shape_join(shape, shape_argument(node, 1, "extra_shape"));
  for (int k = 0; k < shape.rank; k++) shape.at[k] = checked_size(node->b, shape.at[k]);
  return shape;
}

static Value *import_constant_fill(Node *node) {
  Shape shape = shape_to_fill(node);
  return filled(node->b, element_attribute(node, "dtype", F32), shape,
                real_attribute(node, "value", 0));
}

static Value *import_given_fill(Node *node) {
  Shape shape = shape_to_fill(node);
  return reshape(node->b, list_of_reals(node->b, reals_attribute(node, "values")), shape);
}

const Operator retired_operators[] = {
    OPERATOR("Affine", 1, 1, import_affine, .widens = true),
    OPERATOR("ConstantFill", 0, 1, import_constant_fill),
    OPERATOR("Crop", 1, 1, import_crop),
    OPERATOR("GivenTensorFill", 0, 1, import_given_fill),
    OPERATOR("ImageScaler", 1, 1, import_image_scaler, .widens = true),
    OPERATOR("ParametricSoftplus", 1, 1, import_stretched, .widens = true),
    OPERATOR("Scale", 1, 1, import_scale, .widens = true),
    OPERATOR("ScaledTanh", 1, 1, import_stretched, .widens = true, .variant = true),
    {0},
};
