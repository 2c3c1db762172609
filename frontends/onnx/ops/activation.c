// Activation functions. A NaN gives a NaN, except where the definition picks a constant.
#include "frontends/onnx/ops/activation.h"

#include <math.h>
#include <strings.h>

static Value *where_negative(Builder *b, Value *x, Value *replacement) {
  return where(b, binary_real(b, OP_LT, x, 0), replacement, x);
}

static Value *one_plus(Builder *b, Value *x) { return binary_real(b, OP_ADD, x, 1); }

/// The quotient makes up for what rounding 1 + x has lost.
Value *log_one_plus(Builder *b, Value *x) {
  Value *sum = one_plus(b, x), *kept = binary_real(b, OP_SUB, sum, 1);
  return choose(b, binary_real(b, OP_EQ, kept, 0), x,
                multiply(b, unary(b, OP_LOG, sum), divide(b, x, kept)));
}

Value *relu(Builder *b, Value *x) { return binary_real(b, OP_MAX, x, 0); }

Value *leaky_relu(Builder *b, Value *x, double alpha) {
  return where_negative(b, x, scaled(b, x, alpha));
}

Value *thresholded_relu(Builder *b, Value *x, double alpha) {
  return choose(b, real_binary(b, OP_LT, alpha, x), x, like(b, x, 0));
}

Value *elu(Builder *b, Value *x, double alpha) {
  return where_negative(b, x, scaled(b, binary_real(b, OP_SUB, unary(b, OP_EXP, x), 1), alpha));
}

Value *sigmoid(Builder *b, Value *x) {
  return reciprocal(b, one_plus(b, unary(b, OP_EXP, unary(b, OP_NEG, x))));
}

Value *hard_sigmoid(Builder *b, Value *x, double alpha, double beta) {
  return clamp(b, binary_real(b, OP_ADD, scaled(b, x, alpha), beta), 0, 1);
}

/// log(1 + exp(x)), in a form that cannot overflow.
Value *softplus(Builder *b, Value *x) {
  Value *tail = unary(b, OP_EXP, unary(b, OP_NEG, unary(b, OP_ABS, x)));
  return add(b, relu(b, x), log_one_plus(b, tail));
}

Value *softsign(Builder *b, Value *x) { return divide(b, x, one_plus(b, unary(b, OP_ABS, x))); }

Value *swish(Builder *b, Value *x, double alpha) {
  return multiply(b, x, sigmoid(b, scaled(b, x, alpha)));
}

Value *gelu(Builder *b, Value *x) {
  return multiply(b, scaled(b, x, 0.5), one_plus(b, unary(b, OP_ERF, scaled(b, x, M_SQRT1_2))));
}

/// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel where u is negative.
Value *tanh_gelu(Builder *b, Value *x) {
  double slope = -2 * sqrt(M_2_PI);
  Value *factor = binary_real(b, OP_ADD, scaled(b, square(b, x), 0.044715 * slope), slope);
  return divide(b, x, one_plus(b, unary(b, OP_EXP, multiply(b, x, factor))));
}

static Value *celu(Builder *b, Value *x, double alpha) {
  Value *curve = binary_real(b, OP_SUB, unary(b, OP_EXP, binary_real(b, OP_DIV, x, alpha)), 1);
  return where_negative(b, x, scaled(b, curve, alpha));
}

static Value *hard_swish(Builder *b, Value *x) {
  return multiply(b, x, hard_sigmoid(b, x, 1.0 / 6, 0.5));
}

// --- By name

enum {
  RELU,
  TANH,
  SIGMOID,
  SOFTSIGN,
  SOFTPLUS,
  SILU,
  HARD_SWISH,
  LEAKY_RELU,
  THRESHOLDED_RELU,
  ELU,
  CELU,
  SELU,
  AFFINE,
  SCALED_TANH,
  SCALED_SOFTPLUS,
  CLIP,
  HARD_SIGMOID
};

