// ONNX Runtime's attention operators, with the meaning that its CPU kernels give them.
#include "frontends/onnx/ops/attention.h"
#include "frontends/onnx/ops/quantization.h"
#include "frontends/onnx/ops/window.h"

typedef struct Heads {
  Value *queries, *keys, *values;
} Heads;

/// The keys that count, from a mask, or from each row's length and perhaps its start.
static Value *seen_keys(Node *node, Value *mask, const Value *scores) {
  Builder *b = node->b;
  const Dim *batch = size_of(scores, 0);
  if (rank_of(mask) > 3) return unsupported(node, "masks of four dimensions are not supported");
  if (rank_of(mask) == 2) mask = unsqueeze(b, mask, 1);
  if (rank_of(mask) == 3) return real_binary(b, OP_LT, 0, unsqueeze(b, mask, 1));
  mask = cast(b, flatten(b, mask), I64);
  require(b, holds_le(b, batch, size_of(mask, 0)), "the mask has {} entries for {} rows",
          DIMS(size_of(mask, 0), batch));
  Value *keys = iota(b, size_of(scores, 3));
  Value *ends = slice(b, mask, 0, number(b, 0), batch);
  Value *starts =
      view_filled(b, mask, SHAPE(batch), SHAPE(dim_add(dim_axis(b->ctx, 0), batch)), (Scalar){0});
  return both(b, apply(b, OP_LE, align_at(b, starts, 0, 4), keys),
              less(b, keys, align_at(b, ends, 0, 4)));
}

static Value *attend(Node *node, Heads h, const Dim *past, int mask, int bias) {
  Builder *b = node->b;
  if (has_failed(node)) return h.queries;
  Value *scores = attention_scores(node, h.queries, h.keys);
  if (has_input(node, bias)) scores = add(b, scores, input(node, bias));
  if (has_input(node, mask)) {
    Value *penalty =
        scalar(b, element_of(scores), real_attribute(node, "mask_filter_value", -10000));
    scores =
        add(b, scores,
            where(b, seen_keys(node, input(node, mask), scores), like(b, penalty, 0), penalty));
  }
  if (int_attribute(node, "unidirectional", 0))
    scores = masked(b, scores, causal_mask(b, scores, past));
  return has_failed(node) ? scores : join_heads(b, mix_values(b, softmax(b, scores, 3), h.values));
}

/// Q, K and V side by side along the last axis.
static Values cut_in_three(Builder *b, Value *x, Shape sizes) {
  Values parts = {0};
  const Dim *start = number(b, 0);
  for (int k = 0; k < 3; k++) {
    PUSH(b->ctx->arena, parts, slice(b, x, rank_of(x) - 1, start, checked_size(b, sizes.at[k])));
    start = dim_add(start, sizes.at[k]);
  }
  require_equal(b, size_of(x, -1), start, "Q, K and V have {} features together, but must have {}");
  return parts;
}

// --- Attention, which has its own projection

static Value *attend_projected(Node *node, Value *projected, int mask, int past, int bias) {
  Builder *b = node->b;
  if (int_attribute(node, "do_rotary", 0) || int_attribute(node, "past_present_share_buffer", 0))
    return unsupported(node, "do_rotary and past_present_share_buffer are not supported");
  Ints listed = ints_attribute(node, "qkv_hidden_sizes");
  Shape sizes = listed.count == 3 ? shape_of_ints(b->ctx, listed)
                                  : repeated(dim_floordiv_int(size_of(projected, -1), 3), 3);
  if (has_failed(node)) return projected;
  Values parts = cut_in_three(b, projected, sizes);
  FOR_EACH (part, parts)
    parts.items[part_at] = split_heads(b, part, heads_attribute(node, "num_heads"));
  Value *cache = has_input(node, past) ? input_of_rank(node, past, 5) : NULL;
  if (cache)
    require_equal(b, size_of(cache, 0), number(b, 2), "the past has {} parts, but must have {}");
  for (int k = 0; k < 2 && cache; k++)
    parts.items[k + 1] = concat(b, VALUES(pick(b, cache, 0, number(b, k)), parts.items[k + 1]), 2);
  Heads h = {parts.items[0], parts.items[1], parts.items[2]};
  if (wants_output(node, 1))
    set_output(node, 1, concat(b, VALUES(unsqueeze(b, h.keys, 0), unsqueeze(b, h.values, 0)), 0));
  return attend(node, h, cache ? size_of(cache, 3) : number(b, 0), mask, bias);
}

static Value *import_attention(Node *node) {
  enum { BIAS = 2, MASK, PAST, SCORE_BIAS };
  Value *x = input_of_rank(node, 0, 3);
  x = matrix_product(node->b, x, input_of_rank(node, 1, 2));
  return attend_projected(node, add_bias(node->b, x, optional_input(node, BIAS)), MASK, PAST,
                          SCORE_BIAS);
}

