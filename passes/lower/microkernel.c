// The tile is scalar code inside a loop over the lanes of one vector. `vectorize` turns that loop
// into lanes, and each carried sum into a register:
//
//   for lane {vector}:
//     for k, carrying height * vectors sums:
//       sum[r][v] += left[r][k] * right[k][v * lanes + lane]
//     sums[r][v * lanes + lane] = sum[r][v]
//   for r, for column: epilogue(r, column, sums[r][column])
//
// Where the last loops are written out, LLVM keeps `sums` in registers too. Where they are not,
// the loop along the depth has nothing of its kernel in it, and is a routine that kernels share.
#include "passes/lower/microkernel.h"

#include "passes/lower/routine.h"
#include "passes/schedule/tile_shape.h"
#include "support/integer.h"

enum {
  CACHE_LINE = 64,
  SHORT_DEPTH = 4,    // is written out in full
  UNROLLED_WORK = 48, // multiply-adds, beside which a loop's own instructions are few
  CALLED_DEPTH = 64,  // steps, beside which a call costs little
  MOST_POINTERS = 8,  // rows that can each have a register, as a stride that is no constant needs
};

/// One version of the loop along the depth.
typedef struct Variant {
  int height;
  bool is_main; // the tallest, where the tiles are many: unrolled, with a single prefetch
  int chains;   // see `count_chains`
} Variant;

static Element sum_element(const Tile *t) {
  return t->multiply == &FMA ? element_of(t->left) : t->multiply->sum;
}

static int lines_per_step(const Tile *t) {
  return (int)ceil_div((int64_t)t->width * element_bytes(element_of(t->left)), CACHE_LINE);
}

static int lanes_of(Target target, const Tile *t) {
  return (int)gcd_int(target_lanes(target, sum_element(t)), t->width);
}

/// How many steps the main variant takes at once.
static int64_t unrolling(Target target, const Tile *t) {
  const Dim *innermost = t->depth.rank ? t->depth.at[t->depth.rank - 1] : NULL;
  if (!innermost || !dim_is_constant(innermost) || !innermost->constant) return 1;

  // Rows that overlap would share loads between steps, and hold them in registers.
  if (dim_is_constant(t->row_stride) && t->row_stride->constant <= SHORT_DEPTH && t->height > 1)
    return 1;
  if (innermost->constant <= SHORT_DEPTH) return innermost->constant;
  if (fills_registers(target, t->multiply, t->height, t->width / lanes_of(target, t))) return 1;
  int64_t steps = min_int(UNROLLED_WORK / (t->height * t->width / lanes_of(target, t)), 4);
  while (steps > 1 && innermost->constant % steps) steps--;
  return max_int(steps, 1);
}

// --- The sums

/// Several streams, far apart, keep more requests in flight than one.
static void emit_prefetches(Builder *b, const Tile *t, const Dim *step, int streams) {
  const Dim *position = dim_add(t->prefetch.position, dim_mul(step, t->prefetch.step));
  for (int k = 0; k < streams; k++) {
    const Dim *start = dim_mul_int(dim_floordiv_int(t->prefetch.block, streams), k);
    set_int(emit(b, OP_PREFETCH, VALUES(t->right), DIMS(dim_add(position, start))), "level", 2);
  }
}

static const Dim *step_at(Builder *b, const Tile *t, Index k) {
  return linear_offset(b->ctx, k, dense_strides(b->ctx, t->depth));
}

/// Opens the loops along the depth. The innermost takes this many steps at once.
static Nest begin_depth(Builder *b, const Tile *t, int64_t steps, Values sums) {
  Shape counts = t->depth;
  int last = counts.rank - 1;
  for (int k = 0; k <= last; k++)
    if (t->needed[k].end) counts.at[k] = dim_sub(t->needed[k].end, t->needed[k].begin);
  if (steps > 1) counts.at[last] = dim_floordiv_int(counts.at[last], steps);
  Nest nest = begin_nest(b, LOOP_SERIAL, counts, sums);
  if (steps > 1) nest.index.at[last] = dim_mul_int(nest.index.at[last], steps);
  for (int k = 0; k <= last; k++)
    if (t->needed[k].end) nest.index.at[k] = dim_add(nest.index.at[k], t->needed[k].begin);
  return nest;
}

