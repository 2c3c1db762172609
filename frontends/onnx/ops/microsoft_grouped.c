// ONNX Runtime's GroupQueryAttention, which language models are built around.
//
// Each row of the batch has a past of its own length, so the cache is padded. The step writes its
// tokens after each row's past and zeros after them, and attends to the rows that are in use.
#include <math.h>

#include "frontends/onnx/ops/attention.h"
#include "frontends/onnx/ops/normalization.h"
#include "frontends/onnx/ops/quantization.h"

// Inputs and attributes that come in pairs are for the keys, and then for the values.
enum { QUERY, KEY, VALUE, PAST, LAST_KEYS = 5, TOTAL, COSINES, SINES, POSITIONS, SCORE_BIAS };
enum { SINK = 11, CACHE_SCALE, QUERY_NORM = 14, KEY_NORM, QUERY_COUNTS };

/// Positions in the whole sequence are lists of i32, with an entry for each row of the batch.
typedef struct Step {
  Node *node;
  const Dim *total; // no row has more tokens
  Value *ends;      // how many tokens there are after the step
  Value *starts;    // of the queries
  Value *cached;    // how many tokens the past stands for
  Value *written;   // the end of the keys that the step writes, with any padding
  int64_t window;   // -1 if there is none
  Value *origin;    // the position of the past's first row, or NULL if that is 0
} Step;

static Heads grouped_heads(Node *node) {
  Builder *b = node->b;
  const Dim *heads = heads_attribute(node, "num_heads"),
            *shared = heads_attribute(node, "kv_num_heads");
  Value *x = widen(b, input_of_rank(node, QUERY, 3));
  if (has_input(node, KEY)) {
    Heads h = {split_heads(b, x, heads), NULL, NULL};
    h.keys = split_heads(b, widen(b, input_of_rank(node, KEY, 3)), shared);
    h.values = split_heads(b, widen(b, input_of_rank(node, VALUE, 3)), shared);
    h.keys = with_shape(b, h.keys, with_size(shape_of(h.keys), 0, size_of(x, 0)), "the key");
    h.values = with_shape(b, h.values, shape_of(h.keys), "the value");
    return h;
  }
  x = move_axis(b, split_heads(b, x, dim_add(heads, dim_mul_int(shared, 2))), 1, 3);
  Values parts = cut_in_three(b, x, SHAPE(heads, shared, shared));
  FOR_EACH (part, parts) parts.items[part_at] = move_axis(b, part, 3, 1);
  return (Heads){parts.items[0], parts.items[1], parts.items[2]};
}

// --- Positions

static Value *row_counts(Node *node, int k, const Dim *batch) {
  return reshape(node->b, cast(node->b, index_input(node, k), I32), SHAPE(batch));
}

static void require_between(Builder *b, Value *x, double low, Value *high, const char *message,
                            Dims values) {
  Value *inside = both(b, real_binary(b, OP_LE, low, x), apply(b, OP_LE, x, high));
  require(b, scalar_of(b, reduce(b, OP_AND, inside, INTS(0))), message, values);
}

/// The position of the first row of a sliding cache that has seen this many tokens. When it is
/// full, it drops all that the window no longer needs.
static Value *origin_after(const Step *s, Value *tokens) {
  Builder *b = s->node->b;
  const Dim *capacity = size_of(input(s->node, PAST), 2);
  Value *dropped = dim_value(b, dim_max_int(dim_add_int(capacity, 1 - s->window), 1), I32);
  Value *excess = binary_int(b, OP_MAX, subtract(b, tokens, dim_value(b, capacity, I32)), 0);
  return multiply(b, divide(b, binary_int(b, OP_SUB, add(b, excess, dropped), 1), dropped),
                  dropped);
}

