// The fusions that ONNX Runtime's optimiser writes into a model, spelled out again.
#include <string.h>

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

static Value *import_scaled_silu(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0), *factor = scalar(b, element_of(x), real_attribute(node, "alpha", 1));
  if (has_input(node, 1)) factor = cast(b, scalar_input(node, 1), element_of(x));
  return swish(b, multiply(b, x, factor), 1);
}

static Value *half_of(Builder *b, Value *x, int k) {
  const Dim *size = exact_share(b, size_of(x, -1), number(b, 2), "features");
  return slice(b, x, rank_of(x) - 1, dim_mul_int(size, k), size);
}

static Value *import_split_gelu(Node *node) {
  Builder *b = node->b;
  Value *x = biased_input(node);
  Value *left = half_of(b, x, 0);
  return multiply(b, left, gelu(b, half_of(b, x, 1)));
}

static Value *import_bias_add(Node *node) {
  return add(node->b, biased_input(node), input(node, 2));
}

static Value *import_gated_add(Node *node) {
  return add(node->b, input(node, 0), multiply(node->b, input(node, 1), input(node, 2)));
}

// --- Norms

/// The simplified kind does not center, and has no shift.
static Value *import_skip_norm(Node *node) {
  Builder *b = node->b;
  bool centers = node->variant;
  Value *sum = add(b, input_of_rank_at_least(node, 0, 1), input(node, 1));
  sum = add_bias(b, sum, optional_input(node, 3 + centers));
  if (has_failed(node)) return sum;
  Normalized n =
      layer_norm(b, sum, rank_of(sum) - 1, centers, real_attribute(node, "epsilon", 1e-12F),
                 input(node, 2), centers ? optional_input(node, 3) : NULL);
  set_exact_output(node, 1, centers ? n.mean : like(b, n.inverse_deviation, 0));
  set_exact_output(node, 2, n.inverse_deviation);
  set_output(node, 3, sum);
  return n.y;
}

/// The kind that skips adds a residual and a bias first.
static Value *import_group_norm(Node *node) {
  enum { SCALE = 1, SHIFT, SKIP, BIAS };
  Builder *b = node->b;
  bool is_last = int_attribute(node, "channels_last", 1);
  Value *x = is_last ? channels_first(b, image_input(node, 0)) : image_input(node, 0);
  if (node->variant) {
    Value *skip = input_of_rank_at_least(node, SKIP, 2);
    x = add(b, x, align_at(b, is_last ? channels_first(b, skip) : skip, 0, rank_of(x)));
    if (has_input(node, BIAS))
      x = add(b, x, align_at(b, input_of_rank(node, BIAS, 1), 1, rank_of(x)));
    set_output(node, 1, is_last ? channels_last(b, x) : x);
  }
  const Dim *groups = number(b, required_int_attribute(node, "groups"));
  exact_share(b, size_of(x, 1), groups, "channels");
  Value *scale = with_shape(b, input(node, SCALE), SHAPE(size_of(x, 1)), "gamma");
  Value *shift = with_shape(b, input(node, SHIFT), SHAPE(size_of(x, 1)), "beta");
  if (has_failed(node) || groups->constant < 1) return x;
  x = group_norm(node, x, groups, align_at(b, scale, 1, rank_of(x)),
                 align_at(b, shift, 1, rank_of(x)));
  if (required_int_attribute(node, "activation")) x = swish(b, x, 1);
  return is_last ? channels_last(b, x) : x;
}

/// The RMS norm of each run of `size` elements.
static Value *runs_normalized(Node *node, Value *x, const Dim *size) {
  Builder *b = node->b;
  int last = rank_of(x) - 1;
  const Dim *count = exact_share(b, size_of(x, last), size, "features");
  Value *runs = reshape(b, x, with_new_axis(with_size(shape_of(x), last, size), last, count));
  if (has_failed(node)) return x;
  runs = layer_norm(b, runs, last + 1, false, real_attribute(node, "epsilon", 1e-5F),
                    input_of_rank(node, 1, 1), NULL)
             .y;
  return reshape(b, runs, shape_of(x));
}

