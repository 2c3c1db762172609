// Arithmetic, comparisons and logic, element by element.
#include <math.h>

#include "frontends/onnx/node.h"

static Value *import_unary(Node *node) { return unary(node->b, node->variant, input(node, 0)); }

/// Erf once took integers too.
static Value *import_erf(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0);
  if (!is_integer(element_of(x))) return unary(b, OP_ERF, x);
  return cast(b, unary(b, OP_ERF, cast(b, x, F64)), element_of(x));
}

/// Before opset 7, an attribute could say where the second input lines up with the first.
static Value *second_input(Node *node) {
  Value *y = input(node, 1);
  int rank = rank_of(input(node, 0));
  if (node->opset >= 7 || !has_attribute(node, "axis")) return y;
  int64_t given = int_attribute(node, "axis", 0);
  if (rank_of(y) == rank) return y;
  int axis = checked_axis(node, given, rank);
  if (axis + rank_of(y) <= rank) return align_at(node->b, y, axis, rank);
  return reject(node, "%d dimensions do not fit into %d from axis %d on", rank_of(y), rank, axis);
}

static Value *import_binary(Node *node) {
  return apply(node->b, node->variant, input(node, 0), second_input(node));
}

static Value *import_mirrored(Node *node) {
  return apply(node->b, node->variant, second_input(node), input(node, 0));
}

static Value *import_variadic(Node *node) {
  Value *total = input(node, 0);
  for (int k = 1; k < node->inputs.count; k++)
    total = apply(node->b, node->variant, total, input(node, k));
  return total;
}

static Value *import_mean(Node *node) {
  return binary_real(node->b, OP_DIV, import_variadic(node), node->inputs.count);
}

static Value *import_reciprocal(Node *node) { return reciprocal(node->b, input(node, 0)); }

/// Zeros and NaNs stay as they are.
static Value *import_sign(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0), *zero = like(b, x, 0);
  return choose(b, less(b, zero, x), like(b, x, 1), choose(b, less(b, x, zero), like(b, x, -1), x));
}

/// The result has the sign of the divisor, unless `fmod` asks for C's rule.
static Value *import_mod(Node *node) {
  Builder *b = node->b;
  Value *y = input(node, 1), *rest = apply(b, OP_REM, input(node, 0), y);
  if (int_attribute(node, "fmod", 0)) return rest;
  Value *signs_differ =
      apply(b, OP_XOR, binary_real(b, OP_LT, rest, 0), binary_real(b, OP_LT, y, 0));
  Value *zero = like(b, y, 0);
  if (is_float(element_of(y))) zero = choose(b, less(b, y, zero), like(b, y, -0.0), zero);
  return where(b, binary_real(b, OP_EQ, rest, 0), zero,
               where(b, signs_differ, add(b, rest, y), rest));
}

static Value *import_bit_shift(Node *node) {
  required_attribute(node, "direction");
  OpKind kind = choice_attribute(node, "direction", CHOICES("LEFT", "RIGHT")) ? OP_SHR : OP_SHL;
  return apply(node->b, kind, input(node, 0), input(node, 1));
}

// --- Pow

static Value *repeated_product(Builder *b, Value *x, int count) {
  if (count <= 1) return count ? x : like(b, x, 1);
  Value *even = square(b, repeated_product(b, x, count / 2));
  return count % 2 ? multiply(b, even, x) : even;
}

/// By squaring, which is exact where f64 is not. From the 64th power on, only 0, 1 and -1 do not
/// overflow, and they need no more of the exponent than its parity.
static Value *integer_power(Builder *b, Value *x, Value *exponent) {
  enum { BITS = 6 };
  exponent = cast(b, exponent, I64);
  Value *largest = binary_int(b, OP_OR, binary_int(b, OP_AND, exponent, 1), (1 << BITS) - 2);
  Value *count = minimum(b, unary(b, OP_ABS, exponent), largest);
  Value *power = like(b, x, 1);
  for (int bit = 0; bit < BITS; bit++, x = square(b, x)) {
    Value *is_set = cast(b, binary_int(b, OP_AND, count, 1 << bit), BOOL);
    power = where(b, is_set, multiply(b, power, x), power);
  }
  return where(b, binary_int(b, OP_LT, exponent, 0), reciprocal(b, power), power);
}