static Step read_step(Node *node, Heads h) {
  Builder *b = node->b;
  const Dim *batch = size_of(h.queries, 0), *count = size_of(h.queries, 2),
            *fresh = size_of(h.keys, 2);
  Step s = {node, checked_size(b, dim_input(node, TOTAL)),
            .window = int_attribute(node, "local_window_size", -1)};
  if (s.window < 0 || s.window > INT32_MAX / 2) s.window = -1;
  s.ends = binary_int(b, OP_ADD, row_counts(node, LAST_KEYS, batch), 1);
  require_between(b, s.ends, 0, dim_value(b, s.total, I32),
                  "seqlens_k must lie below the total length, {}", DIMS(s.total));
  require(b, either(b, holds_equal(b, fresh, count), holds_equal(b, fresh, number(b, 0))),
          "there are {} keys for {} queries", DIMS(fresh, count));
  Value *valid = minimum(b, s.ends, dim_value(b, count, I32));
  bool is_padded = has_input(node, QUERY_COUNTS);
  if (is_padded) {
    Value *stated = row_counts(node, QUERY_COUNTS, batch);
    require_between(b, stated, 0, valid, "query_seqlens must not exceed {} or seqlens_k + 1",
                    DIMS(count));
    valid = stated;
  }
  s.starts = subtract(b, s.ends, valid);
  s.cached = subtract(b, s.ends, minimum(b, valid, dim_value(b, fresh, I32)));
  s.written = is_padded ? s.ends : add(b, s.cached, dim_value(b, fresh, I32));

  const Dim *room = has_input(node, PAST) ? size_of(input_of_rank(node, PAST, 4), 2) : number(b, 0);
  if (!int_attribute(node, "sliding_window_cache", 0)) {
    require_between(b, s.cached, 0, dim_value(b, room, I32),
                    "seqlens_k counts more earlier tokens than the past's {}", DIMS(room));
    return s;
  }
  if (s.window < 1) reject(node, "sliding_window_cache needs a positive local_window_size");
  require(b, holds_le(b, number(b, s.window), room),
          "a cache of {} rows is too small for a window of {}", DIMS(room, number(b, s.window)));
  if (!has_failed(node)) s.origin = origin_after(&s, s.cached);
  return s;
}

/// [batch, sequence]
static Value *query_places(const Step *s, const Dim *count) {
  Builder *b = s->node->b;
  return add(b, unsqueeze(b, s->starts, 1), key_positions(b, number(b, 0), count));
}

// --- The queries and the new keys

static Value *normalized(Node *node, Value *x, int k, const char *own_epsilon) {
  double shared = real_attribute(node, "qk_norm_epsilon", 1e-6F);
  double epsilon = real_attribute(node, own_epsilon, shared);
  if (!has_input(node, QUERY_NORM) && !has_input(node, KEY_NORM)) return x;
  Value *weights = widen(node->b, input_of_rank(node, k, 1));
  return has_failed(node) ? x : layer_norm(node->b, x, 3, false, epsilon, weights, NULL).y;
}

/// The first prompt counts on from the first position, and reads no other.
static Value *given_places(const Step *s, Shape shape) {
  Builder *b = s->node->b;
  Value *given = cast(b, index_input(s->node, POSITIONS), I64);
  Value *is_first = holds_equal(b, shape.at[1], s->total);
  if (has_input(s->node, QUERY_COUNTS)) is_first = constant_bool(b, false);
  given = broadcast_to(b, given, shape);
  Value *first = view(b, given, shape, repeated(number(b, 0), 2));
  return where(b, is_first, add(b, first, iota(b, shape.at[1])), given);
}

static Heads rotated(const Step *s, Heads h) {
  Node *node = s->node;
  Builder *b = node->b;
  const Dim *count = size_of(h.queries, 2), *zero = number(b, 0);
  Value *at = query_places(s, count);
  if (has_input(node, QUERY_COUNTS)) // the padding may lie beyond the tables
    at = minimum(b, at, unsqueeze(b, binary_int(b, OP_SUB, s->ends, 1), 1));
  if (has_input(node, POSITIONS)) at = given_places(s, shape_of(at));
  bool interleaved = int_attribute(node, "rotary_interleaved", 0);
  Value *cosines = input_of_rank(node, COSINES, 2), *sines = input(node, SINES);
  if (has_failed(node)) return h;
  h.queries = rotate_at(b, h.queries, cosines, sines, at, interleaved);
  at = slice(b, at, 1, zero, size_of(h.keys, 2));
  h.keys = rotate_at(b, h.keys, cosines, sines, at, interleaved);
  return h;
}

