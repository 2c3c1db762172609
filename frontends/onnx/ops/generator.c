// Operators that make a tensor from attributes and a few numbers.
#include "frontends/onnx/node.h"

static Value *import_constant(Node *node) {
  Builder *b = node->b;
  if (has_attribute(node, "sparse_value")) return tensor_attribute(node, "sparse_value");
  if (has_attribute(node, "value_float"))
    return filled(b, F32, NO_SHAPE, real_attribute(node, "value_float", 0));
  if (has_attribute(node, "value_floats"))
    return list_of_reals(b, reals_attribute(node, "value_floats"));
  if (has_attribute(node, "value_int"))
    return constant_int(b, tensor_type(b->ctx, I64, NO_SHAPE), int_attribute(node, "value_int", 0));
  if (has_attribute(node, "value_ints")) return list_of_ints(b, ints_attribute(node, "value_ints"));
  if (has_attribute(node, "value_string")) {
    int64_t handle = string_handle(node, text_attribute(node, "value_string", ""));
    return tensor_of_bytes(b, STRING, NO_SHAPE, &handle);
  }
  if (has_attribute(node, "value_strings"))
    return list_of_texts(node, texts_attribute(node, "value_strings"));
  return tensor_attribute(node, "value");
}

static Value *import_constant_of_shape(Node *node) {
  Builder *b = node->b;
  Shape shape = shape_argument(node, 0, "shape");
  for (int k = 0; k < shape.rank; k++) shape.at[k] = checked_size(b, shape.at[k]);
  if (!has_attribute(node, "value")) return filled(b, F32, shape, 0);
  return tensor_of_scalar(b, scalar_of(b, tensor_attribute(node, "value")), shape);
}

static Value *integer_range(Node *node) {
  Builder *b = node->b;
  const Dim *start = dim_input(node, 0);
  const Dim *limit = dim_input(node, 1);
  const Dim *delta = has_input(node, 2) ? dim_input(node, 2) : number(b, 1);
  require(b, unary(b, OP_NOT, holds_equal(b, delta, number(b, 0))), "its delta is 0", NO_DIMS);
  const Dim *sign = dim_add_int(dim_mul_int(dim_step(delta), 2), -1);
  const Dim *distance = as_size(b, dim_max_int(dim_mul(sign, dim_sub(limit, start)), 0));
  const Dim *stride = dim_max_int(dim_max(delta, dim_mul_int(delta, -1)), 1);
  const Dim *count = as_size(b, dim_ceildiv(distance, stride));
  return progression(b, element_of(input(node, 0)), start, delta, count);
}

static Value *import_range(Node *node) {
  Builder *b = node->b;
  Element element = element_of(input(node, 0));
  if (is_integer(element)) return integer_range(node);
  Value *start = scalar_input(node, 0);
  Value *limit = scalar_input(node, 1);
  Value *delta = has_input(node, 2) ? scalar_input(node, 2) : like(b, start, 1);
  require(b, binary_real(b, OP_NE, delta, 0), "its delta is 0", NO_DIMS);
  Value *steps = divide(b, cast(b, subtract(b, limit, start), F64), cast(b, delta, F64));
  const Dim *count = as_size(b, dim_max_int(bind(b, cast(b, unary(b, OP_CEIL, steps), I64)), 0));
  return add(b, multiply(b, cast(b, iota(b, count), element), delta), start);
}

static Value *import_eye_like(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank(node, 0, 2);
  Generate g = begin_generate(b, BOOL, shape_of(x));
  const Dim *diagonal = dim_sub(g.index.at[1], g.index.at[0]);
  Value *eye = end_generate(b, g, holds_equal(b, diagonal, number(b, int_attribute(node, "k", 0))));
  return cast(b, eye, element_attribute(node, "dtype", element_of(x)));
}

const Operator generator_operators[] = {
    OPERATOR("Constant", 0, 0, import_constant),
    OPERATOR("ConstantOfShape", 1, 1, import_constant_of_shape),
    OPERATOR("EyeLike", 1, 1, import_eye_like),
    OPERATOR("Range", 3, 3, import_range, .widens = true),
    OPERATOR("Range", 2, 3, import_range, .domain = MICROSOFT),
    {0},
};
