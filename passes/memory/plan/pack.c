// The search for an order of items that is low at all the samples at once.
//
// Items are wedged in one at a time, each between two of those that share a moment with it,
// lifting whatever lies above. It goes where the tallest stack through it is least. An item that
// makes the whole taller than the peak is blamed, and goes in earlier on the next attempt.
#include "passes/memory/plan/pack.h"

#include <math.h>

#include "support/integer.h"

enum {
  MAX_ATTEMPTS = 300,
  MAX_CONFLICTS = 4000000,
  // In visits to a neighbour. Counting them, not time, keeps the result the same everywhere.
  BASE_EFFORT = 3000000,
  EFFORT_PER_ITEM = 300,
};
static const double GOOD_ENOUGH = 0.002; // of the peak

enum { BELOW, ABOVE };

typedef struct Node {
  bool placed, queued;
  Order links[2];  // its neighbours on each side, less those that others imply
  Sizes beyond[2]; // the tallest stack on each side of it
} Node;

typedef struct Search {
  const Packing *packing;
  Arena *arena;
  Order *conflicts;
  Sizes peak;
  int64_t effort; // what is left
  uint64_t random;
  double *urgency; // of each item; the most urgent goes in first

  // Of the current attempt.
  Node *nodes;
  Sizes height;
  Ranked *neighbours;
  Sizes *rest; // for each cut among the neighbours, the tallest stack above it
  Order queue;
} Search;

static double waste(const Packing *packing, const Sizes *height, const Sizes *peak) {
  double sum = 0;
  for (int s = 0; s < packing->samples; s++)
    sum += packing->weights[s] * (double)max_int(height->at[s] - peak->at[s], 0);
  return sum;
}

static double weigh(const Packing *packing, const Sizes *sizes) {
  return waste(packing, sizes, &(Sizes){0});
}

/// In [0, 1).
static double next_random(Search *search) {
  search->random = search->random * 6364136223846793005U + 1442695040888963407U;
  return (double)(search->random >> 11) * 0x1p-53;
}

/// For each item, those that share a moment with it. NULL if there are too many such pairs.
static Order *find_conflicts(Arena *arena, const Packing *packing) {
  const Ranked *births = rank_by_time(arena, packing, false);
  Order *conflicts = NEW_ARRAY(arena, Order, packing->count);
  int pairs = 0;
  for (int k = 0; k < packing->count; k++) {
    int item = births[k].item;
    for (int j = k + 1; j < packing->count && births[j].key <= packing->items[item].last; j++) {
      if (++pairs > MAX_CONFLICTS / 2) return NULL;
      PUSH(arena, conflicts[item], births[j].item);
      PUSH(arena, conflicts[births[j].item], item);
    }
  }
  return conflicts;
}

static Order order_of(Arena *arena, Ranked *ranked, int count) {
  sort_ranked(ranked, count);
  Order order = {NEW_ARRAY(arena, int, count), count, count};
  for (int k = 0; k < count; k++) order.items[k] = ranked[k].item;
  return order;
}

/// A fair order in n log n, however crowded: items of like size take turns in lanes, as variables
/// do in registers, and the lanes of the largest lie lowest.
static Order order_in_lanes(Arena *arena, const Packing *packing) {
  enum { CLASSES = 64 };
  const Ranked *births = rank_by_time(arena, packing, false);
  const Ranked *death = rank_by_time(arena, packing, true);
  Ranked *lanes = NEW_ARRAY(arena, Ranked, packing->count);
  int *class_of = NEW_ARRAY(arena, int, packing->count);
  Order vacated[CLASSES] = {0};
  for (int k = 0; k < packing->count; k++) {
    int item = births[k].item;
    for (; death->key < births[k].key; death++)
      PUSH(arena, vacated[class_of[death->item]], death->item);
    class_of[item] = __builtin_clzll(packing->items[item].size.at[0] | 1);
    Order *vacant = &vacated[class_of[item]];
    double fresh = (double)class_of[item] * packing->count + k;
    lanes[item] = (Ranked){vacant->count ? lanes[vacant->items[--vacant->count]].key : fresh, item};
  }
  return order_of(arena, lanes, packing->count);
}

