// Growable arrays whose storage lives in an arena. A zeroed one is empty.
#pragma once

#include <stdint.h>

#include "support/arena.h"

#define VEC(T)                                                                                     \
  struct {                                                                                         \
    T *items;                                                                                      \
    int count, capacity;                                                                           \
  }

/// Storage with room for one more item than `count`: `items` itself, or a larger copy.
void *vec_reserve(Arena *arena, void *items, int count, int *capacity, size_t item_size);

#define PUSH(arena, vec, ...)                                                                      \
  do {                                                                                             \
    __typeof__(*(vec).items) pushed_ = (__VA_ARGS__);                                              \
    (vec).items = vec_reserve(arena, (vec).items, (vec).count, &(vec).capacity, sizeof pushed_);   \
    (vec).items[(vec).count++] = pushed_;                                                          \
  } while (0)

/// Binds `item` to a copy of each element in turn. `break` and `continue` work as usual, and
/// elements pushed meanwhile are visited too: `vec` is evaluated anew for each.
#define FOR_EACH(item, vec)                                                                        \
  for (int item##_at = 0, item##_go = 1; item##_go && item##_at < (vec).count; item##_at++)        \
    for (__typeof__(*(vec).items) item = (item##_go = 0, (vec).items[item##_at]); !item##_go;      \
         item##_go = 1)

/// A list of type `List` that borrows its arguments until the end of the enclosing block.
#define LIST_OF(List, T, ...)                                                                      \
  ((List){(T[]){__VA_ARGS__}, (int)(sizeof((T[]){__VA_ARGS__}) / sizeof(T)), 0})

typedef VEC(int64_t) Ints;
#define INTS(...) LIST_OF(Ints, int64_t, __VA_ARGS__)
