// The strings of a model, and of one call. Compiled code knows them by handle, and works on them
// through helpers.
#pragma once

#include "cairn/runtime.h"

typedef struct StringPool StringPool;

/// It starts with the model's own strings. NULL if there is no memory.
StringPool *cairn_strings_create(const cairn_description *description);
void cairn_strings_destroy(StringPool *pool);
/// Drops the call's strings. The model's stay, with their patterns and the locale, which take
/// longer to make than a small call does. Gives the pool, or NULL if it had grown too large to
/// keep.
StringPool *cairn_strings_end_call(StringPool *pool);

/// Copies the text if it is new. Negative if there is no memory.
int64_t cairn_strings_add(StringPool *pool, const char *text, size_t length);
/// An unknown handle gives "".
const char *cairn_strings_text(const StringPool *pool, int64_t handle);

/// The function of `cairn_helpers`, whose `user` is a pool.
int64_t cairn_strings_help(void *pool, int32_t helper, int64_t first, int64_t second,
                           int64_t third);
