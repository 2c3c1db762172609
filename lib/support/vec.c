#include "support/vec.h"

#include <string.h>

void *vec_reserve(Arena *arena, void *items, int count, int *capacity, size_t item_size) {
  if (count < *capacity) return items;
  int room = count < 2 ? 2 * count + 2 : 2 * count;
  void *larger = arena_allocate(arena, (size_t)room * item_size);
  *capacity = room;
  if (count) memcpy(larger, items, (size_t)count * item_size);
  return larger;
}
