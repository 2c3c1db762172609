// The layers that stand in for attention with a state of fixed size. ONNX Runtime had them first,
// and its forms differ in a few options.
#include "frontends/onnx/ops/activation.h"
#include "frontends/onnx/ops/attention.h"
#include "frontends/onnx/ops/window.h"

// --- LinearAttention

enum { QUERY, KEY, VALUE, PAST, DECAY, BETA };

static Value *tokens_input(Node *node, int k) {
  Value *x = input_of_rank(node, k, 3);
  Shape shape = with_size(shape_of(input_of_rank(node, QUERY, 3)), 2, size_of(x, 2));
  return widen(node->b, with_shape(node->b, x, shape, "an input beside the query"));
}

/// One token of [batch, heads, sequence, size], as a row for each head.
static Value *token(Builder *b, Value *x, const Dim *t) { return slice(b, x, 2, t, number(b, 1)); }

/// Gives the last state, what each token reads from its own, and perhaps every state. The decay and
/// the beta may be NULL.
static Values recur(Builder *b, Heads h, Value *decay, Value *beta, Value *state, bool keeps_all) {
  Shape shape = shape_of(state);
  Value *go = constant_bool(b, true);
  While loop = begin_while(b, size_of(h.queries, 2), go, VALUES(state), (Ints){0});
  const Dim *t = loop.iteration;
  Value *key = token(b, h.keys, t), *value = token(b, h.values, t);
  state = loop.carried.items[0];
  if (decay) state = multiply(b, state, move_axis(b, token(b, decay, t), 2, 3));
  if (beta)
    value = multiply(b, token(b, beta, t), subtract(b, value, matrix_product(b, key, state)));
  state =
      with_shape(b, add(b, state, multiply(b, move_axis(b, key, 2, 3), value)), shape, "the state");
  Value *read = pick(b, mix_values(b, token(b, h.queries, t), state), 2, number(b, 0));
  return end_while(b, &loop, go, VALUES(state), keeps_all ? VALUES(read, state) : VALUES(read));
}

typedef struct Rule {
  bool decays, corrects;
} Rule;

static Rule rule_attribute(Node *node) {
  int k = choice_attribute(node, "update_rule", CHOICES("gated_delta", "gated", "delta", "linear"));
  return (Rule){k < 2, k % 2 == 0};
}

/// There is a state for each head of the values, which several may share a head of keys.
static const Dim *state_heads(Node *node, const Dim *key_heads) {
  int64_t stated = int_attribute(node, "v_num_heads", 0);
  return stated ? number(node->b, stated) : key_heads;
}

static Value *import_linear_attention(Node *node) {
  Builder *b = node->b;
  Rule rule = rule_attribute(node);
  require_default(node, "state_window", 0);
  const Dim *key_heads = heads_attribute(node, "kv_num_heads"),
            *heads = state_heads(node, key_heads);
  Value *queries = split_heads(b, tokens_input(node, QUERY), heads_attribute(node, "q_num_heads"));
  Value *keys = tokens_input(node, KEY);
  // In ONNX Runtime, the keys may have fewer heads than `kv_num_heads` says.
  if (node->variant) key_heads = exact_share(b, size_of(keys, 2), size_of(queries, 3), "features");
  keys = repeat_heads(b, split_heads(b, keys, key_heads), heads);
  queries = repeat_heads(b, queries, dim_max(size_of(queries, 1), heads));
  Value *values = split_heads(b, tokens_input(node, VALUE), heads);
  Value *decay =
      rule.decays ? unary(b, OP_EXP, split_heads(b, tokens_input(node, DECAY), heads)) : NULL;
  Value *beta =
      rule.corrects ? unsqueeze(b, move_axis(b, tokens_input(node, BETA), 2, 1), 3) : NULL;
  Shape shape = SHAPE(size_of(queries, 0), heads, size_of(queries, 3), size_of(values, 3));
  Element element = element_of(input(node, QUERY));
  Value *past = has_input(node, PAST) ? with_shape(b, input(node, PAST), shape, "the state")
                                      : filled(b, element, shape, 0);
  if (has_failed(node)) return past;

  Values results = recur(b, (Heads){queries, keys, values}, decay, beta,
                         cast(b, past, element_of(queries)), wants_output(node, 2));
  if (has_failed(node)) return past;
  set_output(node, 1, cast(b, results.items[0], element_of(past)));
  if (wants_output(node, 2))
    set_output(node, 2, cast(b, move_axis(b, results.items[2], 0, 1), element_of(past)));
  Value *y = join_heads(b, move_axis(b, results.items[1], 0, 2));
  return cast(b, scaled_for_head(node, y, size_of(queries, 3)), element);
}

