#include "support/vec.h"

#include <string.h>

void *vec_reserve(Arena *arena, void *items, int count, int *capacity, size_t item_size) {
  if (count < *capacity) return items;
  *capacity = count < 2 ? 2 * count + 2 : 2 * count;
  void *larger = arena_allocate(arena, (size_t)*capacity * item_size);
  if (count) memcpy(larger, items, (size_t)count * item_size);
  return larger;
}
