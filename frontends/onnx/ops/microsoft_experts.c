// ONNX Runtime's mixtures of experts.
//
// Each expert is a pair of ordinary products, of the tokens that chose it, under an `if`. So its
// weights are packed and stay narrow like any others, and are read only when it is chosen.
#include <math.h>

#include "frontends/onnx/ops/activation.h"
#include "frontends/onnx/ops/microsoft_blocks.h"
#include "frontends/onnx/ops/quantization.h"
#include "frontends/onnx/ops/selection.h"

enum { TOKENS, ROUTER, ROUTER_WEIGHTS = 14 };
enum { UP, DOWN, LINEAR, LAYER_COUNT }; // which the schema calls fc1, fc2 and fc3
enum { MOST_EXPERTS = 1024 };

// --- Routing

typedef struct Routes {
  Value *shares;  // [tokens, experts]: what an expert's result counts for
  Value *counts;  // [experts]: how many tokens chose it
  Value *members; // [experts, tokens]: those tokens, first in the row
  Value *places;  // [experts, tokens]: a token's place among them, or -1
} Routes;

/// The kernel of QMoE normalises what it takes from the router, whatever the attribute says.
static Value *shares_of(Node *node, Value *router, Value *is_chosen) {
  Builder *b = node->b;
  bool normalizes = int_attribute(node, "normalize_routing_weights", 0);
  bool is_given = has_input(node, ROUTER_WEIGHTS);
  Value *shares = is_given ? widen(b, input(node, ROUTER_WEIGHTS)) : softmax(b, router, 1);
  shares = with_shape(b, shares, shape_of(router), "router_weights");
  if (!normalizes && (is_given || !node->variant)) return shares;
  Value *total = reduce(b, OP_ADD, where(b, is_chosen, shares, like(b, shares, 0)), INTS(1));
  return divide(b, shares, where(b, binary_real(b, OP_EQ, total, 0), like(b, total, 1), total));
}

static Routes route(Node *node, Value *router) {
  Builder *b = node->b;
  const Dim *tokens = size_of(router, 0), *experts = size_of(router, 1);
  Value *best = sorted_positions(b, router, number(b, int_attribute(node, "k", 1)), true);
  Value *is_chosen = equal(b, unsqueeze(b, best, 1), unsqueeze(b, iota(b, experts), 1));
  is_chosen = reshape(b, reduce(b, OP_OR, is_chosen, INTS(2)), shape_of(router));
  Value *shares = shares_of(node, router, is_chosen);
  if (has_failed(node)) return (Routes){0};

  const Type *table = tensor_type(b->ctx, I64, SHAPE(experts, tokens));
  Procedure p = begin_procedure(b, TYPES(tensor_type(b->ctx, I64, SHAPE(experts)), table, table));
  For expert = begin_count(b, LOOP_SERIAL, experts);
  For token = begin_for(b, LOOP_SERIAL, number(b, 0), tokens, VALUES(scalar(b, I64, 0)));
  Value *count = token.carried.items[0], *joins = extract(b, is_chosen, SHAPE(token.i, expert.i));
  store(b, dim_value(b, token.i, I64), p.buffers.items[1], SHAPE(expert.i, bind(b, count)));
  store(b, choose(b, joins, count, like(b, count, -1)), p.buffers.items[2],
        SHAPE(expert.i, token.i));
  count = end_for(b, token, VALUES(add(b, count, cast(b, joins, I64)))).items[0];
  store(b, count, p.buffers.items[0], SHAPE(expert.i));
  end_for(b, expert, NO_VALUES);
  Values tables = end_procedure(b, &p, NO_DIMS, NO_DIMS);
  return (Routes){shares, tables.items[0], tables.items[1], tables.items[2]};
}

// --- One expert

typedef struct Expert {
  Node *node;
  const Dim *number, *count;
} Expert;

/// A layer's inputs are its weights, their scales if they are quantised, and its bias.
static int weights_input(const Node *node, int layer) { return 2 + layer * (2 + node->variant); }

static Value *own_part(Expert e, int k) {
  Builder *b = e.node->b;
  Value *all = input_of_rank_at_least(e.node, k, 2);
  require_equal(b, size_of(all, 0), e.count, "an input is for {} experts, but the router has {}");
  return b->ctx->failed ? all : pick(b, all, 0, e.number);
}

