// Attention and its relatives, spelled out. Fusion finds them again, as it does any exporter's.
#include "frontends/onnx/ops/attention.h"

#include <float.h>
#include <math.h>

const Dim *heads_attribute(Node *node, const char *name) {
  return number(node->b, required_int_attribute(node, name));
}

Value *split_heads(Builder *b, Value *x, const Dim *heads) {
  const Dim *size = exact_share(b, size_of(x, -1), heads, "features");
  return move_axis(
      b, reshape(b, x, SHAPE(size_of(x, 0), size_of(x, 1), dim_max_int(heads, 1), size)), 2, 1);
}

Value *join_heads(Builder *b, Value *x) {
  x = move_axis(b, x, 1, 2);
  return reshape(b, x, SHAPE(size_of(x, 0), size_of(x, 1), size_between(x, 2, 4)));
}

Value *repeat_heads(Builder *b, Value *x, const Dim *heads) {
  if (heads == size_of(x, 1)) return x;
  const Dim *head =
      dim_floordiv(dim_axis(b->ctx, 1), exact_share(b, heads, size_of(x, 1), "query heads"));
  return view(b, x, with_size(shape_of(x), 1, heads),
              with_size(identity_index(b->ctx, 4), 1, head));
}

Values cut_in_three(Builder *b, Value *x, Shape sizes) {
  Values parts = {0};
  const Dim *start = number(b, 0);
  for (int k = 0; k < 3; k++) {
    PUSH(b->ctx->arena, parts, slice(b, x, rank_of(x) - 1, start, checked_size(b, sizes.at[k])));
    start = dim_add(start, sizes.at[k]);
  }
  require_equal(b, size_of(x, -1), start, "Q, K and V have {} features together, but must have {}");
  return parts;
}

Value *after_past(Node *node, int k, Value *x) {
  return has_input(node, k) ? concat(node->b, VALUES(input_of_rank(node, k, 4), x), 2) : x;
}

Value *scaled_for_head(Node *node, Value *x, const Dim *size) {
  Builder *b = node->b;
  double scale = real_attribute(node, "scale", 0);
  if (scale != 0) return scaled(b, x, scale);
  return multiply(b, x, reciprocal(b, unary(b, OP_SQRT, scalar_of_dim(b, size, element_of(x)))));
}

Value *attention_scores(Node *node, Value *queries, Value *keys) {
  Builder *b = node->b;
  keys = move_axis(b, repeat_heads(b, keys, size_of(queries, 1)), 2, 3);
  return scaled_for_head(node, matrix_product(b, queries, keys), size_of(queries, 3));
}

Value *capped(Node *node, Value *scores) {
  Builder *b = node->b;
  double cap = real_attribute(node, "softcap", 0);
  return cap > 0 ? scaled(b, unary(b, OP_TANH, binary_real(b, OP_DIV, scores, cap)), cap) : scores;
}

Value *causal_mask(Builder *b, const Value *scores, const Dim *past) {
  Generate g = begin_generate(b, BOOL, SHAPE(size_of(scores, -2), size_of(scores, -1)));
  return end_generate(b, g, holds_le(b, g.index.at[1], dim_add(g.index.at[0], past)));
}

Value *masked(Builder *b, Value *scores, Value *seen) {
  return where(b, broadcast_to(b, seen, shape_of(scores)), scores, like(b, scores, -INFINITY));
}

Value *key_positions(Builder *b, const Dim *first, const Dim *count) {
  return progression(b, I32, first, number(b, 1), count);
}

/// A bound for each row of every head. One that heads shared would be compared with the keys once,
/// into a mask whose memory grows with the square of the sequence.
static Value *row_bounds(Builder *b, const Value *scores, Value *bound) {
  Shape rows = with_size(shape_of(scores), rank_of(scores) - 1, number(b, 1));
  bound = broadcast_to(b, bound, rows);
  if (b->ctx->failed) return bound;
  Generate g = begin_generate(b, I32, rows);
  return end_generate(b, g, extract(b, bound, g.index));
}

Value *masked_outside(Builder *b, Value *scores, Value *first, Value *end) {
  Value *keys = key_positions(b, number(b, 0), size_of(scores, -1));
  if (first) scores = masked(b, scores, apply(b, OP_LE, row_bounds(b, scores, first), keys));
  return end ? masked(b, scores, less(b, keys, row_bounds(b, scores, end))) : scores;
}

Value *guarded_softmax(Builder *b, Value *scores, Value *sink) {
  Ints axes = INTS(rank_of(scores) - 1);
  // The maximum may ignore a NaN, which reaches every result through the sum.
  Value *top = reduce(b, OP_MAX, scores, axes);
  if (defined_by(top, OP_REDUCE)) set_flag(top->op, "ignores_nan");
  if (sink) top = maximum(b, top, sink);
  top = binary_real(b, OP_MAX, top, element_of(top) == F64 ? -DBL_MAX : -FLT_MAX);
  Value *weights = unary(b, OP_EXP, subtract(b, scores, top));
  if (defined_by(weights, OP_EXP)) set_flag(weights->op, "nonpositive");
  Value *total = reduce(b, OP_ADD, weights, axes);
  if (sink) total = add(b, total, unary(b, OP_EXP, subtract(b, sink, top)));
  return multiply(b, weights, reciprocal(b, binary_real(b, OP_MAX, total, FLT_MIN)));
}

