// Hash maps in an arena. They cannot be iterated, so no output ever depends on an address.
#pragma once

#include <stdint.h>

#include "support/arena.h"

typedef struct MapEntry MapEntry;

/// A zeroed Map is empty. One map is keyed either by identity or by content, not both.
typedef struct Map {
  MapEntry *entries;
  size_t count, capacity;
} Map;

/// By identity. An absent key gives NULL.
void *map_get(const Map *map, const void *key);
void map_put(Arena *arena, Map *map, const void *key, const void *value);

/// By content. `map_put_bytes` copies the key.
void *map_get_bytes(const Map *map, const void *key, size_t size);
void map_put_bytes(Arena *arena, Map *map, const void *key, size_t size, const void *value);
void *map_get_text(const Map *map, const char *key);
void map_put_text(Arena *arena, Map *map, const char *key, const void *value);

uint64_t hash_bytes(const void *bytes, size_t size);
