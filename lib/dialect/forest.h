// graph.forest: decision trees, in one form whatever wrote them. See graph.def.
#pragma once

#include "dialect/graph.h"

/// The op's attributes, under the same names.
typedef struct Forest {
  Ints roots;
  // One entry for each branch.
  Ints features;
  Reals thresholds;
  Ints low, high, nan_is_high;
  // One entry for each leaf, and `leaf_width` weights.
  Ints targets;
  Reals weights;
  OpKind combine;
} Forest;

/// A root or a child is the number of a branch, or else this for a leaf. It is its own inverse.
static inline int64_t leaf_node(int64_t leaf) { return -1 - leaf; }
static inline bool is_leaf_node(int64_t node) { return node < 0; }
static inline int leaf_width(const Forest *f) { return f->weights.count / f->targets.count; }

/// [rows, features] give [rows, targets]. Requires x to have the features that the branches read.
Value *forest_scores(Builder *b, Value *x, const Forest *forest, int64_t targets);
Forest forest_of(const Op *op);
bool verify_forest(const Op *op);
