#include "support/map.h"

#include <stdbool.h>
#include <string.h>

struct MapEntry {
  const void *key; // NULL in a free entry
  const void *value;
  uint64_t hash;
  size_t size; // BY_IDENTITY, or the length of the key
};

#define BY_IDENTITY SIZE_MAX

static uint64_t mix(uint64_t bits) {
  bits *= 0x9e3779b97f4a7c15U;
  return bits ^ (bits >> 32);
}

uint64_t hash_bytes(const void *bytes, size_t size) {
  uint64_t hash = size;
  for (size_t at = 0; at < size; at += 8) {
    uint64_t word = 0;
    if (size - at >= 8)
      memcpy(&word, (const char *)bytes + at, 8);
    else
      memcpy(&word, (const char *)bytes + at, size - at);
    hash = mix(hash ^ word);
  }
  return mix(hash);
}

static bool same_key(const MapEntry *a, const MapEntry *b) {
  if (a->hash != b->hash || a->size != b->size) return false;
  return a->size == BY_IDENTITY ? a->key == b->key : !memcmp(a->key, b->key, a->size);
}

static MapEntry *probe(const Map *map, const MapEntry *wanted) {
  for (size_t at = wanted->hash;; at++) {
    MapEntry *entry = &map->entries[at & (map->capacity - 1)];
    if (!entry->key || same_key(entry, wanted)) return entry;
  }
}

static void grow(Arena *arena, Map *map) {
  Map old = *map;
  size_t capacity = old.capacity ? 2 * old.capacity : 8;
  map->entries = NEW_ARRAY(arena, MapEntry, capacity);
  map->capacity = capacity;
  for (size_t i = 0; i < old.capacity; i++)
    if (old.entries[i].key) *probe(map, &old.entries[i]) = old.entries[i];
}

static void *get(const Map *map, MapEntry wanted) {
  return map->count ? (void *)probe(map, &wanted)->value : NULL;
}

static void put(Arena *arena, Map *map, MapEntry fresh) {
  if (4 * (map->count + 1) > 3 * map->capacity) grow(arena, map);
  MapEntry *entry = probe(map, &fresh);
  if (!entry->key) {
    if (fresh.size != BY_IDENTITY) fresh.key = arena_copy_text(arena, fresh.key, fresh.size);
    *entry = fresh;
    map->count++;
  }
  entry->value = fresh.value;
}

void *map_get(const Map *map, const void *key) {
  return get(map, (MapEntry){key, NULL, mix((uintptr_t)key), BY_IDENTITY});
}

void map_put(Arena *arena, Map *map, const void *key, const void *value) {
  put(arena, map, (MapEntry){key, value, mix((uintptr_t)key), BY_IDENTITY});
}

void *map_get_bytes(const Map *map, const void *key, size_t size) {
  return get(map, (MapEntry){key, NULL, hash_bytes(key, size), size});
}

void map_put_bytes(Arena *arena, Map *map, const void *key, size_t size, const void *value) {
  put(arena, map, (MapEntry){key, value, hash_bytes(key, size), size});
}

void *map_get_text(const Map *map, const char *key) { return map_get_bytes(map, key, strlen(key)); }

void map_put_text(Arena *arena, Map *map, const char *key, const void *value) {
  map_put_bytes(arena, map, key, strlen(key), value);
}
