// Packs a slab at sample sizes, and turns the order into offsets that are right at every size.
#include <math.h>

#include "passes/memory/plan/planner.h"

/// Waste is judged against the peak, or against this many lines where the peak is less.
static const double NEGLIGIBLE_LINES = 4096;
/// The share of the arena that constant offsets are worth.
static const double PRICE_OF_CONSTANTS = 0.02;
enum { MAX_TERMS = 4 };

static Packing sample_slab(const Op *module, const Slab *slab, Values symbols) {
  Samples samples = choose_samples(module, symbols);
  Item *items = NEW_ARRAY(module->ctx->arena, Item, slab->buffers.count);
  for (int k = 0; k < slab->buffers.count; k++) {
    const Buffer *buffer = slab->buffers.items[k];
    items[k] = (Item){.first = buffer->first, .last = buffer->last};
    for (int s = 0; s < samples.count; s++) {
      double lines = ceil(evaluate_at(buffer->bytes, &samples, s) / BUFFER_ALIGNMENT);
      items[k].size.at[s] = (int64_t)fmin(fmax(lines, 0), (double)LARGEST_ITEM);
    }
  }
  Packing packing = {.items = items, .count = slab->buffers.count, .samples = samples.count};
  Sizes peak = peak_of(&packing);
  for (int s = 0; s < samples.count; s++)
    packing.weights[s] = samples.importance[s] / fmax((double)peak.at[s], NEGLIGIBLE_LINES);
  return packing;
}

/// Where only the worker count is open, its scratch is best on top: nothing else then moves.
static void lift_worker_scratch(Arena *arena, Slab *slab, const Packing *packing) {
  Order lifted = {0};
  FOR_EACH (k, slab->order)
    if (dim_is_constant(slab->buffers.items[k]->bytes)) PUSH(arena, lifted, k);
  FOR_EACH (k, slab->order)
    if (!dim_is_constant(slab->buffers.items[k]->bytes)) PUSH(arena, lifted, k);
  Sizes before = height_of(packing, slab->order), after = height_of(packing, lifted);
  for (int s = 0; s < packing->samples; s++)
    if ((double)after.at[s] > (1 + PRICE_OF_CONSTANTS) * (double)before.at[s]) return;
  slab->order = lifted;
}

typedef struct Layout {
  Builder *b;
  Slab *slab;
  Map names; // of dims
} Layout;

static bool is_plain(const Dim *d) {
  for (const Term *term = d->terms; term < d->terms + d->count; term++)
    for (int k = 0; k < term->count; k++)
      if (term->factors[k]->kind != ATOM_SYMBOL) return false;
  return d->count <= MAX_TERMS;
}

/// Short polynomials stay as they are, so that the algebra can still compare them.
static const Dim *shorten(Layout *layout, const Dim *d, const char *name) {
  if (is_plain(d)) return d;
  const Dim *symbol = map_get(&layout->names, d);
  if (symbol) return symbol;
  Arena *arena = layout->b->ctx->arena;
  Op *step = emit(layout->b, OP_DIM, NO_VALUES, DIMS(d));
  symbol = add_symbol_result(step, number(layout->b, 0), NULL);
  result(step, 0)->name = name;
  map_put(arena, &layout->names, d, symbol);
  PUSH(arena, layout->slab->steps, step);
  return symbol;
}

/// The largest of the listed ends.
static const Dim *highest(Layout *layout, const Dim **ends, Order among, const char *name) {
  Arena *arena = layout->b->ctx->arena;
  Map seen = {0};
  const Dim *top = number(layout->b, 0);
  FOR_EACH (k, among) {
    if (map_get(&seen, ends[k])) continue;
    map_put(arena, &seen, ends[k], ends[k]);
    top = dim_is(top, 0) ? ends[k] : dim_max(top, ends[k]);
    top = shorten(layout, top, name);
  }
  return top;
}

static void emit_offsets(Builder *b, Slab *slab) {
  Layout layout = {.b = b, .slab = slab};
  const Dim **ends = NEW_ARRAY(b->ctx->arena, const Dim *, slab->buffers.count);
  bool *is_covered = NEW_ARRAY(b->ctx->arena, bool, slab->buffers.count);
  FOR_EACH (k, slab->order) {
    Buffer *buffer = slab->buffers.items[k];
    const Dim *lines = dim_ceildiv_int(buffer->bytes, BUFFER_ALIGNMENT);
    const Dim *size = shorten(&layout, dim_mul_int(lines, BUFFER_ALIGNMENT), "size");
    buffer->offset = highest(&layout, ends, slab->supports[k], "offset");
    ends[k] = dim_add(buffer->offset, size);
    FOR_EACH (below, slab->supports[k]) is_covered[below] = true;
  }
  Order tops = {0};
  FOR_EACH (k, slab->order)
    if (!is_covered[k]) PUSH(b->ctx->arena, tops, k);
  slab->bytes = highest(&layout, ends, tops, "end");
}

void lay_out_slab(Builder *b, Slab *slab) {
  Arena *arena = b->ctx->arena;
  Values symbols = free_symbols(slab->buffers);
  Op *owner = b->region->owner;
  Packing packing = sample_slab(enclosing(owner, OP_MODULE), slab, symbols);
  slab->order = pack(arena, &packing);
  if (symbols.count == 1 && defined_by(symbols.items[0], OP_WORKERS))
    lift_worker_scratch(arena, slab, &packing);
  slab->supports = find_supports(arena, &packing, slab->order);
  emit_offsets(b, slab);
}
