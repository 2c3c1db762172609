// A forest as the constants that its walks read.
//
// A row's features become keys: unsigned integers in the same order, with a NaN at the end that its
// column says. A node is a record of a key, a column and a distance, and one step is
//
//   at += distance[at] + (keys[column[at]] > key[at])
//
// So the children of a branch are neighbours. A leaf has no distance, and a column whose key is
// always 0, so a walk that has arrived stays. Its key is free to hold its weight, or its number.
// With {in_place} there are no keys: a record names its column, and each step converts a feature.
//
// The top levels of a tree may be a list of tests instead, which vectors of rows go through. A row
// is marked with where it would arrive by going low from now on, and each test is
//
//   if mark == from && keys[column] >= key: mark = to
//
// A mark is a record, from which a walk goes on. If nothing is left to walk, it is the weight.
#pragma once

#include "passes/analysis/forest_order.h"
#include "passes/lower/lowering.h"

enum { TREE_START, TREE_DEPTH, TREE_TARGET, TREE_FIRST_TEST, TREE_END_TEST, TREE_FIELDS };
/// The key is in the order of signed integers.
enum { TEST_FROM, TEST_COLUMN, TEST_KEY, TEST_TO, TEST_FIELDS };

typedef struct WalkTables {
  Element key;
  int column_count; // the last is that of the leaves
  int column_pitch; // keys from one column to the next. A record's column is multiplied by it
  int record_count, record_bytes;
  int depth; // of the deepest tree
  int width; // of a leaf's weights, with padding for vectors
  Value *columns;
  Value *keys, *fields; // the records, under two types: a column and a distance follow each key
  Value *trees;         // a tree's start is its root, or the first mark
  Value *tests;         // NULL if no level is compared
  bool marks_weights;
  Value *ways, *group_depths; // the roots of the trees that walk in step, group by group
  Value *slots;               // the ways, in the order in which their weights are added
  // Where each leaf holds its one weight, and each tree has one target, the slots are in the order
  // of the targets, and this has the first of each. Otherwise it is NULL.
  Value *first_slots;
  Value *weights, *targets; // of the leaves, otherwise. No targets mean that all start at 0
} WalkTables;

WalkTables walk_tables(Lowering *l, const Op *op);
/// The key of a float, as a signed integer of its size.
Value *signed_key(Builder *b, Value *x, Value *nan_is_high);
/// Turns the order of signed integers into that of unsigned ones.
Value *unsigned_key(Builder *b, Value *key);