/// Old files state other shapes for the same elements, so only their number counts.
static Value *with_columns(Builder *b, Value *x, const Dim *columns) {
  const Dim *rows = exact_share(b, size_between(x, 0, rank_of(x)), columns, "weights");
  return reshape(b, x, SHAPE(rows, columns));
}

/// Scales and zero points are for each row, or for each of its blocks.
static Value *dequantized_weights(Expert e, int layer, const Dim *depth) {
  enum { ZEROS = 11 };
  static const char *const widths[LAYER_COUNT] = {
      "fc1_expert_weight_bits", "fc2_expert_weight_bits", "fc3_expert_weight_bits"};
  Node *node = e.node;
  Builder *b = node->b;
  int k = weights_input(node, layer);
  int bits = bits_attribute(node, widths[layer], bits_attribute(node, "expert_weight_bits", 4));
  Value *codes = with_columns(b, own_part(e, k), dim_ceildiv_int(depth, 8 / bits));
  codes = unpacked(b, codes, bits, depth, false);
  Value *scales = own_part(e, k + 1), *zeros = filled(b, U8, NO_SHAPE, 1 << (bits - 1));
  if (has_failed(node)) return codes;
  if (has_input(node, ZEROS + layer))
    zeros = unpacked(b, own_part(e, ZEROS + layer), bits, size_of(scales, -1), false);
  int64_t block = int_attribute(node, "block_size", 0);
  if (rank_of(scales) == 1)
    return dequantize(b, codes, unsqueeze(b, scales, 1), align_at(b, zeros, 0, 2));

  const Dim *implied = dim_ceildiv(depth, dim_max_int(size_of(scales, 1), 1));
  if (block <= 0 && dim_is_constant(implied)) block = implied->constant;
  if (block <= 0 || block > INT32_MAX) return reject(node, "its scales need a positive block_size");
  if (rank_of(zeros)) zeros = with_shape(b, zeros, shape_of(scales), "a tensor of zero points");
  if (rank_of(zeros)) zeros = spread_blocks(b, zeros, 1, depth, block);
  return dequantize(b, codes, spread_blocks(b, scales, 1, depth, block), zeros);
}

static Value *layer_of(Expert e, int layer, Value *x) {
  Node *node = e.node;
  Builder *b = node->b;
  if (has_failed(node)) return x;
  int k = weights_input(node, layer), bias = k + 1 + node->variant;
  Value *weights = node->variant ? dequantized_weights(e, layer, size_of(x, 1))
                                 : widen(b, with_columns(b, own_part(e, k), size_of(x, 1)));
  if (has_failed(node)) return x;
  Value *y = matmul(b, x, transpose(b, weights, INTS(1, 0)));
  allow_rounding(node, y);
  if (!has_input(node, bias)) return y;
  return add(b, y, broadcast_to(b, widen(b, own_part(e, bias)), shape_of(y)));
}

/// The gate, or the linear half, of a layer that computes both.
static Value *half(Builder *b, Value *x, int which, bool is_interleaved) {
  const Dim *size = exact_share(b, size_of(x, 1), number(b, 2), "features");
  if (!is_interleaved) return slice(b, x, 1, dim_mul_int(size, which), size);
  const Dim *at = dim_add_int(dim_mul_int(dim_axis(b->ctx, 1), 2), which);
  return view(b, x, SHAPE(size_of(x, 0), size), SHAPE(dim_axis(b->ctx, 0), at));
}

static Value *hidden_units(Expert e, Value *x) {
  enum { RELU, GELU, SILU, IDENTITY, SQUARED_RELU, SWIGLU, GEGLU };
  enum { SEPARATE, INTERLEAVED, CONCATENATED };
  Node *node = e.node;
  Builder *b = node->b;
  int kind =
      choice_attribute(node, "activation_type",
                       CHOICES("relu", "gelu", "silu", "identity", "relu2", "swiglu", "geglu"));
  int64_t fusion = int_attribute(node, "swiglu_fusion", SEPARATE);
  double alpha = real_attribute(node, "activation_alpha", 1);
  double beta = real_attribute(node, "activation_beta", 0);
  double limit = real_attribute(node, "swiglu_limit", INFINITY);
  Value *y = layer_of(e, UP, x), *linear = NULL;
  if (kind >= SWIGLU && (fusion == INTERLEAVED || fusion == CONCATENATED)) {
    linear = half(b, y, 1, fusion == INTERLEAVED);
    y = half(b, y, 0, fusion == INTERLEAVED);
  } else if (has_input(node, weights_input(node, LINEAR))) {
    linear = layer_of(e, LINEAR, x);
  } else if (kind >= SWIGLU) {
    return reject(node, "its gate needs fc3, or a swiglu_fusion of 1 or 2");
  }
  if (kind == RELU || kind == SQUARED_RELU) y = relu(b, y);
  if (kind == SQUARED_RELU) y = square(b, y);
  if (kind == GELU || kind == GEGLU) y = tanh_gelu(b, y);
  if (kind == SILU) y = swish(b, y, 1);
  if (kind == SWIGLU) {
    y = swish(b, binary_real(b, OP_MIN, y, limit), alpha);
    linear = binary_real(b, OP_ADD, clamp(b, linear, -limit, limit), beta);
  }
  return linear ? multiply(b, y, linear) : y;
}

