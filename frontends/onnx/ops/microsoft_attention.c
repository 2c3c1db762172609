// ONNX Runtime's attention operators, with the meaning that its CPU kernels give them.
#include "frontends/onnx/ops/attention.h"
#include "frontends/onnx/ops/quantization.h"
#include "frontends/onnx/ops/window.h"

/// The keys that count, from a mask, or from each row's length. The lengths may be followed by the
/// rows' starts, or by two lists of offsets that only say where a packed batch would have its rows.
static Value *seen_keys(Node *node, Value *mask, const Value *scores) {
  Builder *b = node->b;
  const Dim *batch = size_of(scores, 0);
  if (rank_of(mask) > 3) return unsupported(node, "masks of four dimensions are not supported");
  if (rank_of(mask) == 2) mask = unsqueeze(b, mask, 1);
  if (rank_of(mask) == 3) return real_binary(b, OP_LT, 0, unsqueeze(b, mask, 1));
  mask = cast(b, flatten(b, mask), I64);
  const Dim *entries = size_of(mask, 0);
  Value *has_starts = holds_equal(b, entries, dim_mul_int(batch, 2));
  Value *has_offsets = holds_equal(b, entries, dim_add_int(dim_mul_int(batch, 3), 2));
  require(b, either(b, holds_equal(b, entries, batch), either(b, has_starts, has_offsets)),
          "the mask has {} entries for {} rows", DIMS(entries, batch));
  Value *keys = iota(b, size_of(scores, 3));
  Value *ends = slice(b, mask, 0, number(b, 0), batch);
  Value *starts =
      view_filled(b, mask, SHAPE(batch), SHAPE(dim_add(dim_axis(b->ctx, 0), batch)), (Scalar){0});
  starts = where(b, has_starts, starts, like(b, starts, 0));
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
  set_output(node, 3, scores);
  return has_failed(node) ? scores : join_heads(b, mix_values(b, softmax(b, scores, 3), h.values));
}

// --- Attention, which has its own projection

static Value *attend_projected(Node *node, Value *projected, int mask, int past, int bias) {
  Builder *b = node->b;
  require_default(node, "do_rotary", 0);
  require_default(node, "past_present_share_buffer", 0);
  Ints listed = ints_attribute(node, "qkv_hidden_sizes");
  if (listed.count && listed.count != 3) reject(node, "its qkv_hidden_sizes must have 3 entries");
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
    if (has_input(node, BIAS)) {
      Value *bias = input_of_rank(node, BIAS, 1);
      require(b, holds_le(b, dim_add(start, size_of(x, 2)), size_of(bias, 0)),
              "the bias has only {} entries", DIMS(size_of(bias, 0)));
      x = add(b, x, slice(b, bias, 0, start, size_of(x, 2)));
    }
    start = dim_add(start, size_of(x, 2));
    parts[k] = split_heads(b, x, heads_attribute(node, "num_heads"));
  }
  Heads h = {parts[0], after_past(node, PAST_KEYS, parts[1]), NULL};
  h.values = after_past(node, PAST_VALUES, parts[2]);
  set_output(node, 1, h.keys);
  set_output(node, 2, h.values);
  return attend(node, h, dim_sub(size_of(h.keys, 2), size_of(parts[1], 2)), MASK, SCORE_BIAS);
}

// --- Rotary embeddings

enum { POSITIONS = 1, COSINES, SINES };

static Value *rotary_heads(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0);
  const Dim *heads = number(b, int_attribute(node, "num_heads", 0));
  if (real_attribute(node, "scale", 1) != 1) unsupported(node, "only a scale of 1 is supported");
  if (rank_of(x) != 3) return input_of_rank(node, 0, 4);
  const Dim *size = dim_mul_int(size_of(input_of_rank(node, COSINES, 2), 1), 2);
  if (dim_is(heads, 0)) heads = exact_share(b, size_of(x, -1), size, "features");
  return split_heads(b, x, heads);
}

