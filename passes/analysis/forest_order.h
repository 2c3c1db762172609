// The branches of a forest in the order in which a walk can meet them.
#pragma once

#include "dialect/forest.h"

/// A branch of one tree. Its level is the longest way to it, since branches may share a child.
typedef struct Place {
  int branch, level;
} Place;

typedef struct ForestOrder {
  VEC(Place) places; // tree by tree, and in each by level
  Ints starts;       // of each tree among the places, and then their end
  Ints depths;       // of each tree: the most branches on a way through it
  // A column is a feature and the side that its NaN takes: 2 * feature + nan_is_high.
  Ints columns; // those that some branch reads, in order
} ForestOrder;

/// Fails if the trees share so many branches that their copies would not fit in memory.
ForestOrder order_forest(const Op *op, const Forest *f, Arena *arena);
int64_t column_name(const Forest *f, int branch);
/// The position among the columns of the one that this branch reads.
int column_of(const ForestOrder *order, const Forest *f, int branch);
/// The greatest number of this type that is at most the threshold, which divides the type's numbers
/// just as that does.
double narrowed_threshold(double threshold, Element element);