/// `sum`, with the expert's results added to the rows of its `count` tokens.
static Value *with_expert(Expert e, const Routes *r, const Dim *count, Value *x, Value *sum) {
  Builder *b = e.node->b;
  Value *members = slice(b, pick(b, r->members, 0, e.number), 0, number(b, 0), count);
  Value *y = layer_of(e, DOWN, hidden_units(e, take(b, x, 0, members)));
  y = with_shape(b, y, with_size(shape_of(x), 0, count), "an expert's result");
  if (b->ctx->failed) return sum;
  Generate g = begin_generate(b, element_of(sum), shape_of(sum));
  const Dim *token = g.index.at[0], *place = bind(b, extract(b, r->places, SHAPE(e.number, token)));
  Value *before = extract(b, sum, g.index);
  Op *is_member = begin_if(b, holds_within(b, place, count));
  Value *share = extract(b, r->shares, SHAPE(token, e.number));
  Value *part = multiply(b, share, extract(b, y, SHAPE(place, g.index.at[1])));
  begin_else(b, is_member, VALUES(add(b, before, part)));
  return end_generate(b, g, end_if(b, is_member, VALUES(before)).items[0]);
}

// --- The operators

static void check_options(Node *node, const Dim *experts) {
  require_default(node, "use_sparse_mixer", 0);
  require_default(node, "swiglu_limit_after_activation", 0);
  choice_attribute(node, "quant_type", CHOICES("int"));
  if (int_attribute(node, "weights_prepacked", 0) > 0)
    unsupported(node,
                "its weights are packed for other hardware: export it with weights_prepacked=0");
  int64_t chosen = int_attribute(node, "k", 1);
  if (!dim_is_constant(experts) || experts->constant > MOST_EXPERTS)
    unsupported(node, "the number of its experts must be fixed, and at most %d", MOST_EXPERTS);
  else if (chosen < 1 || chosen > experts->constant)
    reject(node, "its k must lie between 1 and the number of experts");
}

static Value *import_experts(Node *node) {
  Builder *b = node->b;
  Value *given = input_of_rank_at_least(node, TOKENS, 2);
  const Dim *tokens = size_between(given, 0, rank_of(given) - 1);
  const Dim *experts = size_of(input_of_rank_at_least(node, weights_input(node, UP), 2), 0);
  Value *x = reshape(b, widen(b, given), SHAPE(tokens, size_of(given, -1)));
  Value *router =
      with_shape(b, widen(b, input(node, ROUTER)), SHAPE(tokens, experts), "router_probs");
  check_options(node, experts);
  if (has_failed(node)) return x;

  Routes routes = route(node, router);
  Value *sum = like(b, x, 0);
  for (int64_t k = 0; k < experts->constant && !has_failed(node); k++) {
    Expert e = {node, number(b, k), experts};
    const Dim *count = bind(b, extract(b, routes.counts, SHAPE(e.number)));
    count = name_dim(b, "members", dim_min(dim_max_int(count, 0), tokens), number(b, 0), tokens);
    Op *is_chosen = begin_if(b, holds_le(b, number(b, 1), count));
    begin_else(b, is_chosen, VALUES(with_expert(e, &routes, count, x, sum)));
    sum = end_if(b, is_chosen, VALUES(sum)).items[0];
  }
  return cast(b, reshape(b, sum, shape_of(given)), element_of(given));
}

const Operator microsoft_experts_operators[] = {
    OPERATOR("MoE", 3, 8, import_experts, .domain = MICROSOFT),
    OPERATOR("QMoE", 3, 21, import_experts, .domain = MICROSOFT, .variant = true),
    {0},
};