/// The decay and the beta of LinearAttention, from their projections.
static Value *import_gates(Node *node) {
  Builder *b = node->b;
  if (has_input(node, 3) || wants_output(node, 1)) set_output(node, 1, sigmoid(b, input(node, 3)));
  return multiply(b, softplus(b, add(b, input(node, 0), input(node, 1))), input(node, 2));
}

// --- GatedDeltaNet: the same recurrence with its gates, on tokens that come before their heads

enum { LOG_DECAY = 4, RATE, FIRST_STATE, A_LOG, DT_BIAS };

/// Input k as [batch, sequence, features], where `front` has the first two sizes.
static Value *by_token(Node *node, int k, Shape front, int token_axes) {
  Builder *b = node->b;
  Value *x = widen(b, input_of_rank_at_least(node, k, token_axes + 1));
  return reshape(b, x, shape_join(front, SHAPE(size_between(x, token_axes, rank_of(x)))));
}

static Value *unit_length(Builder *b, Value *x) {
  Value *squares = reduce(b, OP_ADD, square(b, x), INTS(3));
  return multiply(b, x, reciprocal(b, unary(b, OP_SQRT, binary_real(b, OP_ADD, squares, 1e-12F))));
}

static Value *log_decay(Node *node, Value *x) {
  enum { NONE, SOFTPLUS, QWEN, SIGMOID };
  Builder *b = node->b;
  int kind = choice_attribute(node, "gate_activation",
                              CHOICES("none", "softplus", "qwen", "sigmoid", "kda"));
  double bound = real_attribute(node, "gate_lower_bound", -5);
  if (kind == NONE) return x;
  Value *rate = unary(b, OP_EXP, align_at(b, widen(b, input_of_rank(node, A_LOG, 1)), 1, 4));
  Value *bias = align_at(b, flatten(b, widen(b, input(node, DT_BIAS))), 2, 3);
  x = add(b, x, split_heads(b, bias, size_of(x, 1)));
  return kind >= SIGMOID ? scaled(b, sigmoid(b, multiply(b, rate, x)), bound)
                         : unary(b, OP_NEG, multiply(b, rate, softplus(b, x)));
}

/// Q, K and V, each with a head for each of the state's.
static Heads delta_heads(Node *node, Shape front, int token_axes, Shape state) {
  Builder *b = node->b;
  const Dim *width = dim_mul(state.at[1], state.at[3]);
  Value *x = by_token(node, QUERY, front, token_axes);
  const Dim *half = dim_floordiv_int(dim_sub(size_of(x, 2), width), 2);
  Values parts = has_input(node, KEY) ? VALUES(x, by_token(node, KEY, front, token_axes),
                                               by_token(node, VALUE, front, token_axes))
                                      : cut_in_three(b, x, SHAPE(half, half, width));
  for (int k = 0; k < 2; k++) {
    x = parts.items[k];
    x = split_heads(b, x, exact_share(b, size_of(x, 2), state.at[2], "features"));
    if (int_attribute(node, "qk_l2_norm", 0)) x = unit_length(b, x);
    parts.items[k] = repeat_heads(b, x, state.at[1]);
  }
  return (Heads){parts.items[0], parts.items[1], split_heads(b, parts.items[2], state.at[1])};
}