static const struct {
  const char *name;
  Activation defaults;
} named[] = {
    {"Relu", {RELU, 0, 0, 0}},
    {"Tanh", {TANH, 0, 0, 0}},
    {"Sigmoid", {SIGMOID, 0, 0, 0}},
    {"Softsign", {SOFTSIGN, 0, 0, 0}},
    {"Softplus", {SOFTPLUS, 0, 0, 0}},
    {"Silu", {SILU, 0, 0, 0}},
    {"HardSwish", {HARD_SWISH, 0, 0, 0}},
    {"LeakyRelu", {LEAKY_RELU, 1, 0.01, 0}},
    {"ThresholdedRelu", {THRESHOLDED_RELU, 1, 1, 0}},
    {"Elu", {ELU, 1, 1, 0}},
    {"Celu", {CELU, 1, 1, 0}},
    {"Selu", {SELU, 2, 1.6732632F, 1.0507010F}},
    {"Affine", {AFFINE, 2, 1, 0}},
    {"ScaledTanh", {SCALED_TANH, 2, 1, 1}},
    {"ParametricSoftplus", {SCALED_SOFTPLUS, 2, 1, 1}},
    {"Clip", {CLIP, 2, -INFINITY, INFINITY}},
    {"HardSigmoid", {HARD_SIGMOID, 2, 0.2, 0.5}},
};

Activation activation_named(Node *node, const char *name) {
  for (int k = 0; k < COUNT_OF(named); k++)
    if (!strcasecmp(named[k].name, name)) return named[k].defaults;
  unsupported(node, "'%s' is not an activation that Cairn knows", name);
  return named[0].defaults;
}

Value *activate(Builder *b, Activation a, Value *x) {
  switch (a.function) {
  case RELU: return relu(b, x);
  case TANH: return unary(b, OP_TANH, x);
  case SIGMOID: return sigmoid(b, x);
  case SOFTSIGN: return softsign(b, x);
  case SOFTPLUS: return softplus(b, x);
  case SILU: return swish(b, x, 1);
  case HARD_SWISH: return hard_swish(b, x);
  case LEAKY_RELU: return leaky_relu(b, x, a.alpha);
  case THRESHOLDED_RELU: return thresholded_relu(b, x, a.alpha);
  case ELU: return elu(b, x, a.alpha);
  case CELU: return celu(b, x, a.alpha);
  case SELU: return scaled(b, elu(b, x, a.alpha), a.beta);
  case AFFINE: return binary_real(b, OP_ADD, scaled(b, x, a.alpha), a.beta);
  case SCALED_TANH: return scaled(b, unary(b, OP_TANH, scaled(b, x, a.beta)), a.alpha);
  case SCALED_SOFTPLUS: return scaled(b, softplus(b, scaled(b, x, a.beta)), a.alpha);
  case CLIP: return clamp(b, x, a.alpha, a.beta);
  default: return hard_sigmoid(b, x, a.alpha, a.beta);
  }
}

// --- The operators

static Value *import_relu(Node *node) { return relu(node->b, input(node, 0)); }
static Value *import_sigmoid(Node *node) { return sigmoid(node->b, input(node, 0)); }
static Value *import_softplus(Node *node) { return softplus(node->b, input(node, 0)); }
static Value *import_softsign(Node *node) { return softsign(node->b, input(node, 0)); }

static Value *import_leaky_relu(Node *node) {
  return leaky_relu(node->b, input(node, 0), real_attribute(node, "alpha", 0.01));
}

static Value *import_thresholded_relu(Node *node) {
  return thresholded_relu(node->b, input(node, 0), real_attribute(node, "alpha", 1));
}

/// Before opset 7, a list of slopes has one for each channel.
static Value *import_prelu(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0), *slope = input(node, 1);
  if (node->opset < 7 && rank_of(slope) == 1 && rank_of(x) > 1)
    slope = align_at(b, slope, 1, rank_of(x));
  return where_negative(b, x, multiply(b, x, slope));
}

static Value *import_elu(Node *node) {
  return elu(node->b, input(node, 0), real_attribute(node, "alpha", 1));
}

static Value *import_selu(Node *node) {
  double alpha =
      real_attribute(node, "alpha", node->opset < 6 ? 1.6732 : 1.67326319217681884765625);
  double gamma =
      real_attribute(node, "gamma", node->opset < 6 ? 1.0507 : 1.05070102214813232421875);
  return scaled(node->b, elu(node->b, input(node, 0), alpha), gamma);
}

static Value *import_celu(Node *node) {
  return celu(node->b, input(node, 0), real_attribute(node, "alpha", 1));
}

static Value *import_hard_sigmoid(Node *node) {
  double alpha = real_attribute(node, "alpha", 0.2);
  return hard_sigmoid(node->b, input(node, 0), alpha, real_attribute(node, "beta", 0.5));
}

static Value *import_hard_swish(Node *node) { return hard_swish(node->b, input(node, 0)); }

static Value *import_swish(Node *node) {
  return swish(node->b, input(node, 0), real_attribute(node, "alpha", 1));
}

