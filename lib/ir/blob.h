// The bytes of constants. They stay outside the arena, often in a mapped file.
#pragma once

#include <sys/stat.h>

#include "ir/context.h"

typedef struct Blob {
  const void *bytes; // perhaps unaligned; NULL if text named a file that was not found
  size_t size;
  const char *file; // where the same bytes are on disk, if anywhere, and at which offset
  uint64_t offset;
  bool is_mapped; // from a file, so its pages can be read again
} Blob;

typedef VEC(const Blob *) Blobs;

/// A copy of a few bytes.
Blob *blob_copy(Context *ctx, const void *bytes, size_t size);

/// Zeroed, 64-byte aligned bytes to fill, owned by the context. Fails and returns NULL if there
/// is no memory.
Blob *blob_allocate(Context *ctx, const Location *at, size_t size);

/// A whole file, mapped read-only until the context ends. NULL with `errno` set, and no failure
/// recorded, if it cannot be read. A pipe is read to its end instead.
Blob *blob_map_file(Context *ctx, const char *path);

/// A text that differs between any two files, and after any change to one.
const char *file_version(Context *ctx, const struct stat *status);

/// Part of a blob, which the caller has checked to lie inside it.
Blob *blob_slice(Context *ctx, const Blob *whole, uint64_t offset, size_t size);

/// Lets go of a mapped blob's pages, until they are next read. Any other blob stays as it is.
void blob_evict(const Blob *blob);
