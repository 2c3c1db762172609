// The cache is one folder, whose items are named by keys. An entry is a folder with an artifact. A
// note is a small file that spares work: a file's digest, or the files that a model refers to. Each
// appears by a rename and carries a checksum, and whatever is missing or damaged is made again.
#pragma once

#include "cairn/cache.h"
#include "driver/driver.h"

typedef struct Cache {
  Context *ctx;
  const char *folder;
  uint64_t limit; // in bytes; 0 if the cache is off
} Cache;

// folder.c
/// Reads the environment, and makes the folder. If it cannot be used, returns why.
const char *cache_open(Context *ctx, Cache *cache);
const char *cache_path(const Cache *cache, const char *name);
/// Keeps a folder from being removed until the descriptor is closed. -1 if it is not there.
int hold_item(const char *path);
/// Unless it is held.
bool remove_item(const char *path);
/// Makes it the last to be removed.
void touch_item(const char *path);
/// The bytes that an item takes on disk.
uint64_t item_size(const char *path);
/// Removes abandoned drafts, and then the least recently used items, down to the limit.
void cache_trim(const Cache *cache);

/// How the name of an entry starts while it is being written.
#define DRAFT "draft-"
/// The note in an entry. See `About`.
#define ABOUT "about"
enum About { ABOUT_KEY, ABOUT_DIGEST, ABOUT_MODEL, ABOUT_OPTIONS, ABOUT_COUNT };

// notes.c
/// False if there is none, or it is damaged.
bool read_note(Context *ctx, const char *path, Texts *texts);
/// A failure is not recorded.
bool write_note(Context *ctx, const char *path, Texts texts);

// keys.c. Digests and keys are in hexadecimal.
const char *digest_of_bytes(Context *ctx, const void *bytes, size_t size);
const char *digest_of_texts(Context *ctx, Texts texts);
/// NULL unless it is a regular file that can be read.
const char *digest_of_file(const Cache *cache, const char *path);
/// Of this build of Cairn and this processor. NULL if the build has no identity.
const char *digest_of_machine(Context *ctx);