/// Raises `stack` to the tallest one that `item` starts on the given side. False if it was as tall.
static bool raise_to(const Search *search, Sizes *stack, int item, int side) {
  const Sizes *beyond = &search->nodes[item].beyond[side];
  const Sizes *size = &search->packing->items[item].size;
  bool raised = false;
  for (int s = 0; s < search->packing->samples; s++) {
    // No item is flat at the first sample, so that offsets there tell who is below whom.
    int64_t reach = beyond->at[s] + (s == 0 && size->at[0] == 0 ? 1 : size->at[s]);
    raised |= reach > stack->at[s];
    stack->at[s] = max_int(stack->at[s], reach);
  }
  return raised;
}

/// Tells the items on one side of `start` what now lies on their other side.
static void spread(Search *search, int start, int side) {
  search->queue.count = 0;
  PUSH(search->arena, search->queue, start);
  FOR_EACH (item, search->queue) {
    search->nodes[item].queued = false;
    search->effort -= search->nodes[item].links[side].count;
    if (search->effort < 0) return;
    FOR_EACH (next, search->nodes[item].links[side]) {
      Node *node = &search->nodes[next];
      if (!raise_to(search, &node->beyond[!side], item, !side) || node->queued) continue;
      node->queued = true;
      PUSH(search->arena, search->queue, next);
    }
  }
}

static bool overlap(const Item *a, const Item *b) {
  return a->first <= b->last && b->first <= a->last;
}

/// Neighbours come nearest first. One that overlaps a nearer one is already beyond that one.
static void link_neighbour(Search *search, int item, int side, int neighbour) {
  const Item *items = search->packing->items;
  Node *node = &search->nodes[item];
  FOR_EACH (nearer, node->links[side]) {
    search->effort--;
    if (overlap(&items[nearer], &items[neighbour])) return;
  }
  PUSH(search->arena, node->links[side], neighbour);
  PUSH(search->arena, search->nodes[neighbour].links[!side], item);
  raise_to(search, &node->beyond[side], neighbour, side);
}

/// Lists the placed items that conflict with `item`, lowest first.
static int gather_neighbours(Search *search, int item) {
  int count = 0;
  FOR_EACH (other, search->conflicts[item]) {
    const Node *node = &search->nodes[other];
    if (node->placed)
      search->neighbours[count++] = (Ranked){(double)node->beyond[BELOW].at[0], other};
  }
  sort_ranked(search->neighbours, count);
  search->effort -= 1 + search->conflicts[item].count;
  return count;
}

/// How many of the neighbours should lie below `item`. Sets `tallest` to the stack through it.
static int choose_cut(Search *search, int item, int count, Sizes *tallest) {
  const Packing *packing = search->packing;
  search->rest[count] = (Sizes){0};
  for (int cut = count - 1; cut >= 0; cut--) {
    search->rest[cut] = search->rest[cut + 1];
    raise_to(search, &search->rest[cut], search->neighbours[cut].item, ABOVE);
  }
  Sizes base = {0}, through = {0};
  int best = 0;
  double least_growth = INFINITY, least_height = INFINITY;
  for (int cut = 0; cut <= count; cut++) {
    if (cut) raise_to(search, &base, search->neighbours[cut - 1].item, BELOW);
    for (int s = 0; s < packing->samples; s++)
      through.at[s] = base.at[s] + packing->items[item].size.at[s] + search->rest[cut].at[s];
    double growth = waste(packing, &through, &search->height), height = weigh(packing, &through);
    if (growth > least_growth || (growth == least_growth && height > least_height)) continue;
    best = cut;
    least_growth = growth;
    least_height = height;
    *tallest = through;
  }
  return best;
}

