// The checksum of a weights file: XXH3, of 64 bits. The library is compiled in, so that the runtime
// needs only libc.
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

/// 0 stands for a file that has no checksum.
static inline uint64_t stored_checksum(XXH64_hash_t hash) { return hash ? hash : 1; }
