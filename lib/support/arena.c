#include "support/arena.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 256 * 1024 };

struct ArenaChunk {
  ArenaChunk *next;
  max_align_t payload[];
};

static char *add_chunk(Arena *arena, size_t size) {
  ArenaChunk *chunk = calloc(1, sizeof *chunk + size);
  // Without room for its own bookkeeping the compiler could not even record an error.
  if (!chunk) abort();
  chunk->next = arena->chunks;
  arena->chunks = chunk;
  return (char *)chunk->payload;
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

void arena_release(Arena *arena) {
  for (ArenaChunk *chunk = arena->chunks, *next; chunk; chunk = next) {
    next = chunk->next;
    free(chunk);
  }
  *arena = (Arena){0};
}
