// Arenas, lists, maps, texts and integer helpers.
#include <stdalign.h>
#include <string.h>

#include "support/integer.h"
#include "support/map.h"
#include "support/text.h"
#include "support/vec.h"
#include "unit.h"

TEST(allocations_are_zeroed_aligned_and_apart) {
  enum { COUNT = 300 };
  Arena arena = {0};
  Random random = {1};
  unsigned char *blocks[COUNT];
  size_t sizes[COUNT];
  for (int k = 0; k < COUNT; k++) {
    sizes[k] = (size_t)random_in(&random, 1, k % 100 ? 3000 : 3000000);
    blocks[k] = arena_allocate(&arena, sizes[k]);
    assert_int_equal((uintptr_t)blocks[k] % alignof(max_align_t), 0);
    assert_int_equal(blocks[k][0] | blocks[k][sizes[k] - 1], 0);
    memset(blocks[k], k % 255 + 1, sizes[k]);
  }
  for (int k = 0; k < COUNT; k++) {
    assert_int_equal(blocks[k][0], k % 255 + 1);
    assert_int_equal(blocks[k][sizes[k] - 1], k % 255 + 1);
  }
  arena_release(&arena);
}

TEST(pushing_to_a_borrowed_list_copies_it) {
  Arena arena = {0};
  Ints borrowed = INTS(0, 1, 2), grown = borrowed;
  for (int k = 3; k < 1000; k++) PUSH(&arena, grown, k);
  assert_ptr_not_equal(grown.items, borrowed.items);
  assert_int_equal(grown.count, 1000);
  for (int k = 0; k < grown.count; k++) assert_int_equal(grown.items[k], k);
  arena_release(&arena);
}

TEST(for_each_sees_pushes_and_obeys_break_and_continue) {
  Arena arena = {0};
  Ints list = INTS(1, 2);
  int64_t sum = 0;
  FOR_EACH (item, list) {
    PUSH(&arena, list, item + 2);
    if (item == 2) continue;
    if (item == 5) break;
    sum += item;
  }
  assert_int_equal(sum, 1 + 3 + 4);
  arena_release(&arena);
}

TEST(maps_agree_with_an_array) {
  enum { KEYS = 2000 };
  Arena arena = {0};
  Map by_identity = {0}, by_content = {0};
  Random random = {2};
  const char *expected[KEYS] = {0}, values[8] = {0};
  for (int step = 0; step < 5 * KEYS; step++) {
    int key = random_in(&random, 0, KEYS - 1);
    assert_ptr_equal(map_get(&by_identity, &expected[key]), expected[key]);
    assert_ptr_equal(map_get_bytes(&by_content, &key, sizeof key), expected[key]);
    expected[key] = &values[step % COUNT_OF(values)];
    map_put(&arena, &by_identity, &expected[key], expected[key]);
    map_put_bytes(&arena, &by_content, &key, sizeof key, expected[key]);
  }
  arena_release(&arena);
}

TEST(a_prefix_is_another_key) {
  Arena arena = {0};
  Map map = {0};
  map_put_text(&arena, &map, "ab", "long");
  map_put_text(&arena, &map, "", "empty");
  assert_null(map_get_text(&map, "a"));
  assert_string_equal(map_get_text(&map, "ab"), "long");
  assert_string_equal(map_get_text(&map, ""), "empty");
  arena_release(&arena);
}

TEST(text_grows_and_stays_terminated) {
  Arena arena = {0};
  Text text = {.arena = &arena};
  assert_string_equal(text_string(&text), "");
  for (int k = 0; k < 1000; k++) {
    text_printf(&text, "%03d", k);
    text_append(&text, ",");
    assert_int_equal(strlen(text_string(&text)), 4 * (k + 1));
  }
  assert_string_equal(text_string(&text) + text.length - 8, "998,999,");
  assert_int_equal(strlen(arena_printf(&arena, "%5000d", 1)), 5000);
  arena_release(&arena);
}

TEST(divisions_round_as_named) {
  for (int64_t a = -20; a <= 20; a++) {
    for (int64_t b = 1; b <= 7; b++) {
      assert_in_range(a - floor_div(a, b) * b, 0, b - 1);
      assert_in_range(ceil_div(a, b) * b - a, 0, b - 1);
      assert_in_range(round_up(a, b) - a, 0, b - 1);
      assert_int_equal(round_up(a, b) % b, 0);
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(allocations_are_zeroed_aligned_and_apart),
      cmocka_unit_test(pushing_to_a_borrowed_list_copies_it),
      cmocka_unit_test(for_each_sees_pushes_and_obeys_break_and_continue),
      cmocka_unit_test(maps_agree_with_an_array),
      cmocka_unit_test(a_prefix_is_another_key),
      cmocka_unit_test(text_grows_and_stays_terminated),
      cmocka_unit_test(divisions_round_as_named),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
