// The fusions that ONNX Runtime's optimiser writes into a model, spelled out again.
#include "frontends/onnx/ops/activation.h"
#include "frontends/onnx/ops/matrix.h"
#include "frontends/onnx/ops/normalization.h"
#include "frontends/onnx/ops/window.h"

static Value *biased_input(Node *node) {
  return add_bias(node->b, input_of_rank_at_least(node, 0, has_input(node, 1)),
                  optional_input(node, 1));
}

static Value *import_gelu(Node *node) { return gelu(node->b, biased_input(node)); }
static Value *import_fast_gelu(Node *node) { return tanh_gelu(node->b, biased_input(node)); }

static Value *import_quick_gelu(Node *node) {
  return swish(node->b, input(node, 0), real_attribute(node, "alpha", 1.702F));
}

// --- Norms

static double epsilon_attribute(Node *node) { return real_attribute(node, "epsilon", 1e-12F); }

/// The simplified kind does not center, and has no shift.
static Value *import_skip_norm(Node *node) {
  Builder *b = node->b;
  bool centers = node->variant;
  Value *sum = add(b, input_of_rank_at_least(node, 0, 1), input(node, 1));
  sum = add_bias(b, sum, optional_input(node, 3 + centers));
  if (has_failed(node)) return sum;
  Normalized n = layer_norm(b, sum, rank_of(sum) - 1, centers, epsilon_attribute(node),
                            input(node, 2), centers ? optional_input(node, 3) : NULL);
  set_exact_output(node, 1, centers ? n.mean : like(b, n.inverse_deviation, 0));
  set_exact_output(node, 2, n.inverse_deviation);
  set_output(node, 3, sum);
  return n.y;
}

static Value *embedded(Node *node, Value *ids, int table) {
  Builder *b = node->b;
  Value *rows = input_of_rank(node, table, 2);
  return widen(b, take(b, rows, 0, checked_positions(b, ids, size_of(rows, 0))));
}

static Value *import_embed_norm(Node *node) {
  enum { IDS, SEGMENT_IDS, WORDS, PLACES, SEGMENTS, SCALE, SHIFT, MASK, POSITIONS };
  Builder *b = node->b;
  Shape shape = shape_of(input_of_rank(node, IDS, 2));
  Value *sum = embedded(node, index_input(node, IDS), WORDS);
  Value *positions =
      has_input(node, POSITIONS) ? index_input(node, POSITIONS) : iota(b, shape.at[1]);
  sum = add(b, sum, embedded(node, positions, PLACES));
  if (has_input(node, SEGMENT_IDS))
    sum = add(b, sum, embedded(node, index_input(node, SEGMENT_IDS), SEGMENTS));
  Value *mask = has_input(node, MASK) ? input_of_rank(node, MASK, 2) : filled(b, I32, shape, 0);
  if (has_failed(node)) return sum;
  Value *lengths = reduce(b, OP_ADD, cast(b, binary_int(b, OP_EQ, mask, 1), I32), INTS(1));
  Element element = element_of(input(node, WORDS));
  set_output(node, 1, flatten(b, lengths));
  set_output(node, 2, cast(b, sum, element));
  return cast(b,
              layer_norm(b, sum, rank_of(sum) - 1, true, epsilon_attribute(node),
                         input(node, SCALE), input(node, SHIFT))
                  .y,
              element);
}

// --- Products

/// The parameters come in a list, or one by one.
static Value *activated(Node *node, Value *x) {
  enum { NONE, RELU, TANH, SIGMOID, LEAKY_RELU, HARD_SIGMOID, CLIP };
  Builder *b = node->b;
  Reals list = reals_attribute(node, "activation_params");
  double alpha = list.count > 0 ? list.items[0] : real_attribute(node, "activation_alpha", 0);
  double beta = list.count > 1 ? list.items[1] : real_attribute(node, "activation_beta", 0);
  switch (choice_attribute(
      node, "activation",
      CHOICES("", "Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "Clip"))) {
  case RELU: return relu(b, x);
  case TANH: return unary(b, OP_TANH, x);
  case SIGMOID: return sigmoid(b, x);
  case LEAKY_RELU: return leaky_relu(b, x, alpha);
  case HARD_SIGMOID: return hard_sigmoid(b, x, alpha, beta);
  case CLIP: return clamp(b, x, alpha, beta);
  default: return x;
  }
}

static Value *import_fused_conv(Node *node) {
  Builder *b = node->b;
  Value *y = convolve(node, image_input(node, 0), input(node, 1));
  y = channels_first(b, add_bias(b, y, optional_input(node, 2)));
  return activated(node, has_input(node, 3) ? add(b, y, input(node, 3)) : y);
}

static Value *import_fused_gemm(Node *node) { return activated(node, gemm(node)); }

static Value *turned_factor(Node *node, int k, const char *batch, const char *matrix) {
  Value *x = input_of_rank_at_least(node, k, 1);
  int last = rank_of(x) - 1;
  if (last > 0 && int_attribute(node, batch, 0)) x = move_axis(node->b, x, 0, last - 1);
  return last > 0 && int_attribute(node, matrix, 0) ? move_axis(node->b, x, last, last - 1) : x;
}

static Value *import_fused_matmul(Node *node) {
  Value *x = turned_factor(node, 0, "transBatchA", "transA");
  Value *y = matrix_product(node->b, x, turned_factor(node, 1, "transBatchB", "transB"));
  return scaled(node->b, y, real_attribute(node, "alpha", 1));
}

#define FUSED(...) OPERATOR(__VA_ARGS__, .domain = MICROSOFT, .widens = true)

const Operator microsoft_fused_operators[] = {
    FUSED("BiasGelu", 2, 2, import_gelu),
    OPERATOR("EmbedLayerNormalization", 1, 9, import_embed_norm, .domain = MICROSOFT),
    FUSED("FastGelu", 1, 2, import_fast_gelu),
    FUSED("FusedConv", 2, 4, import_fused_conv),
    FUSED("FusedGemm", 2, 3, import_fused_gemm),
    FUSED("FusedMatMul", 2, 2, import_fused_matmul),
    FUSED("Gelu", 1, 1, import_gelu),
    FUSED("QuickGelu", 1, 1, import_quick_gelu),
    FUSED("SkipLayerNormalization", 3, 5, import_skip_norm, .variant = true),
    FUSED("SkipSimplifiedLayerNormalization", 3, 4, import_skip_norm),
    {0},
};