static Value *import_pow(Node *node) {
  enum { MOST_FACTORS = 8 };
  Builder *b = node->b;
  Value *x = input(node, 0), *exponent = second_input(node);
  Element element = element_of(x);
  for (int count = 0; count <= MOST_FACTORS; count++)
    if (is_uniformly(exponent, count))
      return broadcast_to(b, repeated_product(b, x, count),
                          broadcast_shapes(b, shape_of(x), shape_of(exponent)));
  if (is_integer(element) && is_integer(element_of(exponent))) return integer_power(b, x, exponent);
  Element real = element == F32 && element_of(exponent) != F64 ? F32 : F64;
  return cast(b, apply(b, OP_POW, cast(b, x, real), cast(b, exponent, real)), element);
}

// --- Tests and choices

static Value *import_is_nan(Node *node) { return is_nan(node->b, input(node, 0)); }

static Value *import_is_inf(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0), *found = filled(b, BOOL, shape_of(x), 0);
  if (int_attribute(node, "detect_negative", 1))
    found = either(b, found, binary_real(b, OP_EQ, x, -INFINITY));
  if (int_attribute(node, "detect_positive", 1))
    found = either(b, found, binary_real(b, OP_EQ, x, INFINITY));
  return found;
}

static Value *import_where(Node *node) {
  return where(node->b, input(node, 0), input(node, 1), input(node, 2));
}

#define UNARY(name, kind) OPERATOR(name, 1, 1, import_unary, .widens = true, .variant = (kind))
#define BINARY(name, kind) OPERATOR(name, 2, 2, import_binary, .widens = true, .variant = (kind))

const Operator arithmetic_operators[] = {
    UNARY("Abs", OP_ABS),
    UNARY("Acos", OP_ACOS),
    UNARY("Acosh", OP_ACOSH),
    UNARY("Asin", OP_ASIN),
    UNARY("Asinh", OP_ASINH),
    UNARY("Atan", OP_ATAN),
    UNARY("Atanh", OP_ATANH),
    UNARY("BitwiseNot", OP_NOT),
    UNARY("Ceil", OP_CEIL),
    UNARY("Cos", OP_COS),
    UNARY("Cosh", OP_COSH),
    UNARY("Exp", OP_EXP),
    UNARY("Floor", OP_FLOOR),
    UNARY("Log", OP_LOG),
    UNARY("Neg", OP_NEG),
    UNARY("Not", OP_NOT),
    UNARY("Round", OP_ROUND),
    UNARY("Sin", OP_SIN),
    UNARY("Sinh", OP_SINH),
    UNARY("Sqrt", OP_SQRT),
    UNARY("Tan", OP_TAN),
    UNARY("Tanh", OP_TANH),
    BINARY("Add", OP_ADD),
    BINARY("And", OP_AND),
    BINARY("BitwiseAnd", OP_AND),
    BINARY("BitwiseOr", OP_OR),
    BINARY("BitwiseXor", OP_XOR),
    BINARY("Div", OP_DIV),
    BINARY("Equal", OP_EQ),
    BINARY("Less", OP_LT),
    BINARY("LessOrEqual", OP_LE),
    BINARY("Mul", OP_MUL),
    BINARY("Or", OP_OR),
    BINARY("Sub", OP_SUB),
    BINARY("Xor", OP_XOR),
    OPERATOR("BitShift", 2, 2, import_bit_shift),
    OPERATOR("Erf", 1, 1, import_erf, .widens = true),
    OPERATOR("Greater", 2, 2, import_mirrored, .widens = true, .variant = OP_LT),
    OPERATOR("GreaterOrEqual", 2, 2, import_mirrored, .widens = true, .variant = OP_LE),
    OPERATOR("IsInf", 1, 1, import_is_inf, .widens = true),
    OPERATOR("IsNaN", 1, 1, import_is_nan, .widens = true),
    OPERATOR("Max", 1, ANY, import_variadic, .widens = true, .variant = OP_MAX),
    OPERATOR("Mean", 1, ANY, import_mean, .widens = true, .variant = OP_ADD),
    OPERATOR("Min", 1, ANY, import_variadic, .widens = true, .variant = OP_MIN),
    OPERATOR("Mod", 2, 2, import_mod, .widens = true),
    OPERATOR("Pow", 2, 2, import_pow, .widens = true),
    OPERATOR("Reciprocal", 1, 1, import_reciprocal, .widens = true),
    OPERATOR("Sign", 1, 1, import_sign, .widens = true),
    OPERATOR("Sum", 1, ANY, import_variadic, .widens = true, .variant = OP_ADD),
    OPERATOR("Where", 3, 3, import_where),
    {0},
};