static Value *import_quantized_attention(Node *node) {
  enum { BIAS = 2, X_SCALE, W_SCALE, MASK, X_ZERO, W_ZERO, PAST, NO_INPUT };
  Builder *b = node->b;
  Value *x = input_of_rank(node, 0, 3);
  x = integer_product(node, x, X_ZERO, input_of_rank(node, 1, 2), W_ZERO);
  x = dequantize(b, x, multiply(b, widen(b, input(node, X_SCALE)), widen(b, input(node, W_SCALE))),
                 NULL);
  return attend_projected(node, add_bias(b, x, input(node, BIAS)), MASK, PAST, NO_INPUT);
}

// --- MultiHeadAttention

/// Part k of [batch, sequence, heads, parts, size], with its heads joined.
static Value *packed_part(Node *node, int input_number, int k) {
  Builder *b = node->b;
  Value *x = input_of_rank(node, input_number, 5);
  require(b, holds_le(b, number(b, k + 1), size_of(x, 3)), "a packed input has only {} parts",
          DIMS(size_of(x, 3)));
  x = pick(b, x, 3, number(b, k));
  return reshape(b, x, SHAPE(size_of(x, 0), size_of(x, 1), size_between(x, 2, 4)));
}

static Value *import_multi_head(Node *node) {
  enum { BIAS = 3, MASK, SCORE_BIAS, PAST_KEYS, PAST_VALUES };
  Builder *b = node->b;
  Value *parts[3];
  int packed = !has_input(node, 1) ? 0 : !has_input(node, 2) ? 1 : 3;
  const Dim *start = number(b, 0);
  for (int k = 0; k < 3; k++) {
    Value *x = k >= packed ? packed_part(node, packed, k - packed) : input(node, k);
    parts[k] = x;
    if (k && rank_of(x) == 4) continue; // from a cache, and so with its bias already
    if (rank_of(x) != 3) return reject(node, "input %d must have 3 dimensions", k);
    if (has_input(node, BIAS))
      x = add(b, x,
              view_filled(b, input_of_rank(node, BIAS, 1), SHAPE(size_of(x, 2)),
                          SHAPE(dim_add(dim_axis(b->ctx, 0), start)), (Scalar){0}));
    start = dim_add(start, size_of(x, 2));
    parts[k] = split_heads(b, x, heads_attribute(node, "num_heads"));
  }
  Heads h = {parts[0], after_past(node, PAST_KEYS, parts[1]), NULL};
  h.values = after_past(node, PAST_VALUES, parts[2]);
  set_output(node, 1, h.keys);
  set_output(node, 2, h.values);
  return attend(node, h, dim_sub(size_of(h.keys, 2), size_of(parts[1], 2)), MASK, SCORE_BIAS);
}

// --- GroupQueryAttention. Each row of the batch has a past of its own length.

enum { PAST_KEYS = 3, PAST_VALUES, LAST_KEYS, TOTAL, COSINES, SINES, POSITIONS, SCORE_BIAS, SINK };

static Heads grouped_heads(Node *node) {
  Builder *b = node->b;
  const Dim *heads = heads_attribute(node, "num_heads"),
            *shared = heads_attribute(node, "kv_num_heads");
  Value *x = input_of_rank(node, 0, 3);
  if (has_input(node, 1)) {
    Heads h = {split_heads(b, x, heads), NULL, NULL};
    h.keys = split_heads(b, input_of_rank(node, 1, 3), shared);
    h.values = split_heads(b, input_of_rank(node, 2, 3), shared);
    return h;
  }
  x = move_axis(b, split_heads(b, x, dim_add(heads, dim_mul_int(shared, 2))), 1, 3);
  Values parts = cut_in_three(b, x, SHAPE(heads, shared, shared));
  FOR_EACH (part, parts) parts.items[part_at] = move_axis(b, part, 3, 1);
  return (Heads){parts.items[0], parts.items[1], parts.items[2]};
}

/// Each row's past, then x, and then what the cache held, or zeros.
static Value *extended_cache(Node *node, int k, Value *x, Value *starts, const Dim *length) {
  Builder *b = node->b;
  Shape shape = with_size(shape_of(x), 2, length);
  Value *old = filled(b, element_of(x), shape, 0);
  if (has_input(node, k)) {
    old = input_of_rank(node, k, 4);
    old = with_shape(b, old, with_size(shape, 2, size_of(old, 2)), "the past");
    old = view_filled(b, old, shape, identity_index(b->ctx, 4), (Scalar){0});
  }
  if (has_failed(node)) return x;
  Generate g = begin_generate(b, element_of(x), shape);
  const Dim *at = dim_sub(g.index.at[2], bind(b, extract(b, starts, SHAPE(g.index.at[0]))));
  Op *branch = begin_if(b, holds_within(b, at, size_of(x, 2)));
  begin_else(b, branch, VALUES(extract(b, x, with_size(g.index, 2, at))));
  return end_generate(b, g, end_if(b, branch, VALUES(extract(b, old, g.index))).items[0]);
}

