#include "frontends/onnx/ops/scores.h"

#include <math.h>

#include "frontends/onnx/ops/activation.h"

Value *numeric_input(Node *node) {
  Value *x = input(node, 0);
  if (element_of(x) != STRING) return x;
  return reject(node, "input 0 must hold numbers, not strings");
}

Value *rows_input(Node *node) {
  Value *x = numeric_input(node);
  return rank_of(x) == 1 ? unsqueeze(node->b, x, 0) : input_of_rank(node, 0, 2);
}

Value *counted_reals(Node *node, const char *name, int64_t count) {
  Reals list = reals_attribute(node, name);
  if (list.count == count) return list_of_reals(node->b, list);
  return reject(node, "attribute '%s' has %d numbers, but must have %lld", name, list.count,
                (long long)count);
}

// --- Scores

Transform transform_attribute(Node *node) {
  return (Transform)choice_attribute(
      node, "post_transform", CHOICES("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"));
}

/// √2 erf⁻¹(2p - 1), by Winitzki's approximation, as in ONNX's reference and in ONNX Runtime.
static Value *probit(Builder *b, Value *p) {
  const double a = 0.147, pi = 3.14159;
  Value *x = binary_real(b, OP_SUB, scaled(b, p, 2), 1);
  Value *logarithm =
      unary(b, OP_LOG, multiply(b, real_binary(b, OP_SUB, 1, x), binary_real(b, OP_ADD, x, 1)));
  Value *middle = binary_real(b, OP_ADD, scaled(b, logarithm, 0.5), 2 / (pi * a));
  Value *root = unary(b, OP_SQRT, subtract(b, square(b, middle), scaled(b, logarithm, 1 / a)));
  Value *size = unary(b, OP_SQRT, scaled(b, subtract(b, root, middle), 2));
  return choose(b, binary_real(b, OP_LT, x, 0), unary(b, OP_NEG, size), size);
}

Value *transformed(Builder *b, Value *scores, Transform transform) {
  if (b->ctx->failed) return b->ctx->poison;
  switch (transform) {
  case SOFTMAX: return softmax(b, scores, 1);
  case LOGISTIC: return sigmoid(b, scores);
  case SOFTMAX_ZERO: {
    Value *is_zero = binary_real(b, OP_LE, unary(b, OP_ABS, scores), 1e-7);
    return softmax(b, choose(b, is_zero, like(b, scores, -INFINITY), scores), 1);
  }
  case PROBIT: return probit(b, scores);
  default: return scores;
  }
}

Value *both_scores(Builder *b, Value *second, bool is_probability, Transform transform) {
  Value *first = is_probability ? real_binary(b, OP_SUB, 1, second) : unary(b, OP_NEG, second);
  Value *scores = concat(b, VALUES(first, second), 1);
  // ONNX Runtime takes no softmax of a score that stands alone.
  return transform == SOFTMAX || transform == SOFTMAX_ZERO ? scores
                                                           : transformed(b, scores, transform);
}

// --- Labels

Value *class_labels(Node *node, const char *ints_name) {
  Texts texts = texts_attribute(node, "classlabels_strings");
  Ints ints = ints_attribute(node, ints_name);
  if (!texts.count == !ints.count)
    return reject(node, "it must have either 'classlabels_strings' or '%s'", ints_name);
  return texts.count ? list_of_texts(node, texts) : list_of_ints(node->b, ints);
}

Value *best_label(Builder *b, Value *labels, Value *scores) {
  const Dim *classes =
      require_equal(b, size_of(labels, 0), size_of(scores, 1), "it has {} labels for {} classes");
  if (b->ctx->failed) return b->ctx->poison;
  Generate g = begin_generate(b, element_of(labels), SHAPE(size_of(scores, 0)));
  Value *first = extract(b, scores, SHAPE(g.index.at[0], number(b, 0)));
  For k = begin_for(b, LOOP_SERIAL, number(b, 1), classes, VALUES(scalar(b, I64, 0), first));
  Value *score = extract(b, scores, SHAPE(g.index.at[0], k.i));
  Value *wins = less(b, k.carried.items[1], score);
  Value *best = choose(b, wins, dim_value(b, k.i, I64), k.carried.items[0]);
  best = end_for(b, k, VALUES(best, choose(b, wins, score, k.carried.items[1]))).items[0];
  return end_generate(b, g, extract(b, labels, SHAPE(bind(b, best))));
}

Value *label_above(Builder *b, Value *labels, Value *score, double bar) {
  return take(b, labels, 0, cast(b, real_binary(b, OP_LT, bar, flatten(b, score)), I64));
}