static Values add_step(Builder *b, const Tile *t, Index k, const Dim *lane, int lanes,
                       Values sums) {
  const Dim *right_at =
      dim_add(dim_add(t->right_offset, dim_mul_int(step_at(b, t, k), t->width)), lane);
  const Dim *left_at = dim_add(t->left_offset, linear_offset(b->ctx, k, t->depth_strides));
  Values right = {0}, next = {0};
  for (int column = 0; column < t->width; column += lanes)
    PUSH(b->ctx->arena, right, load(b, t->right, SHAPE(dim_add_int(right_at, column))));
  for (int r = 0; next.count < sums.count; r++) {
    Value *left = load(b, t->left, SHAPE(dim_add(left_at, dim_mul_int(t->row_stride, r))));
    FOR_EACH (column, right) {
      Value *sum = sums.items[next.count];
      PUSH(b->ctx->arena, next, multiply_with(b, t->multiply, left, column, sum));
    }
  }
  return next;
}

static Index register_position(Builder *b, const Tile *t, int k, const Dim *lane, int lanes) {
  return SHAPE(number(b, k * lanes / t->width), dim_add_int(lane, k * lanes % t->width));
}

/// A multiply-add waits for the one before it. A tile with too few sums to hide that keeps several
/// sets of them, which take the steps in turn.
static int count_chains(Target target, const Tile *t, int sums) {
  enum { MOST_CHAINS = 4 };
  int in_flight = target.costs->multiplies * target.costs->multiply_latency;
  const Dim *innermost = t->depth.rank ? t->depth.at[t->depth.rank - 1] : NULL;
  if (!innermost || !dim_is_constant(innermost) || innermost->constant < 8 * MOST_CHAINS) return 1;
  return (int)gcd_int(innermost->constant, 2 * sums > in_flight   ? 1
                                           : 4 * sums > in_flight ? 2
                                                                  : MOST_CHAINS);
}

static Values add_in_chains(Builder *b, const Tile *t, int chains, const Dim *lane, int lanes,
                            Values first) {
  int last = t->depth.rank - 1, count = first.count;
  Values all = first, next = {0};
  Value *zero = constant_int(b, first.items[0]->type, 0);
  while (all.count < chains * count) PUSH(b->ctx->arena, all, zero);
  Nest nest = begin_depth(b, t, chains, all);
  for (int chain = 0; chain < chains; chain++) {
    Index k = nest.index;
    k.at[last] = dim_add_int(k.at[last], chain);
    if (t->prefetch.position) emit_prefetches(b, t, step_at(b, t, k), lines_per_step(t));
    Values own =
        add_step(b, t, k, lane, lanes, (Values){nest.carried.items + chain * count, count, 0});
    FOR_EACH (sum, own) PUSH(b->ctx->arena, next, sum);
  }
  all = end_nest(b, &nest, next);
  Values totals = {0};
  for (int k = 0; k < count; k++) {
    Value *total = all.items[k];
    for (int j = k + count; j < all.count; j += count)
      total = binary(b, OP_ADD, total, all.items[j]);
    PUSH(b->ctx->arena, totals, total);
  }
  return totals;
}

static Values add_in_order(Lowering *l, const Tile *t, Variant variant, const Dim *lane, int lanes,
                           Values totals) {
  Builder *b = &l->b;
  int last = t->depth.rank - 1;
  int64_t steps = variant.is_main ? unrolling(l->target, t) : 1;
  Nest nest = begin_depth(b, t, steps, totals);
  Index k = nest.index;
  if (t->prefetch.position)
    emit_prefetches(b, t, step_at(b, t, k), variant.is_main ? 1 : lines_per_step(t));
  For step = begin_for(b, LOOP_UNROLLED, number(b, 0), number(b, steps), nest.carried);
  if (steps > 1) k.at[last] = dim_add(k.at[last], step.i);
  return end_nest(b, &nest, end_for(b, step, add_step(b, t, k, lane, lanes, step.carried)));
}

