// The packer on random lifetimes and sizes, against a stacking that compares every pair.
#include "passes/memory/plan/pack.h"
#include "support/integer.h"
#include "unit.h"

enum { ROUNDS = 150, MAX_ITEMS = 40 };

static int64_t random_size(Random *random) {
  int kind = random_in(random, 0, 5);
  return kind < 2 ? kind : random_in(random, 1, 1 << (3 * kind));
}

static Packing random_packing(Arena *arena, Random *random, int count, int longest, int samples) {
  Item *items = NEW_ARRAY(arena, Item, count);
  for (Item *item = items; item < items + count; item++) {
    item->first = random_in(random, 0, count);
    item->last = item->first + random_in(random, 0, longest);
    for (int s = 0; s < samples; s++) item->size.at[s] = random_size(random);
  }
  Packing packing = {.items = items, .count = count, .samples = samples};
  for (int s = 0; s < samples; s++) packing.weights[s] = 1;
  return packing;
}

static bool share_a_moment(const Item *a, const Item *b) {
  return a->first <= b->last && b->first <= a->last;
}

static void assert_permutation(Arena *arena, Order order, int count) {
  bool *seen = NEW_ARRAY(arena, bool, count);
  assert_int_equal(order.count, count);
  FOR_EACH (item, order) {
    assert_in_range(item, 0, count - 1);
    assert_false(seen[item]);
    seen[item] = true;
  }
}

/// Stacks the items on their supports, at sizes that the packer never saw.
static void assert_disjoint_at_other_sizes(Arena *arena, Random *random, const Packing *packing,
                                           Order order) {
  const Order *supports = find_supports(arena, packing, order);
  int64_t begin[MAX_ITEMS] = {0}, end[MAX_ITEMS] = {0};
  for (int k = 0; k < order.count; k++) {
    int item = order.items[k];
    FOR_EACH (below, supports[item]) begin[item] = max_int(begin[item], end[below]);
    end[item] = begin[item] + random_size(random);

    int64_t lowest_free = 0;
    for (int j = 0; j < k; j++)
      if (share_a_moment(&packing->items[item], &packing->items[order.items[j]]))
        lowest_free = max_int(lowest_free, end[order.items[j]]);
    assert_int_equal(begin[item], lowest_free);
  }
}

static int64_t most_alive(const Packing *packing, int sample) {
  int64_t most = 0;
  for (const Item *a = packing->items; a < packing->items + packing->count; a++) {
    int64_t alive = 0;
    for (const Item *b = packing->items; b < packing->items + packing->count; b++)
      if (b->first <= a->first && a->first <= b->last) alive += b->size.at[sample];
    most = max_int(most, alive);
  }
  return most;
}

TEST(any_order_is_sound_at_any_size) {
  Random random = {1};
  for (int round = 0; round < ROUNDS; round++) {
    Arena arena = {0};
    int count = round % (MAX_ITEMS + 1), samples = 1 + round % 3;
    Packing packing = random_packing(&arena, &random, count, round % 13, samples);
    Order order = pack(&arena, &packing);
    assert_permutation(&arena, order, count);
    assert_disjoint_at_other_sizes(&arena, &random, &packing, order);
    for (int s = 0; s < samples; s++) {
      assert_int_equal(peak_of(&packing).at[s], most_alive(&packing, s));
      assert_true(height_of(&packing, order).at[s] >= most_alive(&packing, s));
    }
    arena_release(&arena);
  }
}

TEST(fixed_sizes_come_within_five_percent_of_the_peak) {
  Random random = {2};
  for (int round = 0; round < ROUNDS; round++) {
    Arena arena = {0};
    Packing packing = random_packing(&arena, &random, 100, 10, 1);
    int64_t height = height_of(&packing, pack(&arena, &packing)).at[0];
    assert_true(100 * height <= 105 * most_alive(&packing, 0));
    arena_release(&arena);
  }
}

TEST(a_crowd_too_dense_to_search_still_reuses_memory) {
  enum { COUNT = 20000, ALIVE = 1000 };
  Arena arena = {0};
  Item *items = NEW_ARRAY(&arena, Item, COUNT);
  for (int k = 0; k < COUNT; k++) items[k] = (Item){k, k + ALIVE - 1, {{3}}};
  Packing packing = {.items = items, .count = COUNT, .samples = 1, .weights = {1}};
  Order order = pack(&arena, &packing);
  assert_permutation(&arena, order, COUNT);
  assert_int_equal(height_of(&packing, order).at[0], 3 * ALIVE);
  arena_release(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(any_order_is_sound_at_any_size),
      cmocka_unit_test(fixed_sizes_come_within_five_percent_of_the_peak),
      cmocka_unit_test(a_crowd_too_dense_to_search_still_reuses_memory),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