/// A table that is as wide as half a head may serve a part of it. ONNX Runtime then reads its
/// elements in order, as rows of the narrower width.
static Value *angle_table(Node *node, int k) {
  Builder *b = node->b;
  Value *table = input_of_rank(node, k, 2);
  int64_t turned = int_attribute(node, "rotary_embedding_dim", 0);
  if (turned < 0 || turned % 2) return reject(node, "its rotary_embedding_dim must be even");
  Shape shape = SHAPE(size_of(table, 0), number(b, turned / 2));
  if (!turned || shape.at[1] == size_of(table, 1)) return table;
  require(b, holds_le(b, shape.at[1], size_of(table, 1)),
          "a table has {} angles, but {} are needed", DIMS(size_of(table, 1), shape.at[1]));
  return reshape(b, slice(b, flatten(b, table), 0, number(b, 0), shape_product(b->ctx, shape)),
                 shape);
}

/// A single position is that of the first token.
static Value *import_rotary_embedding(Node *node) {
  Builder *b = node->b;
  Value *y = rotary_heads(node), *positions = cast(b, index_input(node, POSITIONS), I64);
  if (rank_of(positions) < 2)
    positions = unsqueeze(b, add(b, iota(b, size_of(y, 2)), scalar_of(b, positions)), 0);
  Value *cosines = angle_table(node, COSINES);
  Value *sines = angle_table(node, SINES);
  if (has_failed(node)) return y;
  y = rotate_at(b, y, cosines, sines, positions, int_attribute(node, "interleaved", 0));
  return rank_of(input(node, 0)) == 3 ? join_heads(b, y) : y;
}

/// Each pair turns by one of a token's three positions: in time, height or width.
static Value *sectioned_angles(Node *node, Value *table, Value *positions) {
  enum { CHUNKED, INTERLEAVED };
  Builder *b = node->b;
  Ints sections = window_attribute(node, "mrope_section", 3, 0);
  int64_t layout = int_attribute(node, "mrope_layout", CHUNKED);
  if (layout != CHUNKED && layout != INTERLEAVED) reject(node, "its mrope_layout must be 0 or 1");
  if (has_failed(node)) return table;
  const int64_t *counts = sections.items;
  const Dim *pairs =
      require_equal(b, size_of(table, 1), number(b, counts[0] + counts[1] + counts[2]),
                    "there are {} angles, but the sections have {}");
  Generate g = begin_generate(b, element_of(table),
                              SHAPE(size_of(positions, 1), size_of(positions, 2), pairs));
  const Dim *pair = g.index.at[2], *stream = number(b, 0);
  for (int64_t k = 1, start = counts[0]; k < 3; start += counts[k++]) {
    const Dim *is_within = dim_step(dim_sub(number(b, 3 * counts[k] - 1), pair));
    const Dim *is_own = layout == CHUNKED
                            ? dim_step(dim_add_int(pair, -start))
                            : dim_mul(dim_equals(dim_mod_int(pair, 3), number(b, k)), is_within);
    stream = dim_select(is_own, number(b, k), stream);
  }
  const Dim *at = bind(b, extract(b, positions, SHAPE(stream, g.index.at[0], g.index.at[1])));
  return end_generate(b, g, extract(b, table, SHAPE(at, pair)));
}

static Value *import_multimodal_rotary(Node *node) {
  Builder *b = node->b;
  Value *y = rotary_heads(node), *cosines = angle_table(node, COSINES);
  Value *sines = with_shape(b, angle_table(node, SINES), shape_of(cosines), "the table of sines");
  Value *positions = with_shape(b, index_input(node, POSITIONS),
                                SHAPE(number(b, 3), size_of(y, 0), size_of(y, 2)), "position_ids");
  if (has_failed(node)) return y;
  positions = checked_positions(b, positions, size_of(cosines, 0));
  cosines = sectioned_angles(node, cosines, positions);
  sines = sectioned_angles(node, sines, positions);
  y = rotate(b, y, cosines, sines, int_attribute(node, "interleaved", 0));
  return rank_of(input(node, 0)) == 3 ? join_heads(b, y) : y;
}

const Operator microsoft_attention_operators[] = {
    OPERATOR("Attention", 2, 7, import_attention, .domain = MICROSOFT, .widens = true),
    OPERATOR("MRotaryEmbedding", 4, 4, import_multimodal_rotary, .domain = MICROSOFT,
             .widens = true),
    OPERATOR("MultiHeadAttention", 1, 10, import_multi_head, .domain = MICROSOFT, .widens = true),
    OPERATOR("QAttention", 5, 9, import_quantized_attention, .domain = MICROSOFT),
    OPERATOR("RotaryEmbedding", 4, 4, import_rotary_embedding, .domain = MICROSOFT, .widens = true),
    {0},
};
