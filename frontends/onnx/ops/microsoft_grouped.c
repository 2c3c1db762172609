// ONNX Runtime's GroupQueryAttention, which language models are built around.
//
// Each row of the batch has a past of its own length, so the cache is padded. The step writes its
// tokens after each row's past and zeros after them, and attends to the rows that are in use.
#include <math.h>

#include "frontends/onnx/ops/attention.h"
#include "frontends/onnx/ops/grouped_cache.h"
#include "frontends/onnx/ops/normalization.h"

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
  require(b, holds_le(b, dim_min_int(s.total, s.window), room),
          "a cache of {} rows is too small for a window of {}", DIMS(room, number(b, s.window)));
  if (has_failed(node)) return s;
  s.origin = origin_after(&s, s.cached);
  s.next_origin = origin_after(&s, s.ends);
  Value *oldest = binary_int(b, OP_MAX, binary_int(b, OP_SUB, s.starts, s.window - 1), 0);
  s.is_enough = scalar_of(b, reduce(b, OP_AND, apply(b, OP_LE, s.next_origin, oldest), INTS(0)));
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
  const Dim *at = dim_add(g.index.at[3], row_entry(b, s->origin, g.index.at[0]));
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

/// The first row of the keys and the values is at the step's `origin`.
static Value *attend(const Step *s, Value *queries, const Cache *caches, Value *keys,
                     Value *values) {
  Node *node = s->node;
  Builder *b = node->b;
  Value *scores =
      capped(node, attention_scores(node, queries, rows_in_use(s, keys, caches[0].scale)));
  if (has_input(node, SCORE_BIAS) && !has_failed(node))
    scores = add(b, scores, broadcast_to(b, score_bias(s, shape_of(scores)), shape_of(scores)));
  if (!has_failed(node)) scores = visible_scores(s, scores);
  if (has_failed(node)) return scores;
  Value *weights = guarded_softmax(b, scores, sink_of(node, scores));
  show_scores(s, scores, weights);
  if (has_failed(node)) return scores;
  Value *y = mix_values(b, weights, rows_in_use(s, values, caches[1].scale));
  return cast(b, join_heads(b, y), element_of(input(node, QUERY)));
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
  Cache caches[2] = {extend_cache(&s, 0, h.keys)};
  caches[1] = extend_cache(&s, 1, h.values);
  if (has_failed(node)) return h.queries;
  if (!s.origin) return attend(&s, h.queries, caches, caches[0].present, caches[1].present);

  Step after = s;
  after.origin = s.next_origin;
  Op *branch = begin_if(b, s.is_enough);
  begin_else(b, branch,
             VALUES(attend(&after, h.queries, caches, caches[0].present, caches[1].present)));
  return end_if(b, branch,
                VALUES(attend(&s, h.queries, caches, caches[0].unslid, caches[1].unslid)))
      .items[0];
}

const Operator microsoft_grouped_operators[] = {
    OPERATOR("GroupQueryAttention", 1, 17, import_group_query, .domain = MICROSOFT),
    {0},
};
