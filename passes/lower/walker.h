// What the two ways through a forest's tables share: keys, steps and weights.
#pragma once

#include "passes/lower/walk_tables.h"

typedef struct Walker {
  Lowering *l;
  Builder *b;
  const LoopBody *body;
  const Schedule *s;
  WalkTables t;
  Element real, word; // the second holds a position
  const Dim *rows, *trees, *targets;
  const Dim *tile_keys; // the keys of all columns, for one tile
  int64_t sum_pitch;    // the targets of a row, and room for the padding of the last leaf
} Walker;

/// What the tables vouch for: the integer lies between 0 and `high`.
const Dim *position_up_to(Builder *b, Value *integer, const Dim *high);
/// Of a table whose rows have this many fields.
Value *table_entry(Builder *b, Value *table, const Dim *row, int fields, int field);

/// Keys are [column, row] from `start` on. Those that vectors compare are signed. Either buffer may
/// be NULL.
typedef struct Keys {
  Value *walked, *compared;
  const Dim *start;
} Keys;
/// The signed key of a row of the forest's operand, in the column of this name.
Value *feature_key(const Walker *w, const Dim *row, Value *column);
Value *least_key(const Walker *w);
void store_key(const Walker *w, Keys keys, const Dim *column, const Dim *row, Value *key);

/// Walks that advance in step. The k-th reads the keys of row `k * spread`, counted from `first`.
/// With no keys, all read that row of the forest's operand.
typedef struct Walks {
  Value *keys;
  const Dim *first;
  int spread;
  Values places;
  int level;        // at which they stand
  Value *depth;     // of their deepest tree
  const Dim *ahead; // the record from which each step fetches {lines} more, or NULL
} Walks;
/// Takes them to their leaves, and gives what those hold in place of a key.
Values emit_walks(const Walker *w, Walks walks);

Value *no_weight(const Walker *w);
Value *combined(const Walker *w, Value *sum, Value *weight);
void clear_sums(const Walker *w, Value *sums);
void add_weight(const Walker *w, Value *weight, Value *sums, const Dim *at);
/// For a leaf that holds its number. The row's targets start at `offset`.
void add_leaf(const Walker *w, Value *found, Value *sums, const Dim *offset);

// --- walk_tiles.c

void emit_tiles(const Walker *w);
