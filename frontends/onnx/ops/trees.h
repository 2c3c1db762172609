// Decision trees as ONNX's three operators describe them, and their way into a graph.forest.
#pragma once

#include "dialect/forest.h"
#include "frontends/onnx/node.h"

/// In the order of TreeEnsemble's numbers.
typedef enum Mode {
  MODE_LEQ,
  MODE_LT,
  MODE_GTE,
  MODE_GT,
  MODE_EQ,
  MODE_NEQ,
  MODE_MEMBER,
  MODE_COUNT
} Mode;

typedef struct Branch {
  int position; // in the operator's lists
  Mode mode;
  bool nan_is_true;
  int feature;
  int first_value, value_count; // among the trees' values: its threshold, or its members
  int if_true, if_false;        // see `leaf_node`
} Branch;

typedef struct Vote {
  int leaf, target;
  double weight;
} Vote;

/// Every number in it is in range, but the branches may form cycles.
typedef struct Trees {
  Ints roots;
  VEC(Branch) branches;
  Reals values;
  int leaves, targets;
  VEC(Vote) votes;
} Trees;

/// [rows, targets]: the weights of the leaves that each row of x reaches, combined. A target that
/// none of them speaks of scores 0.
Value *tree_scores(Node *node, Value *x, const Trees *trees, OpKind combiner);
