// Loads and stores of all lanes at once, in the cheapest way that their positions allow:
//
//   x[i]                                      one vector
//   x[2i], x[n - i], x[i / 2], x[n * (i % 2)] a few vectors, and shuffles
//   x[n * i]                                  loop.gather and loop.scatter
//   x[p[i]], x[min(i, n)]                     loop.lookup
#include <stdlib.h>

#include "passes/loop/widen/widener.h"
#include "support/integer.h"

enum {
  CHEAP_STRIDE = 4, // up to here, shuffles beat a choice of another loop
  WIDEST_SHUFFLED_STRIDE = 8,
};

// --- Lanes that lie at fixed places in a few runs of memory

typedef struct Run {
  const Dim *start;
  int length;
} Run;

typedef struct Pattern {
  VEC(Run) runs;
  const Dim **positions; // by lane
  int *run_of;           // likewise; -1 until it has one
} Pattern;

/// How far `to` lies after `from`, if that is a constant.
static bool find_distance(const Dim *from, const Dim *to, int64_t *distance) {
  const Dim *difference = dim_sub(to, from);
  *distance = difference->constant;
  return dim_is_constant(difference);
}

/// Covers the lowest open lane of those near `lane`. A run starts and ends within the span of the
/// lanes, so it stays inside the buffer wherever they do.
static void add_run(Widener *w, Pattern *p, int lane, int longest) {
  const Dim *origin = p->positions[lane];
  int64_t first_open = 0, lowest = 0, highest = 0, at;
  for (int k = 0; k < w->lanes; k++) {
    if (!find_distance(origin, p->positions[k], &at)) continue;
    lowest = min_int(lowest, at);
    highest = max_int(highest, at);
    if (p->run_of[k] < 0) first_open = min_int(first_open, at);
  }
  int length = (int)min_int(highest - lowest + 1, longest);
  const Dim *start = dim_add_int(origin, min_int(first_open, highest + 1 - length));
  for (int k = 0; k < w->lanes; k++)
    if (p->run_of[k] < 0 && find_distance(start, p->positions[k], &at) && at >= 0 && at < length)
      p->run_of[k] = p->runs.count;
  PUSH(w->b->ctx->arena, p->runs, (Run){start, length});
}

/// False unless a run serves two lanes on average.
static bool find_pattern(Widener *w, const Dim *position, int longest, Pattern *p) {
  Arena *arena = w->b->ctx->arena;
  p->positions = NEW_ARRAY(arena, const Dim *, w->lanes);
  p->run_of = NEW_ARRAY(arena, int, w->lanes);
  for (int k = 0; k < w->lanes; k++) {
    p->positions[k] = dim_substitute(position, dim_as_symbol(w->lane), number(w->b, k));
    p->run_of[k] = -1;
  }
  for (int k = 0; k < w->lanes; k++)
    while (p->run_of[k] < 0) {
      if (2 * (p->runs.count + 1) > w->lanes) return false;
      add_run(w, p, k, longest);
    }
  return true;
}

static Value *shuffle(Widener *w, Value *x, Value *y, int64_t *lanes) {
  Value *mixed = emit_value(w->b, OP_SHUFFLE, VALUES(x, y), NO_DIMS,
                            vector_type(w->b->ctx, element_of(x), w->lanes));
  set_ints(mixed->op, "lanes", (Ints){lanes, w->lanes, 0});
  return mixed;
}

/// With `clips`, it leaves out what lies outside the buffer.
static Value *load_run(Builder *b, Value *buffer, Run run, bool clips) {
  const Type *type = vector_type(b->ctx, element_of(buffer), run.length);
  if (!clips) return emit_value(b, OP_LOAD, VALUES(buffer), DIMS(run.start), type);
  if (run.length == 1) { // only a vector's load takes a mask
    Op *branch = begin_if(b, holds_within(b, run.start, size_of(buffer, 0)));
    begin_else(b, branch, VALUES(load_run(b, buffer, run, false)));
    return end_if(b, branch, VALUES(constant_int(b, type, 0))).items[0];
  }
  Value *inside = unary(b, OP_NOT, first_lanes(b, run.length, dim_mul_int(run.start, -1)));
  inside =
      binary(b, OP_AND, inside, first_lanes(b, run.length, dim_sub(size_of(buffer, 0), run.start)));
  return emit_value(b, OP_LOAD, VALUES(buffer, inside), DIMS(run.start), type);
}