// --- The cache

static const Dim *entry(Builder *b, Value *list, const Dim *row) {
  return list ? bind(b, extract(b, list, SHAPE(row))) : number(b, 0);
}

/// An element of the sequence from `origin` on: the past, then the fresh rows, then zeros.
static Value *cache_element(const Step *s, Value *past, Value *fresh, Value *origin, Index index) {
  Builder *b = s->node->b;
  const Dim *row = index.at[0], *at = dim_add(index.at[2], entry(b, origin, row));
  const Dim *cached = entry(b, s->cached, row);
  const Dim *kept = dim_sub(at, entry(b, s->origin, row));
  const Dim *written = entry(b, s->written, row);
  Op *is_old = begin_if(b, holds_le(b, dim_add_int(at, 1), cached));
  begin_else(b, is_old, VALUES(extract(b, past, with_size(index, 2, kept))));
  Op *is_fresh = begin_if(b, holds_le(b, dim_add_int(at, 1), written));
  begin_else(b, is_fresh, VALUES(extract(b, fresh, with_size(index, 2, dim_sub(at, cached)))));
  Values later = end_if(b, is_fresh, VALUES(scalar(b, element_of(fresh), 0)));
  return end_if(b, is_old, later).items[0];
}

static Value *cache_rows(const Step *s, Value *past, Value *fresh, Value *origin,
                         const Dim *length) {
  Builder *b = s->node->b;
  if (b->ctx->failed) return fresh;
  Generate g = begin_generate(b, element_of(fresh), with_size(shape_of(fresh), 2, length));
  return end_generate(b, g, cache_element(s, past, fresh, origin, g.index));
}

/// Writes only the fresh rows, and the zeros with which a short row of the batch is attended to.
static void append_rows(const Step *s, Value *fresh, Value *present) {
  Builder *b = s->node->b;
  Shape shape = shape_of(fresh), across = SHAPE(shape.at[1], shape.at[3]);
  Nest tokens = begin_nest(b, LOOP_INDEPENDENT, SHAPE(shape.at[0], shape.at[2]), NO_VALUES);
  const Dim *row = tokens.index.at[0], *at = dim_add(entry(b, s->cached, row), tokens.index.at[1]);
  Op *fits =
      begin_if(b, holds_within(b, at, dim_min(entry(b, s->written, row), size_of(present, 2))));
  Nest inner = begin_nest(b, LOOP_INDEPENDENT, across, NO_VALUES);
  Index from = SHAPE(row, inner.index.at[0], tokens.index.at[1], inner.index.at[1]);
  store(b, extract(b, fresh, from), present, with_size(from, 2, at));
  end_nest(b, &inner, NO_VALUES);
  end_if(b, fits, NO_VALUES);
  end_nest(b, &tokens, NO_VALUES);

  For each = begin_count(b, LOOP_SERIAL, shape.at[0]);
  For spare = begin_for(b, LOOP_SERIAL, entry(b, s->written, each.i), s->total, NO_VALUES);
  inner = begin_nest(b, LOOP_INDEPENDENT, across, NO_VALUES);
  store(b, scalar(b, element_of(fresh), 0), present,
        SHAPE(each.i, inner.index.at[0], spare.i, inner.index.at[1]));
  end_nest(b, &inner, NO_VALUES);
  end_for(b, spare, NO_VALUES);
  end_for(b, each, NO_VALUES);
}

