#include "passes/analysis/forest_order.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "support/integer.h"

enum { MOST_COPIES = 1 << 24 };

/// Parents come first, as their numbers are greater.
static int compare_branches(const void *left, const void *right) {
  return ((const Place *)right)->branch - ((const Place *)left)->branch;
}

static int compare_levels(const void *left, const void *right) {
  int gap = ((const Place *)left)->level - ((const Place *)right)->level;
  return gap ? gap : compare_branches(left, right);
}

static int compare_ints(const void *left, const void *right) {
  int64_t x = *(const int64_t *)left, y = *(const int64_t *)right;
  return (x > y) - (x < y);
}

/// `levels` has, for each branch, 0 or one more than its level in this tree. It is left zeroed.
static int order_tree(ForestOrder *order, const Forest *f, int64_t root, int *levels,
                      Arena *arena) {
  if (is_leaf_node(root)) return 0;
  int start = order->places.count;
  PUSH(arena, order->places, (Place){(int)root, 0});
  levels[root] = 1;
  for (int k = start; k < order->places.count; k++) {
    int branch = order->places.items[k].branch;
    Ints children = INTS(f->low.items[branch], f->high.items[branch]);
    FOR_EACH (child, children) {
      if (is_leaf_node(child) || levels[child]) continue;
      levels[child] = 1;
      PUSH(arena, order->places, (Place){(int)child, 0});
    }
  }
  Place *places = order->places.items + start;
  size_t count = (size_t)(order->places.count - start);
  qsort(places, count, sizeof(Place), compare_branches);
  for (Place *place = places; place < places + count; place++) {
    place->level = levels[place->branch] - 1;
    levels[place->branch] = 0;
    Ints children = INTS(f->low.items[place->branch], f->high.items[place->branch]);
    FOR_EACH (child, children)
      if (!is_leaf_node(child)) levels[child] = (int)max_int(levels[child], place->level + 2);
  }
  qsort(places, count, sizeof(Place), compare_levels);
  return places[count - 1].level + 1;
}

int64_t column_name(const Forest *f, int branch) {
  return 2 * f->features.items[branch] + !!f->nan_is_high.items[branch];
}

static Ints find_columns(const Forest *f, Arena *arena) {
  Ints columns = {0};
  Map seen = {0};
  for (int k = 0; k < f->features.count; k++) {
    int64_t name = column_name(f, k);
    if (map_get_bytes(&seen, &name, sizeof name)) continue;
    map_put_bytes(arena, &seen, &name, sizeof name, f);
    PUSH(arena, columns, name);
  }
  if (columns.count) qsort(columns.items, (size_t)columns.count, sizeof(int64_t), compare_ints);
  return columns;
}

ForestOrder order_forest(const Op *op, const Forest *f, Arena *arena) {
  ForestOrder order = {.columns = find_columns(f, arena)};
  int *levels = NEW_ARRAY(arena, int, f->features.count);
  FOR_EACH (root, f->roots) {
    if (order.places.count - f->features.count > MOST_COPIES) {
      fail(op->ctx, op->location, "its trees share over %d branches with each other", MOST_COPIES);
      break;
    }
    PUSH(arena, order.starts, order.places.count);
    PUSH(arena, order.depths, order_tree(&order, f, root, levels, arena));
  }
  PUSH(arena, order.starts, order.places.count);
  return order;
}

int column_of(const ForestOrder *order, const Forest *f, int branch) {
  const int64_t *found = bsearch(&(int64_t){column_name(f, branch)}, order->columns.items,
                                 (size_t)order->columns.count, sizeof(int64_t), compare_ints);
  return (int)(found - order->columns.items);
}

double narrowed_threshold(double threshold, Element element) {
  if (element == F64 || !isfinite(threshold)) return threshold;
  if (fabs(threshold) > FLT_MAX) return threshold > 0 ? FLT_MAX : -INFINITY;
  float nearest = (float)threshold;
  return nearest <= threshold ? nearest : nextafterf(nearest, -INFINITY);
}