static void emit_sums(Lowering *l, const Tile *t, Variant variant, Value *sums) {
  Builder *b = &l->b;
  int lanes = lanes_of(l->target, t);
  For lane = begin_count(b, LOOP_VECTOR, number(b, lanes));
  Values totals = {0};
  Value *zero = constant_int(b, scalar_type(b->ctx, sum_element(t)), 0);
  while (totals.count < variant.height * t->width / lanes) PUSH(b->ctx->arena, totals, zero);
  if (t->partial) {
    Values so_far = {0};
    Op *branch = begin_if(b, holds_le(b, t->block, number(b, 0)));
    begin_else(b, branch, totals);
    for (int k = 0; k < totals.count; k++)
      PUSH(b->ctx->arena, so_far, load(b, sums, register_position(b, t, k, lane.i, lanes)));
    totals = end_if(b, branch, so_far);
  }

  totals = variant.chains > 1 ? add_in_chains(b, t, variant.chains, lane.i, lanes, totals)
                              : add_in_order(l, t, variant, lane.i, lanes, totals);

  FOR_EACH (total, totals) store(b, total, sums, register_position(b, t, total_at, lane.i, lanes));
  end_for(b, lane, NO_VALUES);
}

static Variant variant_of(Target target, const Tile *t, int height, bool is_main) {
  return (Variant){height, is_main,
                   count_chains(target, t, height * t->width / lanes_of(target, t))};
}

// --- Shared sums

/// The main variant keeps its constants, from which it is unrolled. The others trade them for
/// arguments, and so serve products of any sizes.
static const Dim *pass_size(Routine *r, const char *name, const Dim *size, bool keeps_constant) {
  if (dim_is_constant(size) && (keeps_constant || size->constant == 1)) return size;
  return routine_size(r, name, size, size->range.low >= 0 ? dim_constant(size->ctx, 0) : NULL);
}

static void pass_depth(Routine *r, Tile *t, Variant variant) {
  for (int k = 0; k < t->depth.rank; k++) {
    int unit = k == t->depth.rank - 1 ? variant.chains : 1;
    const Dim *steps = dim_floordiv_int(t->depth.at[k], unit);
    t->depth.at[k] = dim_mul_int(pass_size(r, "depth", steps, variant.is_main), unit);
    t->depth_strides.at[k] = pass_size(r, "stride", t->depth_strides.at[k], variant.is_main);
    if (!t->needed[k].end) continue;
    const Dim *count = dim_sub(t->needed[k].end, t->needed[k].begin);
    t->needed[k].begin = pass_size(r, "first", t->needed[k].begin, variant.is_main);
    t->needed[k].end = dim_add(t->needed[k].begin, pass_size(r, "count", count, false));
  }
  if (t->partial) t->block = routine_size(r, "depth_block", t->block, NULL);
}