static Value *load_runs(Widener *w, Value *buffer, const Pattern *p, bool clips) {
  int64_t *lanes = NEW_ARRAY(w->b->ctx->arena, int64_t, w->lanes);
  Value *all = NULL;
  FOR_EACH (run, p->runs) {
    Value *part = load_run(w->b, buffer, run, clips);
    for (int k = 0; k < w->lanes; k++)
      lanes[k] = p->run_of[k] == run_at ? dim_sub(p->positions[k], run.start)->constant : 0;
    part = is_vector(part) ? shuffle(w, part, part, lanes) : as_vector(w, part);
    for (int k = 0; k < w->lanes; k++) lanes[k] = k + (p->run_of[k] == run_at ? w->lanes : 0);
    all = all ? shuffle(w, all, part, lanes) : part;
  }
  return all;
}

/// Lanes that are off may read anything in the buffer, so only its two ends need masks.
static Value *load_pattern(Widener *w, Value *buffer, const Pattern *p) {
  Builder *b = w->b;
  if (!w->mask) return load_runs(w, buffer, p, false);
  Dims margins = {0};
  FOR_EACH (run, p->runs) {
    bool is_first = true, is_last = true;
    int64_t distance;
    FOR_EACH (other, p->runs) {
      if (!find_distance(run.start, other.start, &distance)) continue;
      is_first = is_first && distance >= 0;
      is_last = is_last && distance <= 0;
    }
    if (is_first) PUSH(b->ctx->arena, margins, run.start);
    if (is_last)
      PUSH(b->ctx->arena, margins, dim_sub(size_of(buffer, 0), dim_add_int(run.start, run.length)));
  }
  Op *branch = begin_if(b, holds(b, margins));
  begin_else(b, branch, VALUES(load_runs(w, buffer, p, false)));
  return end_if(b, branch, VALUES(load_runs(w, buffer, p, true))).items[0];
}

static Value *try_pattern(Widener *w, Value *buffer, const Dim *position, const Dim *stride) {
  if (stride && (!dim_is_constant(stride) || llabs(stride->constant) > WIDEST_SHUFFLED_STRIDE))
    return NULL;
  int longest = (int)min_int(target_lanes(w->target, element_of(buffer)), w->lanes);
  Pattern p = {0};
  if (!find_pattern(w, position, longest, &p)) return NULL;
  if (p.runs.count > CHEAP_STRIDE * ceil_div(w->lanes, longest))
    w->cost->gathers++;
  else
    w->cost->shuffles++;
  return load_pattern(w, buffer, &p);
}

// --- Any access

Value *widen_access(Widener *w, const Op *op) {
  Builder *b = w->b;
  bool loads = op->kind == OP_LOAD;
  if (op->dims.count != 1) return give_up(w, "its buffers are not flat");
  if (access_mask(op)) return give_up(w, "it has a mask already");
  Value *buffer = mapped_value(&w->mapping, accessed_buffer(op));
  const Dim *position = mapped_dim(&w->mapping, op->dims.items[0]);
  bool from_data = uses_data(w, position);
  const Dim *stride = from_data ? NULL : dim_slope(position, w->lane);
  bool is_dense = stride && dim_is(stride, 1);
  if (!loads && (!stride || dim_is(stride, 0)))
    return give_up(w, "it stores at positions that do not move evenly");
  Value *vector =
      loads && !is_dense && !from_data ? try_pattern(w, buffer, position, stride) : NULL;
  if (vector) return vector;

  const Dim *varying = varying_part(w, position);
  Values operands = {0};
  if (!loads || !stride) {
    vector =
        loads ? vector_of_dim(w, varying) : as_vector(w, mapped_value(&w->mapping, operand(op, 0)));
    if (!vector) return NULL;
    PUSH(b->ctx->arena, operands, vector);
  }
  PUSH(b->ctx->arena, operands, buffer);
  if (w->mask) PUSH(b->ctx->arena, operands, w->mask);
  position = dim_sub(position, varying);
  w->cost->gathers += !is_dense;
  w->cost->accesses += is_dense;
  Op *wide = is_dense || !stride
                 ? emit(b, is_dense ? op->kind : OP_LOOKUP, operands, DIMS(position))
                 : emit(b, loads ? OP_GATHER : OP_SCATTER, operands, DIMS(position, stride));
  return loads ? add_result(wide, vector_type(b->ctx, element_of(buffer), w->lanes)) : NULL;
}
