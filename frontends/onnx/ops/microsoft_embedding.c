// The tables that a transformer looks its tokens and their distances up in, as ONNX Runtime's
// optimiser fuses them.
#include <math.h>

#include "frontends/onnx/ops/normalization.h"
#include "frontends/onnx/ops/quantization.h"

// --- EmbedLayerNormalization. In the quantised kind, each table has a scale and a zero point.

enum { IDS, SEGMENT_IDS, WORDS, PLACES, SEGMENTS, SCALE, SHIFT, MASK, POSITIONS };
enum { TO_SCALE = 6, TO_ZERO = 11 }; // from a table's input to those

/// A part of the table at input k, as floats.
static Value *as_real(Node *node, int k, Value *part) {
  Builder *b = node->b;
  if (!node->variant) return widen(b, part);
  Value *scale = reshape(b, input(node, k + TO_SCALE), NO_SHAPE);
  return dequantize(b, part, scale, reshape(b, input(node, k + TO_ZERO), NO_SHAPE));
}

static Value *embedded(Node *node, Value *ids, int table) {
  Builder *b = node->b;
  Value *rows = input_of_rank(node, table, 2);
  return as_real(node, table, take(b, rows, 0, checked_positions(b, ids, size_of(rows, 0))));
}

static Value *import_embed_norm(Node *node) {
  Builder *b = node->b;
  Shape shape = shape_of(input_of_rank(node, IDS, 2));
  Value *sum = embedded(node, index_input(node, IDS), WORDS);
  bool has_positions = !node->variant && has_input(node, POSITIONS);
  Value *positions = has_positions ? index_input(node, POSITIONS) : iota(b, shape.at[1]);
  sum = add(b, sum, embedded(node, positions, PLACES));
  if (has_input(node, SEGMENT_IDS))
    sum = add(b, sum, embedded(node, index_input(node, SEGMENT_IDS), SEGMENTS));
  Value *mask = has_input(node, MASK) ? input_of_rank(node, MASK, 2) : filled(b, I32, shape, 0);
  Value *scale = as_real(node, SCALE, input(node, SCALE));
  Value *shift = as_real(node, SHIFT, input(node, SHIFT));
  if (has_failed(node)) return sum;
  Value *lengths = reduce(b, OP_ADD, cast(b, binary_int(b, OP_EQ, mask, 1), I32), INTS(1));
  Element element = node->variant ? F32 : element_of(input(node, WORDS));
  set_output(node, 1, flatten(b, lengths));
  set_output(node, 2, cast(b, sum, element));
  double epsilon = real_attribute(node, "epsilon", 1e-12F);
  return cast(b, layer_norm(b, sum, rank_of(sum) - 1, true, epsilon, scale, shift).y, element);
}

// --- RelativePositionBias, of T5

/// Half of the buckets hold one distance each, and the others grow geometrically up to `farthest`.
static Value *bucket_of(Builder *b, Value *distances, int64_t buckets, int64_t farthest) {
  int64_t exact = buckets / 2;
  Value *ratios = binary_real(b, OP_DIV, cast(b, distances, F32), (double)exact);
  Value *far = binary_real(b, OP_DIV, unary(b, OP_LOG, binary_real(b, OP_MAX, ratios, 1)),
                           log((double)farthest / (double)exact));
  far = cast(b, scaled(b, far, (double)(buckets - exact)), I64);
  far = binary_int(b, OP_MIN, binary_int(b, OP_ADD, far, exact), buckets - 1);
  return choose(b, binary_int(b, OP_LT, distances, exact), distances, far);
}

/// The table says it is [buckets, heads], but its elements lie head by head.
static Value *import_position_bias(Node *node) {
  Builder *b = node->b;
  Value *table = input_of_rank(node, 0, 2);
  const Dim *queries = checked_size(b, dim_input(node, 1));
  const Dim *keys = checked_size(b, dim_input(node, 2));
  bool both_ways = int_attribute(node, "is_bidirectional", 0);
  int64_t farthest = required_int_attribute(node, "max_distance");
  if (!dim_is_constant(size_of(table, 0)))
    return unsupported(node, "the number of its buckets must be known when the model is compiled");
  int64_t buckets = size_of(table, 0)->constant / (1 + both_ways);
  if (buckets < 2 || farthest <= buckets / 2)
    return reject(node, "it has too few buckets, or its max_distance is too small for them");

  // How far the key lies ahead of the query: from the last query's first key on.
  Value *ahead =
      progression(b, I64, dim_sub(number(b, 1), queries), number(b, 1), dim_add(queries, keys));
  Value *behind = unary(b, OP_NEG, ahead);
  Value *distances = both_ways ? maximum(b, behind, ahead) : binary_int(b, OP_MAX, behind, 0);
  Value *chosen = bucket_of(b, distances, buckets, farthest);
  if (both_ways)
    chosen =
        choose(b, real_binary(b, OP_LT, 0, ahead), binary_int(b, OP_ADD, chosen, buckets), chosen);
  Value *biases =
      take(b, reshape(b, table, SHAPE(size_of(table, 1), size_of(table, 0))), 1, chosen);
  const Dim *at =
      dim_add(dim_sub(dim_axis(b->ctx, 3), dim_axis(b->ctx, 2)), dim_add_int(queries, -1));
  return view(b, biases, SHAPE(number(b, 1), size_of(table, 1), queries, keys),
              SHAPE(dim_axis(b->ctx, 1), at));
}

const Operator microsoft_embedding_operators[] = {
    OPERATOR("EmbedLayerNormalization", 1, 9, import_embed_norm, .domain = MICROSOFT),
    OPERATOR("QEmbedLayerNormalization", 1, 18, import_embed_norm, .domain = MICROSOFT,
             .variant = true),
    OPERATOR("RelativePositionBias", 3, 3, import_position_bias, .domain = MICROSOFT),
    {0},
};