static Value *import_gated_norm(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank_at_least(node, 0, 1);
  Value *gate = with_shape(b, input(node, 2), shape_of(x), "the gate");
  bool is_plain = choice_attribute(node, "activation", CHOICES("silu", "swish", "sigmoid")) == 2;
  x = runs_normalized(node, x, size_of(input_of_rank(node, 1, 1), 0));
  return multiply(b, x, is_plain ? sigmoid(b, gate) : swish(b, gate, 1));
}

// --- Products

/// The parameters come in a list, or one by one.
static Value *activated(Node *node, Value *x) {
  const char *name = text_attribute(node, "activation", "");
  Reals list = reals_attribute(node, "activation_params");
  if (!*name) return x;
  Activation a = activation_named(node, name);
  double gamma = real_attribute(node, "activation_gamma", a.beta);
  a.alpha = list.count > 0 ? list.items[0] : real_attribute(node, "activation_alpha", a.alpha);
  a.beta = list.count > 1 ? list.items[1] : real_attribute(node, "activation_beta", a.beta);
  if (!strcmp(name, "Selu")) a.beta = gamma;
  return activate(node->b, a, x);
}

/// What has its channels last, if not the standard's layout.
enum { IMAGES_LAST = 1, ALL_LAST };

static Value *import_fused_conv(Node *node) {
  Builder *b = node->b;
  Value *x = image_input(node, 0), *weights = image_input(node, 1);
  if (node->variant >= IMAGES_LAST) x = channels_first(b, x);
  if (node->variant == ALL_LAST) weights = channels_first(b, weights);
  Value *y = add_bias(b, convolve(node, x, weights), optional_input(node, 2));
  if (!node->variant) y = channels_first(b, y);
  return activated(node, has_input(node, 3) ? add(b, y, input(node, 3)) : y);
}

static Value *import_gemm_gelu(Node *node) {
  Value *x = input_of_rank_at_least(node, 0, 1);
  x = matrix_product(node->b, x, input_of_rank(node, 1, 2));
  return tanh_gelu(node->b, add_bias(node->b, x, optional_input(node, 2)));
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
    FUSED("BiasAdd", 3, 3, import_bias_add),
    FUSED("BiasGelu", 2, 2, import_gelu),
    FUSED("BiasSplitGelu", 2, 2, import_split_gelu),
    FUSED("FastGelu", 1, 2, import_fast_gelu),
    FUSED("FusedConv", 2, 4, import_fused_conv),
    FUSED("FusedGemm", 2, 3, import_fused_gemm),
    FUSED("FusedMatMul", 2, 2, import_fused_matmul),
    FUSED("GatedAdd", 3, 4, import_gated_add),
    FUSED("GatedRMSNorm", 3, 3, import_gated_norm),
    FUSED("Gelu", 1, 1, import_gelu),
    FUSED("GemmFastGelu", 2, 3, import_gemm_gelu),
    FUSED("GroupNorm", 3, 3, import_group_norm),
    FUSED("NhwcConv", 2, 3, import_fused_conv, .variant = ALL_LAST),
    FUSED("NhwcFusedConv", 2, 4, import_fused_conv, .variant = IMAGES_LAST),
    FUSED("QuickGelu", 1, 1, import_quick_gelu),
    FUSED("ScaledSiLU", 1, 2, import_scaled_silu),
    FUSED("SkipGroupNorm", 4, 5, import_group_norm, .variant = true),
    FUSED("SkipLayerNormalization", 3, 5, import_skip_norm, .variant = true),
    FUSED("SkipSimplifiedLayerNormalization", 3, 4, import_skip_norm),
    FUSED("TransposeMatMul", 2, 2, import_fused_matmul),
    {0},
};