static void wedge_in(Search *search, int item) {
  Sizes tallest = {0};
  int count = gather_neighbours(search, item), cut = choose_cut(search, item, count, &tallest);
  for (int k = cut - 1; k >= 0; k--)
    link_neighbour(search, item, BELOW, search->neighbours[k].item);
  for (int k = cut; k < count; k++) link_neighbour(search, item, ABOVE, search->neighbours[k].item);
  search->nodes[item].placed = true;
  spread(search, item, ABOVE);
  spread(search, item, BELOW);

  double blame = waste(search->packing, &tallest, &search->peak);
  if (blame > GOOD_ENOUGH * weigh(search->packing, &search->peak))
    search->urgency[item] *= 1 + next_random(search);
  for (int s = 0; s < search->packing->samples; s++)
    search->height.at[s] = max_int(search->height.at[s], tallest.at[s]);
}

/// False if the effort ran out. Otherwise `ranked` holds each item's offset at the first sample.
static bool attempt(Search *search, Ranked *ranked) {
  int count = search->packing->count;
  for (int k = 0; k < count; k++) {
    Node *node = &search->nodes[k];
    *node = (Node){.links = {node->links[BELOW], node->links[ABOVE]}};
    node->links[BELOW].count = node->links[ABOVE].count = 0;
    ranked[k] = (Ranked){-search->urgency[k], k};
  }
  sort_ranked(ranked, count);
  search->height = search->peak;
  for (int k = 0; k < count && search->effort >= 0; k++) wedge_in(search, ranked[k].item);
  for (int k = 0; k < count; k++)
    ranked[k] = (Ranked){(double)search->nodes[k].beyond[BELOW].at[0], k};
  return search->effort >= 0;
}

/// Large items are urgent, and so, to a degree that varies between restarts, are long-lived ones.
static void restart(Search *search, int number) {
  for (int k = 0; k < search->packing->count; k++) {
    const Item *item = &search->packing->items[k];
    double size = weigh(search->packing, &item->size), crowd = 1 + search->conflicts[k].count;
    search->urgency[k] = size * (number % 3 == 0 ? 1 : number % 3 == 1 ? crowd : sqrt(crowd));
  }
}

static Order improve(Search *search, Order best) {
  enum { ATTEMPTS_PER_RESTART = 20 };
  const Packing *packing = search->packing;
  Ranked *ranked = NEW_ARRAY(search->arena, Ranked, packing->count);
  Sizes height = height_of(packing, best);
  double least = waste(packing, &height, &search->peak);
  double enough = GOOD_ENOUGH * weigh(packing, &search->peak);
  for (int k = 0; k < MAX_ATTEMPTS && least > enough; k++) {
    if (k % ATTEMPTS_PER_RESTART == 0) restart(search, k / ATTEMPTS_PER_RESTART);
    if (!attempt(search, ranked)) break;
    if (waste(packing, &search->height, &search->peak) >= least) continue;
    least = waste(packing, &search->height, &search->peak);
    best = order_of(search->arena, ranked, packing->count);
  }
  return best;
}

Order pack(Arena *arena, const Packing *packing) {
  Arena scratch = {0};
  int count = packing->count;
  Search search = {
      .packing = packing,
      .arena = &scratch,
      .peak = peak_of(packing),
      .effort = BASE_EFFORT + (int64_t)EFFORT_PER_ITEM * count,
      .urgency = NEW_ARRAY(&scratch, double, count),
      .nodes = NEW_ARRAY(&scratch, Node, count),
      .neighbours = NEW_ARRAY(&scratch, Ranked, count),
      .rest = NEW_ARRAY(&scratch, Sizes, count + 1),
      .conflicts = find_conflicts(&scratch, packing),
  };
  Order best = order_in_lanes(&scratch, packing), kept = {0};
  if (search.conflicts) best = improve(&search, best);
  FOR_EACH (item, best) PUSH(arena, kept, item);
  arena_release(&scratch);
  return kept;
}
