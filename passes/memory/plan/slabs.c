// Decides how many bytes each buffer gets, and from which block.
//
// A size that is known at the entry goes in the arena, and so does one with a modest upper bound.
// The others are grouped by the point at which they become known.
#include <math.h>

#include "ir/print.h"
#include "passes/memory/plan/planner.h"
#include "passes/memory/size_bound.h"

/// A bound is modest if it is small, or in proportion to the data that the model handles anyway.
/// The factor covers the positions, in 64 bits and four axes, of the true elements of a mask.
static const double SMALL_BOUND = 64 << 20, MODEST_FACTOR = 32;

/// Bounds on symbols that make one buffer larger than this are limits, not sizes to plan for.
static const int64_t LARGEST_STATIC_BUFFER = INT64_C(1) << 32;

/// The sizes at which bounds are judged. The vast one shows those that outgrow the data.
static const double YARDSTICK_SIZES[] = {1, 256, 1 << 24};

typedef struct Yardstick {
  Samples sample;
  double limit;
} Yardstick;

static Yardstick make_yardstick(const Op *entry, Buffers buffers, double size) {
  Values symbols = {0};
  Dims known = {0};
  FOR_EACH (value, body_of(entry)->args) {
    if (is_buffer(value->type)) PUSH(entry->ctx->arena, known, buffer_bytes(value));
    if (is_index(value->type)) PUSH(entry->ctx->arena, symbols, value);
  }
  FOR_OPS (op, body_of(entry))
    if (op->kind == OP_WORKERS) PUSH(entry->ctx->arena, symbols, result(op, 0));
  FOR_EACH (buffer, buffers)
    if (is_size_known_before(buffer->bytes, entry)) PUSH(entry->ctx->arena, known, buffer->bytes);

  Yardstick yardstick = {uniform_sample(entry->ctx, symbols, size), SMALL_BOUND};
  FOR_EACH (bytes, known) {
    double limit = MODEST_FACTOR * evaluate_at(bytes, &yardstick.sample, 0);
    yardstick.limit = fmax(yardstick.limit, limit);
  }
  return yardstick;
}

static bool is_modest(const Dim *bound, const Yardstick *yardsticks) {
  for (int k = 0; k < COUNT_OF(YARDSTICK_SIZES); k++)
    if (evaluate_at(bound, &yardsticks[k].sample, 0) > yardsticks[k].limit) return false;
  return true;
}

static void adopt_modest_bounds(Op *entry, Buffers buffers) {
  Yardstick yardsticks[COUNT_OF(YARDSTICK_SIZES)];
  for (int k = 0; k < COUNT_OF(YARDSTICK_SIZES); k++)
    yardsticks[k] = make_yardstick(entry, buffers, YARDSTICK_SIZES[k]);
  bool must_fit = has_attr(parent_op(entry), "no_alloc");
  FOR_EACH (buffer, buffers) {
    const Dim *bound = bound_before(buffer->bytes, entry);
    if (!bound) continue;
    if (is_modest(bound, yardsticks) || (must_fit && bound->range.low <= LARGEST_STATIC_BUFFER))
      buffer->bytes = bound;
  }
}

/// The size at the bounds of the entry's symbols, in terms of the worker count alone; or NULL.
static const Dim *static_bound(const Dim *size, const Op *entry) {
  Values args = body_of(entry)->args;
  const Dim *bound = size;
  Values symbols = {0};
  dim_collect_symbols(size, &symbols);
  FOR_EACH (symbol, symbols)
    if (bound && defined_by(symbol, OP_DIM)) bound = bound_over(bound, symbol);
  for (int k = count_symbols(args) - 1; k >= 0 && bound; k--)
    bound = bound_over(bound, args.items[k]);
  return bound && (bound == size || bound->range.low <= LARGEST_STATIC_BUFFER) ? bound : NULL;
}

/// All or nothing: while one size is free the plan is computed anyway, and may as well be tight.
static void plan_at_bounds(const Op *entry, Buffers buffers) {
  Dims bounds = {0};
  FOR_EACH (buffer, buffers) {
    const Dim *bound = static_bound(buffer->bytes, entry);
    if (!bound) return;
    PUSH(entry->ctx->arena, bounds, bound);
  }
  for (int k = 0; k < buffers.count; k++) buffers.items[k]->bytes = bounds.items[k];
}

/// Buffers of one region whose sizes become known at one moment. It has no padding.
typedef struct SlabKey {
  uint64_t region;
  int64_t moment;
} SlabKey;

static SlabKey key_of(const Buffer *buffer, const Op *entry, const Liveness *liveness) {
  SlabKey key = {.region = (uintptr_t)buffer->alloc->parent};
  Values symbols = {0};
  dim_collect_symbols(buffer->bytes, &symbols);
  FOR_EACH (symbol, symbols) {
    // The worker count may be newer than the numbering.
    int moment = is_known_before(symbol, entry) ? 0 : moment_of_symbol(liveness, symbol);
    if (moment > key.moment) key.moment = moment;
  }
  return key;
}

/// Overflow that depends on symbols is caught at run time, but constants would just wrap.
static void measure(Op *entry, Buffers buffers) {
  double total = 0;
  FOR_EACH (buffer, buffers) {
    const Value *value = result(buffer->alloc, 0);
    buffer->bytes = dim_constant(entry->ctx, 0);
    if (!buffer->first_op) continue;
    buffer->bytes = spell_out(buffer_bytes(value), entry);
    double limit = element_bytes(element_of(value));
    for (int k = 0; k < rank_of(value); k++) limit *= coefficient_limit(size_of(value, k), NULL);
    total += limit;
    if (total > LARGEST_COEFFICIENT)
      fail(entry->ctx, buffer->alloc->location,
           "the size of a buffer of shape %s overflows\n  check the sizes that the model gives it",
           shape_text(entry->ctx, shape_of(value)));
  }
}

Slabs assign_slabs(Op *entry, const Liveness *liveness) {
  Arena *arena = entry->ctx->arena;
  measure(entry, liveness->buffers);
  adopt_modest_bounds(entry, liveness->buffers);

  Slabs slabs = {0};
  Map late_slabs = {0};
  PUSH(arena, slabs, NEW(arena, Slab));
  FOR_EACH (buffer, liveness->buffers) {
    SlabKey key = key_of(buffer, entry, liveness);
    Slab *slab = key.moment ? map_get_bytes(&late_slabs, &key, sizeof key) : slabs.items[0];
    if (!slab) {
      slab = NEW(arena, Slab);
      map_put_bytes(arena, &late_slabs, &key, sizeof key, slab);
      PUSH(arena, slabs, slab);
    }
    PUSH(arena, slab->buffers, buffer);
  }
  plan_at_bounds(entry, slabs.items[0]->buffers);
  // An arm that never runs may be ill-shaped.
  FOR_EACH (buffer, liveness->buffers) buffer->bytes = dim_max_int(buffer->bytes, 0);
  return slabs;
}
