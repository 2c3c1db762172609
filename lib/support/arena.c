#include "support/arena.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "support/guard.h"

enum { CHUNK_BYTES = 256 * 1024 };

struct ArenaChunk {
  ArenaChunk *next;
  ArenaChunk *next_scratch, **link; // its place in the `scratch` of the guard's arena, if any
  max_align_t payload[];
};

static char *add_chunk(Arena *arena, size_t size) {
  ArenaChunk *chunk = arena->exhausted ? NULL : calloc(1, sizeof *chunk + size);
  if (!chunk) escape(NULL);
  chunk->next = arena->chunks;
  arena->chunks = chunk;
  Arena *keeper = innermost_guard() ? innermost_guard()->arena : NULL;
  if (keeper && keeper != arena) {
    chunk->link = &keeper->scratch;
    chunk->next_scratch = keeper->scratch;
    if (keeper->scratch) keeper->scratch->link = &chunk->next_scratch;
    keeper->scratch = chunk;
  }
  return (char *)chunk->payload;
}

static void free_chunk(ArenaChunk *chunk) {
  if (chunk->link) *chunk->link = chunk->next_scratch;
  if (chunk->next_scratch) chunk->next_scratch->link = chunk->link;
  free(chunk);
}

void *arena_allocate(Arena *arena, size_t size) {
  size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
  if (size > CHUNK_BYTES / 4) return add_chunk(arena, size);
  if (!arena->next || size > (size_t)(arena->end - arena->next)) {
    arena->next = add_chunk(arena, CHUNK_BYTES);
    arena->end = arena->next + CHUNK_BYTES;
  }
  void *memory = arena->next;
  arena->next += size;
  return memory;
}

char *arena_copy_text(Arena *arena, const char *text, size_t length) {
  char *copy = arena_allocate(arena, length + 1);
  if (length) memcpy(copy, text, length);
  return copy;
}

void arena_exhaust(Arena *arena) {
  arena->exhausted = true;
  arena->next = arena->end = NULL;
}

void arena_release(Arena *arena) {
  for (ArenaChunk *chunk = arena->chunks, *next; chunk; chunk = next) {
    next = chunk->next;
    free_chunk(chunk);
  }
  for (ArenaChunk *chunk = arena->scratch, *next; chunk; chunk = next) {
    next = chunk->next_scratch;
    free(chunk);
  }
  *arena = (Arena){0};
}