Value *mix_values(Builder *b, Value *weights, Value *values) {
  return matrix_product(b, weights,
                        repeat_heads(b, cast(b, values, element_of(weights)), size_of(weights, 1)));
}

// --- Attention

enum { MASK = 3, PAST_KEYS, PAST_VALUES, LENGTHS };

static Value *heads_input(Node *node, int k, const char *name) {
  if (rank_of(input(node, k)) == 3)
    return split_heads(node->b, input(node, k), heads_attribute(node, name));
  Value *x = input_of_rank(node, k, 4);
  int64_t stated = int_attribute(node, name, 0);
  if (stated)
    require_equal(node->b, size_of(x, 1), number(node->b, stated),
                  "an input has {} heads, but its attribute says {}");
  return x;
}

/// A mask that is too short hides the keys after it, but before opset 24 one entry serves them all.
static Value *with_mask(Node *node, Value *scores, Value *mask) {
  Builder *b = node->b;
  bool is_flags = element_of(mask) == BOOL;
  if (!is_flags) mask = cast(b, mask, element_of(scores));
  if (rank_of(mask) && node->opset >= 24) {
    require(b, holds_le(b, size_of(mask, -1), size_of(scores, 3)),
            "the mask is for {} keys, but there are {}",
            DIMS(size_of(mask, -1), size_of(scores, 3)));
    mask = view_filled(b, mask, with_size(shape_of(mask), rank_of(mask) - 1, size_of(scores, 3)),
                       identity_index(b->ctx, rank_of(mask)),
                       is_flags ? (Scalar){0} : (Scalar){.real = -INFINITY});
  }
  if (is_flags) return masked(b, scores, mask);
  mask = broadcast_to(b, mask, shape_of(scores));
  return masked(b, add(b, scores, mask), binary_real(b, OP_NE, mask, -INFINITY));
}

/// How many keys a query sees on one side of its own position, or -1 for all.
static int64_t reach_attribute(Node *node, const char *name) {
  int64_t reach = int_attribute(node, name, -1);
  if (reach < -1) reject(node, "its %s must be -1 or more", name);
  return reach < INT32_MAX / 2 ? reach : -1;
}

/// Hides the keys that are too far from a query, and those past the end of a padded cache. The
/// queries follow the past, or are the last tokens of such a cache.
static Value *with_window(Node *node, Value *scores) {
  Builder *b = node->b;
  int64_t left = reach_attribute(node, "left_window_size");
  int64_t right = reach_attribute(node, "right_window_size");
  if (int_attribute(node, "is_causal", 0)) right = 0;
  const Dim *count = size_of(scores, 2);
  const Dim *past = has_input(node, PAST_KEYS) ? size_of(input(node, PAST_KEYS), 2) : number(b, 0);
  Value *places = unsqueeze(b, key_positions(b, past, count), 1), *end = NULL;
  if (has_input(node, LENGTHS)) {
    end = with_shape(b, index_input(node, LENGTHS), SHAPE(size_of(scores, 0)), "nonpad_kv_seqlen");
    end = align_at(b, cast(b, end, I32), 0, 4);
    places = add(b, places, subtract(b, end, dim_value(b, count, I32)));
    if (right >= 0) end = minimum(b, end, binary_int(b, OP_ADD, places, right + 1));
  } else if (right >= 0) {
    scores = masked(b, scores, causal_mask(b, scores, dim_add_int(past, right)));
  }
  return masked_outside(b, scores, left < 0 ? NULL : binary_int(b, OP_SUB, places, left), end);
}