/// As `emit_sums`, by a call if the depth is long enough to hide one.
static void share_sums(Lowering *l, Tile t, Variant variant, Value *sums) {
  if (shape_product(l->b.ctx, t.depth)->range.high < CALLED_DEPTH) {
    emit_sums(l, &t, variant, sums);
    return;
  }
  Routine r = begin_routine(l);
  const Dim *zero = number(&l->b, 0);
  pass_depth(&r, &t, variant);
  t.row_stride = variant.height == 1 ? zero
                                     : pass_size(&r, "row_stride", t.row_stride,
                                                 variant.is_main || variant.height > MOST_POINTERS);
  t.left_offset = routine_size(&r, "left_at", t.left_offset, NULL);
  t.right_offset = routine_size(&r, "right_at", t.right_offset, NULL);
  if (t.prefetch.position) {
    t.prefetch.position = routine_size(&r, "ahead", t.prefetch.position, NULL);
    t.prefetch.step = routine_size(&r, "step", t.prefetch.step, NULL);
    t.prefetch.block = routine_size(&r, "block", t.prefetch.block, NULL);
  }
  const Dim *left_size = routine_size(&r, "left_size", size_of(t.left, 0), NULL);
  const Dim *right_size = routine_size(&r, "right_size", size_of(t.right, 0), NULL);
  t.left = routine_buffer(&r, "left", t.left, SHAPE(left_size));
  t.right = routine_buffer(&r, "right", t.right, SHAPE(right_size));
  emit_sums(l, &t, variant, routine_buffer(&r, "sums", sums, shape_of(sums)));
  end_routine(&r, arena_printf(l->b.ctx->arena, "tile_%dx%d", variant.height, t.width));
}

/// Finds the code for a height between `low` and `high` by bisection.
static void emit_sums_between(Lowering *l, const Tile *t, int low, int high, Value *sums) {
  Builder *b = &l->b;
  if (low >= high) {
    share_sums(l, *t, variant_of(l->target, t, high, false), sums);
    return;
  }
  int split = (low + high + 1) / 2;
  Op *branch = begin_if(b, holds_le(b, number(b, split), t->rows));
  emit_sums_between(l, t, split, high, sums);
  begin_else(b, branch, NO_VALUES);
  emit_sums_between(l, t, low, split - 1, sums);
  end_if(b, branch, NO_VALUES);
}

// --- The tile

bool has_cheap_epilogue(const LoopBody *body) {
  enum { CHEAP = 8 };
  int cost = 0;
  for (const Op *op = body->domain.root; op; op = op->next)
    if (has_trait(op, ELEMENTWISE)) cost += scalar_cost(op);
  return cost <= CHEAP;
}

static Value *place_sums(Builder *b, const Tile *t) {
  if (t->partial) return t->partial;
  return local_buffer(b, sum_element(t), shape_of_ints(b->ctx, INTS(t->height, t->width)));
}

static void drain(Builder *b, const Tile *t, Value *sums, LoopKind kind, const Dim *rows) {
  Op *complete = t->partial ? begin_if(b, holds_le(b, t->blocks, dim_add_int(t->block, 1))) : NULL;
  if (t->epilogue.amend) t->epilogue.amend(t->epilogue.data, sums);
  For row = begin_count(b, kind, rows);
  For column = begin_count(b, LOOP_INDEPENDENT, t->columns);
  t->epilogue.put(t->epilogue.data, row.i, column.i, load(b, sums, SHAPE(row.i, column.i)));
  end_for(b, column, NO_VALUES);
  end_for(b, row, NO_VALUES);
  if (complete) end_if(b, complete, NO_VALUES);
}

/// The conditions for the main variant, as expressions that are then not negative.
static Dims main_conditions(Builder *b, const Tile *t) {
  Dims conditions = {0};
  if (t->shortest < t->height) PUSH(b->ctx->arena, conditions, dim_add_int(t->rows, -t->height));
  if (t->prefetch.position) PUSH(b->ctx->arena, conditions, dim_mul_int(t->prefetch.is_eager, -1));
  return conditions;
}

static void emit_whole_tile(Lowering *l, Tile t) {
  Builder *b = &l->b;
  t.partial = NULL;
  Value *sums = place_sums(b, &t);
  emit_sums(l, &t, variant_of(l->target, &t, t.height, true), sums);
  if (!dim_is_constant(t.columns)) t.columns = number(b, t.width);
  drain(b, &t, sums, LOOP_UNROLLED, number(b, t.height));
}

