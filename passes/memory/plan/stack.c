// What follows from an order of items: who rests on whom, and how high the stack gets.
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "passes/memory/plan/pack.h"
#include "support/integer.h"

static int compare_ranked(const void *left, const void *right) {
  const Ranked *a = left, *b = right;
  if (a->key != b->key) return a->key < b->key ? -1 : 1;
  return (a->item > b->item) - (a->item < b->item);
}

void sort_ranked(Ranked *entries, int count) {
  if (count > 1) qsort(entries, count, sizeof *entries, compare_ranked);
}

Ranked *rank_by_time(Arena *arena, const Packing *packing, bool by_last) {
  Ranked *ranked = NEW_ARRAY(arena, Ranked, packing->count);
  for (int k = 0; k < packing->count; k++)
    ranked[k] = (Ranked){by_last ? packing->items[k].last : packing->items[k].first, k};
  sort_ranked(ranked, packing->count);
  return ranked;
}

Sizes peak_of(const Packing *packing) {
  Arena scratch = {0};
  const Ranked *births = rank_by_time(&scratch, packing, false);
  const Ranked *death = rank_by_time(&scratch, packing, true);
  Sizes alive = {0}, peak = {0};
  for (const Ranked *birth = births; birth < births + packing->count; birth++) {
    for (; death->key < birth->key; death++)
      for (int s = 0; s < packing->samples; s++)
        alive.at[s] -= packing->items[death->item].size.at[s];
    for (int s = 0; s < packing->samples; s++) {
      alive.at[s] += packing->items[birth->item].size.at[s];
      peak.at[s] = max_int(peak.at[s], alive.at[s]);
    }
  }
  arena_release(&scratch);
  return peak;
}

enum { GROUND = -1 };

/// From moment `start` until the next roof's, `item` is the topmost so far.
typedef struct Roof {
  int start, item;
} Roof;

typedef struct Skyline {
  Roof *roofs;
  int count;
} Skyline;

static int roof_at(const Skyline *skyline, int moment) {
  int low = 0, high = skyline->count - 1;
  while (low < high) {
    int middle = (low + high + 1) / 2;
    if (skyline->roofs[middle].start <= moment)
      low = middle;
    else
      high = middle - 1;
  }
  return low;
}

/// Lays an item over the roofs from `left` to `right`, of which the outer two may stay in part.
static void cover(Skyline *skyline, int left, int right, const Item *item, int position) {
  Roof *roofs = skyline->roofs;
  Roof added[2] = {{item->first, position}, {item->last + 1, roofs[right].item}};
  int tail = skyline->count - right - 1;
  int count = tail && roofs[right + 1].start == item->last + 1 ? 1 : 2;
  int at = roofs[left].start < item->first ? left + 1 : left;
  memmove(roofs + at + count, roofs + right + 1, tail * sizeof *roofs);
  memcpy(roofs + at, added, count * sizeof *roofs);
  skyline->count = at + count + tail;
}

// An item hides the roofs that it rests on, so there are only about three supports per item, even
// where every item shares a moment with every other.
Order *find_supports(Arena *arena, const Packing *packing, Order order) {
  Order *supports = NEW_ARRAY(arena, Order, packing->count);
  Skyline skyline = {NEW_ARRAY(arena, Roof, 2 * packing->count + 1), 1};
  skyline.roofs[0] = (Roof){INT_MIN, GROUND};
  FOR_EACH (position, order) {
    const Item *item = &packing->items[position];
    int left = roof_at(&skyline, item->first), right = roof_at(&skyline, item->last);
    for (int k = left; k <= right; k++)
      if (skyline.roofs[k].item != GROUND) PUSH(arena, supports[position], skyline.roofs[k].item);
    cover(&skyline, left, right, item, position);
  }
  return supports;
}

Sizes height_of(const Packing *packing, Order order) {
  Arena scratch = {0};
  const Order *supports = find_supports(&scratch, packing, order);
  Sizes *ends = NEW_ARRAY(&scratch, Sizes, packing->count), height = {0};
  FOR_EACH (position, order) {
    for (int s = 0; s < packing->samples; s++) {
      int64_t offset = 0;
      FOR_EACH (below, supports[position]) offset = max_int(offset, ends[below].at[s]);
      ends[position].at[s] = offset + packing->items[position].size.at[s];
      height.at[s] = max_int(height.at[s], ends[position].at[s]);
    }
  }
  arena_release(&scratch);
  return height;
}
