// A region allocator: many allocations, one release.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct ArenaChunk ArenaChunk;

/// A zeroed Arena is empty and ready.
typedef struct Arena {
  ArenaChunk *chunks;
  char *next, *end;
  ArenaChunk *scratch; // of other arenas that are in use under this one's guard
  bool exhausted;
} Arena;

/// Zeroed memory, aligned for any scalar. If there is none, it escapes: see guard.h. A size that
/// a model controls, such as a tensor's, goes through `blob_allocate`, which names the node.
void *arena_allocate(Arena *arena, size_t size);
char *arena_copy_text(Arena *arena, const char *text, size_t length);
/// Makes every later allocation escape.
void arena_exhaust(Arena *arena);
void arena_release(Arena *arena);

#define NEW(arena, T) ((T *)arena_allocate(arena, sizeof(T)))
#define NEW_ARRAY(arena, T, count) ((T *)arena_allocate(arena, sizeof(T) * (size_t)(count)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