/// A sink is one more score, which has no value to mix in.
static Value *softmax_with_sink(Node *node, Value *scores) {
  Builder *b = node->b;
  if (!has_input(node, SINK) && int_attribute(node, "smooth_softmax", 0) != 1)
    return softmax(b, scores, 3);
  Value *sink = has_input(node, SINK) ? align_at(b, input_of_rank(node, SINK, 1), 1, 4)
                                      : scalar(b, element_of(scores), 0);
  Value *top = maximum(b, reduce(b, OP_MAX, scores, INTS(3)), sink);
  Value *weights = unary(b, OP_EXP, subtract(b, scores, top));
  return divide(
      b, weights,
      add(b, reduce(b, OP_ADD, weights, INTS(3)), unary(b, OP_EXP, subtract(b, sink, top))));
}

static Value *import_group_query(Node *node) {
  Builder *b = node->b;
  Heads h = grouped_heads(node);
  const Dim *count = size_of(h.queries, 2), *total = checked_size(b, dim_input(node, TOTAL));
  const Dim *length =
      has_input(node, PAST_KEYS) ? dim_max(total, size_of(input(node, PAST_KEYS), 2)) : total;
  Value *last =
      reshape(b, cast(b, index_input(node, LAST_KEYS), I64), SHAPE(size_of(h.queries, 0)));
  Value *starts = subtract(b, last, dim_value(b, dim_add_int(count, -1), I64));
  starts = where(b, holds_equal(b, count, total), like(b, starts, 0), starts);
  Value *places = add(b, unsqueeze(b, starts, 1), iota(b, count));
  if (int_attribute(node, "do_rotary", 0)) {
    Value *at = has_input(node, POSITIONS) ? index_input(node, POSITIONS) : places;
    bool interleaved = int_attribute(node, "rotary_interleaved", 0);
    h.queries = rotate_at(b, h.queries, input_of_rank(node, COSINES, 2), input(node, SINES), at,
                          interleaved);
    h.keys = rotate_at(b, h.keys, input(node, COSINES), input(node, SINES), at, interleaved);
  }
  h.keys = extended_cache(node, PAST_KEYS, h.keys, starts, length);
  h.values = extended_cache(node, PAST_VALUES, h.values, starts, length);
  set_output(node, 1, h.keys);
  set_output(node, 2, h.values);
  if (has_failed(node)) return h.keys;

  Value *scores = capped(node, attention_scores(node, h.queries, h.keys));
  if (has_input(node, SCORE_BIAS)) scores = add(b, scores, input(node, SCORE_BIAS));
  Value *age = subtract(b, unsqueeze(b, unsqueeze(b, places, 1), 3), iota(b, length));
  Value *seen = real_binary(b, OP_LE, 0, age);
  int64_t window = int_attribute(node, "local_window_size", -1);
  if (window >= 0) seen = both(b, seen, binary_int(b, OP_LT, age, window));
  if (has_failed(node)) return scores;
  return join_heads(b, mix_values(b, softmax_with_sink(node, masked(b, scores, seen)), h.values));
}

/// A single position is that of the first token.
static Value *import_rotary_embedding(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0), *positions = cast(b, index_input(node, 1), I64),
        *cosines = input_of_rank(node, 2, 2);
  const Dim *heads = number(b, int_attribute(node, "num_heads", 0));
  if (dim_is(heads, 0)) heads = dim_floordiv(size_of(x, -1), dim_mul_int(size_of(cosines, 1), 2));
  Value *y = rank_of(x) == 3 ? split_heads(b, x, heads) : input_of_rank(node, 0, 4);
  if (rank_of(positions) < 2)
    positions = unsqueeze(b, add(b, iota(b, size_of(y, 2)), scalar_of(b, positions)), 0);
  y = rotate_at(b, y, cosines, input(node, 3), positions, int_attribute(node, "interleaved", 0));
  return rank_of(x) == 3 ? join_heads(b, y) : y;
}

const Operator microsoft_attention_operators[] = {
    OPERATOR("Attention", 2, 6, import_attention, .domain = MICROSOFT, .widens = true),
    OPERATOR("GroupQueryAttention", 1, 12, import_group_query, .domain = MICROSOFT, .widens = true),
    OPERATOR("MultiHeadAttention", 1, 8, import_multi_head, .domain = MICROSOFT, .widens = true),
    OPERATOR("QAttention", 5, 9, import_quantized_attention, .domain = MICROSOFT),
    OPERATOR("RotaryEmbedding", 4, 4, import_rotary_embedding, .domain = MICROSOFT, .widens = true),
    {0},
};
