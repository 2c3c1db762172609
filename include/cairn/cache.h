// The user's cache of compiled models. Errors, ownership and threads are as in compiler.h, and any
// number of processes may share one cache. See docs/cache.md.
#ifndef CAIRN_CACHE_H
#define CAIRN_CACHE_H

#include <stdint.h>

#include "cairn/compiler.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/// The path of a shared library for the model, which is compiled unless the cache has it. Load it
/// before the context is destroyed. The model is at `path`, or else is `bytes`, for which `path` is
/// a name or NULL.
///
/// NULL with no failure on the context means that the cache cannot serve: it is off, full or
/// unsafe, or an option asks for more than the code. Compile the model as you would without it.
const char *cairn_cache_artifact(const cairn_options *options, const char *path, const void *bytes,
                                 size_t size);

typedef struct cairn_cache_entry {
  const char *model;   // the path that it was first compiled from; may be empty
  const char *options; // as on a command line
  uint64_t bytes;
  int64_t last_used; // in seconds since 1970
} cairn_cache_entry;

typedef struct cairn_cache_listing {
  const char *folder;
  uint64_t bytes, limit;
  int entry_count;
  const cairn_cache_entry *entries; // the last used comes last
} cairn_cache_listing;

/// It fails if the folder cannot be used, and says why.
const cairn_cache_listing *cairn_cache_list(cairn_context *context);
/// Removes all that no process is compiling or loading. Loaded models keep running.
bool cairn_cache_clear(cairn_context *context);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
