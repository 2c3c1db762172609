// What the files behind cairn/ir.h share.
#pragma once

#include "cairn/ir.h"
#include "dialect/core.h"

static inline Context *context_of_region(const Region *region) {
  return region ? region->owner->ctx : NULL;
}

/// The context's own copy. NULL gives "".
const char *keep_text(Context *ctx, const char *text);
/// Fails, naming the function, unless the caller's arguments are sound.
#define CHECK_CALL(ctx, holds) ((holds) || misused(ctx, __func__))
bool misused(Context *ctx, const char *function);
/// False unless the list is at most MAX_RANK long and has no NULL.
bool read_shape(int rank, const Dim *const *sizes, Shape *shape);
bool is_dtype(cairn_dtype dtype);
