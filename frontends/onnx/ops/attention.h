// The parts of attention, which ONNX's operators and ONNX Runtime's share. Tensors of heads are
// [batch, heads, sequence, size].
#pragma once

#include "frontends/onnx/node.h"

typedef struct Heads {
  Value *queries, *keys, *values;
} Heads;

const Dim *heads_attribute(Node *node, const char *name);
/// From and to [batch, sequence, heads * size].
Value *split_heads(Builder *b, Value *x, const Dim *heads);
Value *join_heads(Builder *b, Value *x);
/// Serves `heads` query heads from fewer.
Value *repeat_heads(Builder *b, Value *x, const Dim *heads);
/// Q, K and V, from side by side along the last axis.
Values cut_in_three(Builder *b, Value *x, Shape sizes);
/// The input at `k`, if there is one, and then x.
Value *after_past(Node *node, int k, Value *x);

/// Multiplies by the attribute `scale`, or by one over the root of the head's size.
Value *scaled_for_head(Node *node, Value *x, const Dim *size);
/// The scaled Q Kᵀ.
Value *attention_scores(Node *node, Value *queries, Value *keys);
/// Applies the attribute `softcap`.
Value *capped(Node *node, Value *scores);
/// Whether each query sees each key, given that the first query is at position `past`.
Value *causal_mask(Builder *b, const Value *scores, const Dim *past);
/// -inf where a score is not seen.
Value *masked(Builder *b, Value *scores, Value *seen);
/// first, first + 1, ..., as i32.
Value *key_positions(Builder *b, const Dim *first, const Dim *count);
/// -inf but for the keys in [first, end). These are i32 tensors that broadcast, or NULL.
Value *masked_outside(Builder *b, Value *scores, Value *first, Value *end);
/// The softmax of each row, or zeros for one that sees no key. A sink, which may be NULL, is one
/// more score that has no value to mix in.
Value *guarded_softmax(Builder *b, Value *scores, Value *sink);
Value *mix_values(Builder *b, Value *weights, Value *values);

/// Turns pairs of each head's first elements by angles of [batch, sequence, pairs].
Value *rotate(Builder *b, Value *x, Value *cosines, Value *sines, bool interleaved);
/// The same with tables of angles, and positions of [batch, sequence].
Value *rotate_at(Builder *b, Value *x, Value *cosines, Value *sines, Value *positions,
                 bool interleaved);