static void emit_any_tile(Lowering *l, const Tile *t, bool may_be_main) {
  Builder *b = &l->b;
  bool may_be_eager = t->prefetch.position && !dim_is(t->prefetch.is_eager, 0);
  Value *sums = place_sums(b, t);
  Value *is_main = may_be_main ? holds(b, main_conditions(b, t)) : constant_bool(b, false);
  Op *branch = begin_if(b, is_main);
  if (!is_uniformly(is_main, 0)) share_sums(l, *t, variant_of(l->target, t, t->height, true), sums);
  begin_else(b, branch, NO_VALUES);
  if (!is_uniformly(is_main, 1))
    emit_sums_between(l, t, t->shortest, may_be_eager ? t->height : t->height - 1, sums);
  end_if(b, branch, NO_VALUES);
  drain(b, t, sums, LOOP_SERIAL, t->rows);
}

void emit_tile(Lowering *l, const Tile *t) {
  Builder *b = &l->b;
  if (!t->epilogue.is_cheap) {
    emit_any_tile(l, t, true);
    return;
  }
  Dims conditions = main_conditions(b, t);
  bool may_be_narrow = !dim_is_constant(t->columns);
  if (may_be_narrow) PUSH(b->ctx->arena, conditions, dim_add_int(t->columns, -t->width));
  if (t->partial) PUSH(b->ctx->arena, conditions, dim_sub(number(b, 1), t->blocks));
  Value *whole = holds(b, conditions);
  Op *branch = begin_if(b, whole);
  if (!is_uniformly(whole, 0)) emit_whole_tile(l, *t);
  begin_else(b, branch, NO_VALUES);
  if (!is_uniformly(whole, 1)) emit_any_tile(l, t, may_be_narrow || t->partial);
  end_if(b, branch, NO_VALUES);
}

// --- Rows and prefetches

RowSplit split_rows(Builder *b, Tile *tile, const Dim *rows) {
  const Dim *zero = number(b, 0), *height = number(b, tile->height);
  RowSplit split = {dim_ceildiv(rows, height), height, zero};
  tile->shortest = shortest_tile(rows, tile->height);
  if (tile->shortest == tile->height) return split;
  const Dim *divisor = dim_max_int(split.tiles, 1);
  split.base = name_dim(b, "base", dim_floordiv(rows, divisor), zero, height);
  split.extra = name_dim(b, "extra", dim_sub(rows, dim_mul(split.base, divisor)), zero, NULL);
  return split;
}

const Dim *first_row_of(Builder *b, RowSplit split, const Dim *k) {
  if (dim_is(split.extra, 0)) return dim_mul(k, split.base);
  const Dim *first = dim_add(dim_mul(k, split.base), dim_min(k, split.extra));
  return name_dim(b, "first_row", first, number(b, 0), NULL);
}

const Dim *take_rows(Builder *b, Tile *tile, RowSplit split, const Dim *k) {
  const Dim *rows = dim_add(split.base, dim_step(dim_add_int(dim_sub(split.extra, k), -1)));
  tile->rows = name_dim(b, "rows", rows, number(b, tile->shortest), number(b, tile->height));
  return first_row_of(b, split, k);
}

static const Dim *least_symbol(const Atom *leaf, void *ctx) {
  return dim_constant(ctx, max_int(leaf->range.low, 1));
}

Prefetch plan_prefetch(Lowering *l, const Tile *tile, const Dim *tiles, const Dim *block) {
  Builder *b = &l->b;
  const Dim *zero = number(b, 0), *one = number(b, 1), *width = number(b, tile->width);
  int64_t enough = lines_per_step(tile) * unrolling(l->target, tile);
  Prefetch prefetch = {.block = block, .is_eager = zero};
  if (dim_replace(tiles, least_symbol, b->ctx)->constant < enough)
    prefetch.is_eager =
        name_dim(b, "eager", dim_step(dim_sub(number(b, enough - 1), tiles)), zero, one);
  const Dim *streams = dim_select(prefetch.is_eager, number(b, lines_per_step(tile)), one);
  prefetch.step =
      name_dim(b, "step", dim_ceildiv(width, dim_max(dim_mul(tiles, streams), one)), one, width);
  return prefetch;
}