static Value *import_delta_net(Node *node) {
  Builder *b = node->b;
  Rule rule = rule_attribute(node);
  require_default(node, "state_update_capacity", 0);
  Value *query = input_of_rank_at_least(node, QUERY, 2), *state;
  int token_axes = rank_of(query) - 1 - has_input(node, KEY);
  if (token_axes != 1 && token_axes != 2) return reject(node, "its query has the wrong rank");
  if (has_input(node, FIRST_STATE) || token_axes == 1) {
    state = move_axis(b, input_of_rank(node, FIRST_STATE, 4), 2, 3);
  } else {
    Value *value = input_of_rank(node, VALUE, 4);
    state = filled(
        b, F32, SHAPE(size_of(value, 0), size_of(value, 2), size_of(query, -1), size_of(value, 3)),
        0);
  }
  Shape shape = shape_of(state), tokens = shape_slice(shape_of(query), 0, token_axes),
        front = tokens;
  if (token_axes == 1)
    front = SHAPE(shape.at[0], exact_share(b, tokens.at[0], shape.at[0], "tokens"));
  Heads h = delta_heads(node, front, token_axes, shape);
  Value *decay = NULL, *beta = NULL;
  if (rule.decays) {
    decay = split_heads(b, by_token(node, LOG_DECAY, front, token_axes), shape.at[1]);
    decay = unary(b, OP_EXP, log_decay(node, decay));
  }
  if (rule.corrects) beta = split_heads(b, by_token(node, RATE, front, token_axes), shape.at[1]);
  if (choice_attribute(node, "beta_activation", CHOICES("none", "sigmoid")) && beta)
    beta = sigmoid(b, beta);
  if (has_failed(node)) return state;

  Values results = recur(b, h, decay, beta, state, false);
  if (has_failed(node)) return state;
  set_output(node, 1, move_axis(b, results.items[0], 2, 3));
  Value *y = scaled_for_head(node, move_axis(b, results.items[1], 0, 1), shape.at[2]);
  y = reshape(b, y, shape_join(tokens, SHAPE(shape.at[1], shape.at[3])));
  return cast(b, y, element_of(query));
}

// --- CausalConvWithState

/// To [batch, channels, sequence], from a tensor whose channels may be last, on several axes.
static Value *as_channels(Node *node, int k, bool is_last) {
  if (!is_last) return input_of_rank(node, k, 3);
  Value *x = input_of_rank_at_least(node, k, 3);
  x = reshape(node->b, x, SHAPE(size_of(x, 0), size_of(x, 1), size_between(x, 2, rank_of(x))));
  return channels_first(node->b, x);
}

static Value *as_input(Node *node, Value *y, bool is_last) {
  if (!is_last || has_failed(node)) return y;
  return reshape(node->b, channels_last(node->b, y),
                 with_size(shape_of(input(node, 0)), 1, size_of(y, 2)));
}

static Value *import_causal_conv(Node *node) {
  Builder *b = node->b;
  require_default(node, "ndim", 1);
  require_default(node, "state_window", 0);
  bool is_last = int_attribute(node, "channels_last", 0);
  int64_t dilation = int_attribute(node, "dilation", 1);
  if (dilation < 1 || dilation > INT32_MAX) return reject(node, "its dilation must be positive");
  Value *x = as_channels(node, 0, is_last), *weights = input_of_rank(node, 1, 3);
  const Dim *taps = size_of(weights, 2);
  const Dim *kept = checked_size(b, dim_mul_int(dim_add_int(taps, -1), dilation));
  weights = with_shape(b, weights, SHAPE(size_of(x, 1), number(b, 1), taps), "the weight tensor");
  Shape shape = with_size(shape_of(x), 2, kept);
  Value *past = has_input(node, 3)
                    ? with_shape(b, as_channels(node, 3, is_last), shape, "the state")
                    : filled(b, element_of(x), shape, 0);
  Value *whole = concat(b, VALUES(past, x), 2);
  set_output(node, 1, as_input(node, slice(b, whole, 2, size_of(x, 2), kept), is_last));
  const Dim *tap = dim_add(dim_axis(b->ctx, 2), dim_mul_int(dim_axis(b->ctx, 3), dilation));
  Value *windows = view(b, whole, with_new_axis(shape_of(x), 3, taps),
                        with_size(identity_index(b->ctx, 3), 2, tap));
  Value *y = reshape(b, reduce(b, OP_ADD, multiply(b, windows, weights), INTS(3)), shape_of(x));
  y = channels_first(b, add_bias(b, channels_last(b, y), optional_input(node, 2)));
  if (choice_attribute(node, "activation", CHOICES("none", "silu", "swish"))) y = swish(b, y, 1);
  return as_input(node, y, is_last);
}

const Operator state_operators[] = {
    OPERATOR("CausalConvWithState", 2, 4, import_causal_conv, .widens = true),
    OPERATOR("LinearAttention", 3, 6, import_linear_attention),
    OPERATOR("CausalConvWithState", 2, 4, import_causal_conv, .domain = MICROSOFT, .widens = true),
    OPERATOR("LinearAttention", 3, 6, import_linear_attention, .domain = MICROSOFT,
             .variant = true),
    OPERATOR("GatedDeltaNet", 1, 11, import_delta_net, .domain = MICROSOFT),
    OPERATOR("LinearAttentionGate", 3, 4, import_gates, .domain = MICROSOFT, .widens = true),
    {0},
};