/// The same as `cache_rows` from position 0, but where the caller lets it, in the past's memory.
static Value *extended_rows(const Step *s, Value *given, Value *past, Value *fresh,
                            const Dim *length) {
  Builder *b = s->node->b;
  if (b->ctx->failed || !given) return cache_rows(s, past, fresh, NULL, length);
  Shape shape = with_size(shape_of(fresh), 2, length);
  Procedure p = begin_procedure(b, TYPES(tensor_type(b->ctx, element_of(fresh), shape)));
  Op *in_place = begin_if(b, is_in_place(b, given, 2));
  append_rows(s, fresh, p.buffers.items[0]);
  begin_else(b, in_place, NO_VALUES);
  Nest all = begin_nest(b, LOOP_INDEPENDENT, shape, NO_VALUES);
  store(b, cache_element(s, past, fresh, NULL, all.index), p.buffers.items[0], all.index);
  end_nest(b, &all, NO_VALUES);
  end_if(b, in_place, NO_VALUES);
  return end_procedure(b, &p, NO_DIMS, NO_DIMS).items[0];
}

/// The scale of a quantised cache, ready to broadcast, or NULL.
static Value *cache_scale(Node *node, int side, const Value *x) {
  enum { NONE, PER_TENSOR, PER_CHANNEL };
  const Dim *one = number(node->b, 1);
  int kind = choice_attribute(node, side ? "v_quant_type" : "k_quant_type",
                              CHOICES("NONE", "PER_TENSOR", "PER_CHANNEL"));
  int64_t bits = int_attribute(node, "kv_cache_bit_width", 0);
  if (kind == NONE) return NULL;
  if (bits && bits != 8) return unsupported(node, "its kv_cache_bit_width must be 8");
  return reshape(node->b, widen(node->b, input(node, CACHE_SCALE + side)),
                 kind == PER_TENSOR ? NO_SHAPE : SHAPE(size_of(x, 1), one, size_of(x, 3)));
}

/// Gives the node its present keys or values, and returns those to attend to.
static Value *extend_cache(const Step *s, int side, Value *x) {
  Node *node = s->node;
  Builder *b = node->b;
  Value *scale = cache_scale(node, side, x);
  Element stored = scale ? I8 : element_of(input(node, QUERY));
  Value *past = has_input(node, PAST) || has_input(node, PAST + side)
                    ? input_of_rank(node, PAST + side, 4)
                    : filled(b, stored, with_size(shape_of(x), 2, number(b, 0)), 0);
  const Dim *room = has_input(node, PAST) ? size_of(input(node, PAST), 2) : number(b, 0);
  past = with_shape(b, past, with_size(shape_of(x), 2, room), "the past");
  if (scale && element_of(past) == F8E4M3FN) stored = F8E4M3FN;
  if (element_of(past) != stored)
    return reject(node, "its past must hold %s", element_name(stored));
  Value *fresh = scale ? saturate(b, divide(b, x, scale), NULL, stored) : cast(b, x, stored), *seen;
  if (s->origin) {
    set_output(node, 1 + side, cache_rows(s, past, fresh, origin_after(s, s->ends), room));
    seen = cache_rows(s, past, fresh, s->origin, dim_add(room, size_of(x, 2)));
  } else {
    Value *present =
        extended_rows(s, optional_input(node, PAST + side), past, fresh, dim_max(s->total, room));
    set_output(node, 1 + side, present);
    seen = has_failed(node) ? present : slice(b, present, 2, number(b, 0), s->total);
  }
  return scale ? dequantize(b, seen, scale, NULL) : widen(b, seen);
}

// --- The scores

/// The bias has a column for each position of the whole sequence.
static Value *score_bias(const Step *s, Shape shape) {
  Builder *b = s->node->b;
  Value *bias = widen(b, input_of_rank(s->node, SCORE_BIAS, 4));
  const Dim *columns = size_of(bias, 3);
  require_between(b, s->ends, 0, dim_value(b, columns, I32), "the bias is for only {} keys",
                  DIMS(columns));
  if (b->ctx->failed) return bias;
  if (!s->origin)
    return view_filled(b, bias, with_size(shape_of(bias), 3, shape.at[3]),
                       identity_index(b->ctx, 4), (Scalar){0});
  shape.at[1] = size_of(bias, 1);
  bias = broadcast_to(b, bias, with_size(shape, 3, columns));
  Generate g = begin_generate(b, element_of(bias), shape);
  const Dim *at = dim_add(g.index.at[3], entry(b, s->origin, g.index.at[0]));
  Op *is_inside = begin_if(b, holds_within(b, at, columns));
  begin_else(b, is_inside, VALUES(extract(b, bias, with_size(g.index, 3, at))));
  return end_generate(b, g, end_if(b, is_inside, VALUES(scalar(b, element_of(bias), 0))).items[0]);
}

