// Chooses who lies below whom in a block of memory. It knows nothing of the IR.
//
// The answer is an order, not offsets: an item starts where the last of the earlier items that
// share a moment with it ends. That is sound at any sizes. Sample sizes only decide which order
// wastes least.
#pragma once

#include <stdbool.h>

#include "support/vec.h"

enum { MAX_SAMPLES = 12 };

/// One number per sample.
typedef struct Sizes {
  int64_t at[MAX_SAMPLES];
} Sizes;

typedef struct Item {
  int first, last; // inclusive
  Sizes size;      // each from 0 to LARGEST_ITEM
} Item;

#define LARGEST_ITEM (INT64_C(1) << 40)

typedef struct Packing {
  const Item *items;
  int count, samples;
  /// What one wasted unit costs at each sample. The first sample should be the most lifelike.
  double weights[MAX_SAMPLES];
} Packing;

/// Positions in `items`.
typedef VEC(int) Order;

// stack.c

/// The most that is alive at once, which no order can beat.
Sizes peak_of(const Packing *packing);
/// For each item, the items on which it directly rests.
Order *find_supports(Arena *arena, const Packing *packing, Order order);
/// The room that an order needs.
Sizes height_of(const Packing *packing, Order order);

typedef struct Ranked {
  double key;
  int item;
} Ranked;
/// Least key first; ties go by item.
void sort_ranked(Ranked *entries, int count);
/// All the items, by the moment at which they begin, or end.
Ranked *rank_by_time(Arena *arena, const Packing *packing, bool by_last);

// pack.c

/// The best order that a search of bounded length finds. The same input gives the same order.
Order pack(Arena *arena, const Packing *packing);
