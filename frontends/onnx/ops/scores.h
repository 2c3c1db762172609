// What the models of ai.onnx.ml share: rows of features go in, and scores and labels come out.
#pragma once

#include "frontends/onnx/node.h"

/// Input 0, which must hold numbers.
Value *numeric_input(Node *node);
/// The same as [rows, features]. A list is one row.
Value *rows_input(Node *node);
/// The floats of an attribute, of which there must be `count`.
Value *counted_reals(Node *node, const char *name, int64_t count);

/// In the order of TreeEnsemble's numbers.
typedef enum Transform { NO_TRANSFORM, SOFTMAX, LOGISTIC, SOFTMAX_ZERO, PROBIT } Transform;
Transform transform_attribute(Node *node);
/// `scores` is [rows, classes].
Value *transformed(Builder *b, Value *scores, Transform transform);
/// The transformed scores of two classes, from the second's alone. The first has what is left of 1
/// if that is a probability, and else its negation.
Value *both_scores(Builder *b, Value *second, bool is_probability, Transform transform);

/// The attribute `classlabels_strings`, or else the one of this name.
Value *class_labels(Node *node, const char *ints_name);
/// For each row, the label of its first greatest score.
Value *best_label(Builder *b, Value *labels, Value *scores);
/// The second label where the one score of a row is above `bar`, and else the first.
Value *label_above(Builder *b, Value *labels, Value *score, double bar);