static Value *visible_scores(const Step *s, Value *scores) {
  Builder *b = s->node->b;
  Value *places = unsqueeze(b, unsqueeze(b, query_places(s, size_of(scores, 2)), 1), 3);
  Value *end = align_at(b, s->ends, 0, 4);
  Value *first = s->window < 0 ? NULL : binary_int(b, OP_SUB, places, s->window - 1);
  if (int_attribute(s->node, "causal", 1))
    end = minimum(b, end, binary_int(b, OP_ADD, places, 1));
  else if (first)
    return reject(s->node, "it has a local_window_size, but is not causal");
  if (!s->origin) return masked_outside(b, scores, first, end);
  Value *origin = align_at(b, s->origin, 0, 4);
  return masked_outside(b, scores, subtract(b, first, origin), subtract(b, end, origin));
}

static Value *sink_of(Node *node, const Value *scores) {
  Builder *b = node->b;
  bool is_smooth = int_attribute(node, "smooth_softmax", 0) == 1;
  if (has_input(node, SINK)) return align_at(b, widen(b, input_of_rank(node, SINK, 1)), 1, 4);
  return is_smooth ? scalar(b, element_of(scores), 0) : NULL;
}

static void show_scores(const Step *s, Value *scores, Value *weights) {
  enum { OUTPUT = 3, BEFORE_SOFTMAX = 1, AFTER_SOFTMAX };
  Node *node = s->node;
  Builder *b = node->b;
  int64_t shown = int_attribute(node, "qk_output", 0);
  if (!wants_output(node, OUTPUT)) return;
  if (shown != BEFORE_SOFTMAX && shown != AFTER_SOFTMAX)
    reject(node, "it has an output of scores, so its qk_output must be 1 or 2");
  if (s->origin) unsupported(node, "qk_output is not supported with sliding_window_cache");
  scores = where(b, binary_real(b, OP_EQ, scores, -INFINITY), like(b, scores, 0), scores);
  set_output(node, OUTPUT,
             cast(b, shown == AFTER_SOFTMAX ? weights : scores, element_of(input(node, QUERY))));
}

static Value *import_group_query(Node *node) {
  Builder *b = node->b;
  Heads h = grouped_heads(node);
  if (has_failed(node)) return h.queries;
  Step s = read_step(node, h);
  h.queries = normalized(node, h.queries, QUERY_NORM, "q_norm_epsilon");
  h.keys = normalized(node, h.keys, KEY_NORM, "k_norm_epsilon");
  if (int_attribute(node, "do_rotary", 0)) h = rotated(&s, h);
  if (has_failed(node)) return h.queries;
  h.keys = extend_cache(&s, 0, h.keys);
  h.values = extend_cache(&s, 1, h.values);
  if (has_failed(node)) return h.queries;

  Value *scores = capped(node, attention_scores(node, h.queries, h.keys));
  if (has_input(node, SCORE_BIAS) && !has_failed(node))
    scores = add(b, scores, broadcast_to(b, score_bias(&s, shape_of(scores)), shape_of(scores)));
  if (!has_failed(node)) scores = visible_scores(&s, scores);
  if (has_failed(node)) return scores;
  Value *weights = guarded_softmax(b, scores, sink_of(node, scores));
  show_scores(&s, scores, weights);
  if (has_failed(node)) return scores;
  return cast(b, join_heads(b, mix_values(b, weights, h.values)), element_of(input(node, QUERY)));
}

const Operator microsoft_grouped_operators[] = {
    OPERATOR("GroupQueryAttention", 1, 17, import_group_query, .domain = MICROSOFT),
    {0},
};