static Value *import_mish(Node *node) {
  Builder *b = node->b;
  return multiply(b, input(node, 0), unary(b, OP_TANH, softplus(b, input(node, 0))));
}

static Value *import_gelu(Node *node) {
  bool by_tanh = choice_attribute(node, "approximate", CHOICES("none", "tanh"));
  return (by_tanh ? tanh_gelu : gelu)(node->b, input(node, 0));
}

/// The activation of a gate, times a value of the same shape.
static Value *gated(Node *node, Value *gate) {
  return multiply(node->b, gate, with_shape(node->b, input(node, 1), shape_of(gate), "input B"));
}

static Value *import_geglu(Node *node) { return gated(node, import_gelu(node)); }
static Value *import_swiglu(Node *node) { return gated(node, import_swish(node)); }

static Value *import_log1p(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0);
  return choose(b, binary_real(b, OP_EQ, x, INFINITY), x, log_one_plus(b, x));
}

/// Near 0, the quotient makes up for what rounding exp(x) has lost.
static Value *import_expm1(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0), *power = unary(b, OP_EXP, x),
        *plain = binary_real(b, OP_SUB, power, 1);
  Value *near = choose(b, binary_real(b, OP_EQ, plain, 0), x,
                       multiply(b, plain, divide(b, x, unary(b, OP_LOG, power))));
  return choose(b, binary_real(b, OP_LT, unary(b, OP_ABS, x), 1), near, plain);
}

static Value *import_shrink(Node *node) {
  Builder *b = node->b;
  Element element = element_of(input(node, 0));
  Value *x = cast(b, input(node, 0), is_float(element) ? element : F64);
  double bias = real_attribute(node, "bias", 0), limit = real_attribute(node, "lambd", 0.5);
  Value *upper =
      choose(b, real_binary(b, OP_LT, limit, x), binary_real(b, OP_SUB, x, bias), like(b, x, 0));
  Value *y = choose(b, binary_real(b, OP_LT, x, -limit), binary_real(b, OP_ADD, x, bias), upper);
  return cast(b, y, element);
}

/// A limit is the k-th input or, before opset 11, an attribute.
static Value *limited(Node *node, Value *x, OpKind kind, int k, const char *name) {
  if (has_input(node, k))
    return apply(node->b, kind, x, reshape(node->b, input(node, k), NO_SHAPE));
  if (!has_attribute(node, name)) return x;
  return binary_real(node->b, kind, x, real_attribute(node, name, 0));
}

static Value *import_clip(Node *node) {
  return limited(node, limited(node, input(node, 0), OP_MAX, 1, "min"), OP_MIN, 2, "max");
}

const Operator activation_operators[] = {
    OPERATOR("Celu", 1, 1, import_celu, .widens = true),
    OPERATOR("Clip", 1, 3, import_clip, .widens = true),
    OPERATOR("Elu", 1, 1, import_elu, .widens = true),
    OPERATOR("Expm1", 1, 1, import_expm1, .widens = true),
    OPERATOR("GeGLU", 2, 2, import_geglu, .widens = true),
    OPERATOR("Gelu", 1, 1, import_gelu, .widens = true),
    OPERATOR("HardSigmoid", 1, 1, import_hard_sigmoid, .widens = true),
    OPERATOR("HardSwish", 1, 1, import_hard_swish, .widens = true),
    OPERATOR("LeakyRelu", 1, 1, import_leaky_relu, .widens = true),
    OPERATOR("Log1p", 1, 1, import_log1p, .widens = true),
    OPERATOR("Mish", 1, 1, import_mish, .widens = true),
    OPERATOR("PRelu", 2, 2, import_prelu, .widens = true),
    OPERATOR("Relu", 1, 1, import_relu, .widens = true),
    OPERATOR("Selu", 1, 1, import_selu, .widens = true),
    OPERATOR("Shrink", 1, 1, import_shrink, .widens = true),
    OPERATOR("Sigmoid", 1, 1, import_sigmoid, .widens = true),
    OPERATOR("Softplus", 1, 1, import_softplus, .widens = true),
    OPERATOR("Softsign", 1, 1, import_softsign, .widens = true),
    OPERATOR("SwiGLU", 2, 2, import_swiglu, .widens = true),
    OPERATOR("Swish", 1, 1, import_swish, .widens = true),
    OPERATOR("ThresholdedRelu", 1, 1, import_thresholded_relu, .widens = true),
    {0},
};