static Value *import_attention(Node *node) {
  Builder *b = node->b;
  if (has_input(node, PAST_KEYS) != has_input(node, PAST_VALUES))
    return reject(node, "past_key and past_value must be given together");
  if (has_input(node, PAST_KEYS) && has_input(node, LENGTHS))
    return reject(node, "nonpad_kv_seqlen cannot be given together with a past");
  Value *queries = heads_input(node, 0, "q_num_heads");
  Value *keys = after_past(node, PAST_KEYS, heads_input(node, 1, "kv_num_heads"));
  Value *values = after_past(node, PAST_VALUES, heads_input(node, 2, "kv_num_heads"));
  set_output(node, 1, keys);
  set_output(node, 2, values);
  int64_t shown = int_attribute(node, "qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) reject(node, "its qk_matmul_output_mode must be from 0 to 3");
  if (has_failed(node)) return keys;

  Value *products = attention_scores(node, queries, keys);
  if (real_attribute(node, "scale", 1) == 0) products = like(b, products, 0);
  Value *unmasked = capped(node, products), *scores = unmasked;
  if (has_input(node, MASK)) scores = with_mask(node, scores, input(node, MASK));
  if (has_failed(node)) return keys;
  scores = with_window(node, scores);
  Element precision = element_attribute(node, "softmax_precision", element_of(scores));
  if (!is_float(precision)) reject(node, "its softmax_precision must be a type of floats");
  if (has_failed(node)) return keys;
  Value *weights = widen(b, cast(b, scores, precision));
  weights = scores == unmasked ? softmax(b, weights, 3) : guarded_softmax(b, weights, NULL);
  weights = cast(b, cast(b, weights, precision), element_of(scores));
  Value *stages[] = {products, unmasked, scores, weights};
  set_output(node, 3, stages[shown]);
  Value *y = mix_values(b, weights, values);
  return rank_of(input(node, 0)) == 3 ? join_heads(b, y) : y;
}

static Value *modified(Node *node, const char *graph, Value *x) {
  if (!has_attribute(node, graph)) return x;
  Element wanted = element_attribute(node, "softmax_precision", element_of(x));
  Datum given = {.tensor = cast(node->b, x, wanted)};
  Data results = import_subgraph(node, graph, (Data){&given, 1, 0});
  if (results.count != 1 || !results.items[0].tensor)
    return reject(node, "its %s must give one tensor", graph);
  return with_shape(node->b, cast(node->b, results.items[0].tensor, element_of(x)), shape_of(x),
                    graph);
}

static Value *import_flex_attention(Node *node) {
  Value *queries = input_of_rank(node, 0, 4);
  Value *scores =
      modified(node, "score_mod", attention_scores(node, queries, input_of_rank(node, 1, 4)));
  if (has_failed(node)) return scores;
  Value *weights = modified(node, "prob_mod", softmax(node->b, scores, 3));
  return mix_values(node->b, weights, input_of_rank(node, 2, 4));
}

// --- Rotary embedding

Value *rotate(Builder *b, Value *x, Value *cosines, Value *sines, bool interleaved) {
  const Dim *pairs = size_of(cosines, -1), *turned = dim_mul_int(pairs, 2), *zero = number(b, 0);
  require(b, holds_le(b, turned, size_of(x, 3)), "{} features cannot be rotated in a head of {}",
          DIMS(turned, size_of(x, 3)));
  if (rank_of(cosines) != 3 || rank_of(sines) != 3)
    return refuse(b, "its angles have the wrong number of dimensions");
  Shape front = shape_slice(shape_of(x), 0, 3);
  int side = interleaved ? 4 : 3;
  Value *parts = reshape(b, slice(b, x, 3, zero, turned),
                         with_new_axis(shape_join(front, SHAPE(pairs)), side, number(b, 2)));
  if (b->ctx->failed) return parts;
  Value *signs = align_at(
      b, cast(b, progression(b, I64, number(b, -1), number(b, 2), number(b, 2)), element_of(x)),
      side, 5);
  cosines = unsqueeze(b, unsqueeze(b, cosines, 1), side);
  sines = multiply(b, unsqueeze(b, unsqueeze(b, sines, 1), side), signs);
  parts = add(b, multiply(b, parts, cosines), multiply(b, flip(b, parts, side), sines));
  parts = reshape(b, parts, shape_join(front, SHAPE(turned)));
  if (turned == size_of(x, 3)) return parts;
  Value *rest = slice(b, x, 3, turned, dim_max_int(dim_sub(size_of(x, 3), turned), 0));
  return slice(b, concat(b, VALUES(parts, rest), 3), 3, zero, size_of(x, 3));
}

Value *rotate_at(Builder *b, Value *x, Value *cosines, Value *sines, Value *positions,
                 bool interleaved) {
  sines = with_shape(b, sines, shape_of(cosines), "the table of sines");
  positions = checked_positions(b, positions, size_of(cosines, 0));
  return rotate(b, x, widen(b, take(b, cosines, 0, positions)),
                widen(b, take(b, sines, 0, positions)), interleaved);
}

static Value *import_rotary_embedding(Node *node) {
  Builder *b = node->b;
  Value *x = heads_input(node, 0, "num_heads");
  bool interleaved = int_attribute(node, "interleaved", 0);
  int64_t turned = int_attribute(node, "rotary_embedding_dim", 0);
  require_equal(b, dim_mul_int(size_of(input(node, 1), -1), 2),
                turned ? number(b, turned) : size_of(x, 3),
                "the angles are for {} features, but {} are to be rotated");
  x = has_input(node, 3) ? rotate_at(b, x, input_of_rank(node, 1, 2), input(node, 2),
                                     index_input(node, 3), interleaved)
                         : rotate(b, x, input(node, 1), input(node, 2), interleaved);
  return rank_of(input(node, 0)) == 3 ? join_heads(b, x) : x;
}

const Operator attention_operators[] = {
    OPERATOR("Attention", 3, 7, import_attention, .widens = true),
    OPERATOR("RotaryEmbedding", 3, 4, import_rotary_embedding, .widens = true),
    OPERATOR("FlexAttention", 3, 3, import_flex_attention, .domain = "ai.onnx.preview",
             .widens = true),
    {0},
};
