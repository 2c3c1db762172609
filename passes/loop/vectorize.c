// vectorize: makes each pass through a loop do a vector's worth of iterations, with one masked
// pass for the rest.
//
//   for i < n {independent}:          for u < n / 8:
//     y[i] = exp(x[i])          =>      y[8u : 8u + 8] = exp(x[8u : 8u + 8])
//                                     if n mod 8 > 0: the same, under loop.mask [n mod 8]
//
// It takes the innermost independent loop, even with sums inside it, if memory is then read in
// order, or nearly so. Otherwise it takes those sums, whose lanes it folds at the end. A vector
// whose windows all lie clear of the border takes a copy of the body that has no guards.
#include "dialect/access.h"
#include "ir/remark.h"
#include "passes/loop/widen.h"
#include "passes/passes.h"
#include "support/integer.h"

enum {
  GATHER_COST = 3, // in ops on whole vectors: below this, scalar code is as fast
  LONGEST_UNROLLED = 4,
  SHORT_BODY = 8,
  LONG_REDUCTION = 2048,
  USUAL_JAM = 4,
  MUCH_SHARED = 16,
  LARGEST_JAMMED = 64,
};

// --- Reductions

static Values initial_lanes(Builder *b, const Op *loop, int lanes) {
  Values vectors = {0};
  for (int k = 0; k < loop->operands.count; k++) {
    Element type = element_of(operand(loop, k));
    Scalar identity = identity_of(combiner_of(combining_op(loop, k)), type);
    PUSH(b->ctx->arena, vectors, constant(b, vector_type(b->ctx, type, lanes), identity));
  }
  return vectors;
}

static Values fold_lanes(Builder *b, const Op *loop, Values vectors) {
  Values totals = {0};
  for (int k = 0; k < vectors.count; k++) {
    const Op *op = combining_op(loop, k);
    Value *initial = operand(loop, k);
    Value *total = emit_value(b, OP_FOLD, VALUES(vectors.items[k]), NO_DIMS, initial->type);
    set_combiner(total->op, combiner_of(op));
    if (has_attr(op, "ignores_nan")) set_flag(total->op, "ignores_nan");
    PUSH(b->ctx->arena, totals, binary(b, combiner_of(op), initial, total));
  }
  return totals;
}

// --- One loop

static int body_cost(const Op *loop) {
  int cost = 0;
  FOR_NESTED (op, loop) cost += op->info->regions ? 4 * SHORT_BODY : scalar_cost(op);
  return cost;
}

/// The steps of a polynomial wait for each other, unless there are two side by side. So do those
/// that quantise a value.
static bool has_long_chain(const Op *loop) {
  int polynomials = 0, roundings = 0;
  FOR_OPS (op, body_of(loop)) {
    polynomials += op->kind == OP_EXP || op->kind == OP_ERF || op->kind == OP_TANH;
    roundings += op->kind == OP_ROUND;
  }
  return polynomials ? polynomials == 1 : roundings > 0;
}

/// LLVM takes a vector apart into scalars to carry it round a loop, unless its length is a
/// power of two or fits one register.
static bool suits_one_vector(Target target, const Op *loop, const Dim *trips) {
  if (loop_kind(loop) != LOOP_VECTOR || !dim_is_constant(trips) || trips->constant > 64)
    return false;
  if (trips->constant <= target_lanes(target, F32) || !(trips->constant & (trips->constant - 1)))
    return true;
  FOR_NESTED (op, loop)
    if (op->kind == OP_FOR && op->operands.count) return false;
  return true;
}

static int choose_lanes(Target target, const Op *loop, const Dim *trips) {
  if (!target.vector_bits) return 1;
  if (suits_one_vector(target, loop, trips)) return (int)trips->constant;
  int lanes = target_lanes(target, I16);
  FOR_NESTED (op, loop) {
    Element element = op->results.count ? element_of(result(op, 0)) : INDEX;
    bool is_short = element == INDEX || (!is_storage(element) && element_bytes(element) < 4);
    if (!is_short || op->info->regions) lanes = target_lanes(target, F32);
  }
  if (lanes < 2) return lanes;
  // A short sum waits for its own additions, unless there are several of them side by side.
  if (loop->operands.count && body_cost(loop) <= SHORT_BODY)
    lanes *= typical_size(enclosing(loop, OP_MODULE), trips) >= LONG_REDUCTION ? 4 : 2;
  else if (has_long_chain(loop) && (!dim_is_constant(trips) || trips->constant % (2 * lanes) == 0 ||
                                    trips->constant > 8 * lanes))
    lanes *= 2;
  while (lanes > 1 && trips->range.high <= lanes / 2) lanes /= 2;
  int period = odd_period(loop);
  return trips->range.high > lanes ? period * lanes : lanes;
}

typedef struct Vectorizer {
  Builder b;
  Target target;
  const Op *loop;
  WideningCost cost;
} Vectorizer;

/// Whether the op guards a load that has a constant in its place outside, as in a padded window.
static bool guards_border(const Op *op) {
  if (op->kind != OP_HOLDS || result(op, 0)->users.count != 1) return false;
  const Op *branch = result(op, 0)->users.items[0];
  return branch->kind == OP_IF && branch->results.count &&
         branch->regions[1].first == branch->regions[1].last;
}

/// Finds the guards that are worth testing once for all lanes and taps, and that test.
static Dims find_interior(const Op *loop, Lanes *lanes) {
  Dims margins = {0};
  const Dim *i = dim_symbol(loop_variable(loop));
  FOR_NESTED (op, loop) {
    if (loop_kind(loop) == LOOP_VECTOR || !guards_border(op)) continue;
    int known = margins.count;
    bool repeats = enclosing(op, OP_FOR) != loop;
    FOR_EACH (d, op->dims) {
      const Dim *least = least_in_iteration(d, loop), *slope = least ? dim_slope(least, i) : NULL;
      if (!slope || !dim_is_constant(slope)) break;
      repeats = repeats || slope->constant;
      const Dim *worst = dim_add_int(lanes->first, slope->constant < 0 ? lanes->count - 1 : 0);
      PUSH(loop->ctx->arena, margins, dim_substitute(least, loop_variable(loop), worst));
    }
    if (repeats && margins.count == known + op->dims.count)
      PUSH(loop->ctx->arena, lanes->assumed, op);
    else
      margins.count = known;
  }
  return margins;
}

static Values widen_lanes(Vectorizer *v, Lanes lanes, Values carried) {
  return widen_body(&v->b, v->target, v->loop, lanes, carried, &v->cost);
}

static Values emit_whole_vector(Vectorizer *v, Lanes lanes, Values carried) {
  Lanes interior = lanes;
  Value *is_interior = NULL;
  Dims margins = find_interior(v->loop, &interior);
  if (margins.count) is_interior = holds(&v->b, margins);
  if (!is_interior || is_uniformly(is_interior, 0)) return widen_lanes(v, lanes, carried);
  Op *branch = begin_if(&v->b, is_interior);
  begin_else(&v->b, branch, widen_lanes(v, interior, carried));
  return end_if(&v->b, branch, widen_lanes(v, lanes, carried));
}

static Values emit_whole_vectors(Vectorizer *v, int lanes, const Dim *begin, const Dim *count,
                                 Values carried) {
  if (dim_is(count, 0)) return carried;
  const Op *outer = parent_op(v->loop);
  bool is_cheap = outer->kind == OP_FOR &&
                  (loop_kind(outer) == LOOP_UNROLLED || body_cost(v->loop) <= 2 * SHORT_BODY);
  bool unrolls = is_cheap && dim_is_constant(count) && count->constant <= LONGEST_UNROLLED;
  For main =
      begin_for(&v->b, unrolls ? LOOP_UNROLLED : LOOP_SERIAL, number(&v->b, 0), count, carried);
  Lanes all = {.count = lanes, .first = dim_add(begin, dim_mul_int(main.i, lanes))};
  return end_for(&v->b, main, emit_whole_vector(v, all, main.carried));
}

/// As far as they go, `jam` vectors are taken at a time.
static Values emit_vector_loops(Vectorizer *v, int lanes, int jam) {
  Builder *b = &v->b;
  const Dim *begin = loop_begin(v->loop);
  const Dim *trips = dim_max_int(dim_sub(loop_end(v->loop), begin), 0);
  if (jam > 1) {
    const Dim *groups = dim_floordiv_int(trips, (int64_t)jam * lanes);
    emit_whole_vectors(v, jam * lanes, begin, groups, NO_VALUES);
    begin = dim_add(begin, dim_mul_int(groups, (int64_t)jam * lanes));
    trips = dim_mod_int(trips, (int64_t)jam * lanes);
  }
  const Dim *whole = dim_floordiv_int(trips, lanes), *rest = dim_mod_int(trips, lanes);
  Values carried = emit_whole_vectors(v, lanes, begin, whole, initial_lanes(b, v->loop, lanes));
  if (!dim_is(rest, 0)) {
    Op *branch = begin_if(b, holds_le(b, number(b, 1), rest));
    Lanes some = {
        .count = lanes, .first = dim_add(begin, dim_mul_int(whole, lanes)), .active = rest};
    begin_else(b, branch, widen_lanes(v, some, carried));
    carried = end_if(b, branch, carried);
  }
  return fold_lanes(b, v->loop, carried);
}

/// Unroll and jam: several vectors side by side hide the latency of an inner loop's sums, use up
/// the cache lines that it strides over, and share its scalar work.
static int choose_jam(const Vectorizer *v, int lanes, WideningCost cost) {
  const Op *loop = v->loop;
  if (loop_kind(loop) != LOOP_INDEPENDENT || loop->operands.count || cost.gathers ||
      cost.shuffles || cost.masks || lanes > target_lanes(v->target, F32))
    return 1;
  int carried = 0;
  FOR_NESTED (op, loop)
    if (op->kind == OP_FOR) carried = (int)max_int(carried, op->operands.count);
  if ((!carried && cost.shared < MUCH_SHARED) || cost.arithmetic > LARGEST_JAMMED) return 1;
  const Dim *trips = dim_sub(loop_end(loop), loop_begin(loop));
  int64_t most = min_int(cost.arithmetic <= 2 ? 2 * USUAL_JAM : USUAL_JAM,
                         v->target.registers / 2 / max_int(carried, 1));
  most = min_int(most, trips->range.high / lanes);
  return most < 2 ? 1 : 1 << (63 - __builtin_clzll(most));
}

/// What one vector of the loop would cost. The trial goes into an op that is thrown away.
static WideningCost try_widening(Target target, Op *loop, int lanes) {
  Vectorizer v = {.b = builder_before(loop), .target = target, .loop = loop};
  Op *trial = emit(&v.b, OP_IF, NO_VALUES, NO_DIMS);
  enter_region(&v.b, body_of(trial));
  const Dim *trips = dim_sub(loop_end(loop), loop_begin(loop));
  const Dim *step = variable_index(loop->ctx, SHAPE(dim_ceildiv_int(trips, lanes))).at[0];
  Lanes all = {.count = lanes, .first = dim_add(loop_begin(loop), dim_mul_int(step, lanes))};
  widen_lanes(&v, all, initial_lanes(&v.b, loop, lanes));
  op_erase(trial);
  return v.cost;
}

/// Only the last attempt on a nest keeps its remark.
static bool hold_back(const Op *loop, const char *why) {
  remark(loop, "is not vectorized: %s", why);
  return false;
}

static bool try_vectorize(Target target, Op *loop, bool may_gather) {
  int lanes = choose_lanes(target, loop, dim_sub(loop_end(loop), loop_begin(loop)));
  if (lanes < 2) return false;
  for (int k = 0; k < loop->operands.count; k++)
    if (!combining_op(loop, k)) return hold_back(loop, "it carries a value that is no reduction");

  // A loop that must become vectors needs no estimate.
  WideningCost cost = {0};
  if (loop_kind(loop) != LOOP_VECTOR) cost = try_widening(target, loop, lanes);
  if (cost.obstacle) return hold_back(loop, cost.obstacle);
  if (cost.gathers && (!may_gather || cost.arithmetic + cost.accesses < GATHER_COST * cost.gathers))
    return hold_back(loop, "its scattered accesses outweigh its arithmetic");

  Vectorizer v = {.b = builder_before(loop), .target = target, .loop = loop};
  Op *attempt = emit(&v.b, OP_IF, NO_VALUES, NO_DIMS);
  enter_region(&v.b, body_of(attempt));
  Values results = emit_vector_loops(&v, lanes, choose_jam(&v, lanes, cost));
  if (!v.cost.obstacle) {
    FOR_OPS (op, body_of(attempt)) op_insert(op, loop->parent, loop);
    replace_loop(loop, results);
  }
  op_erase(attempt);
  return !v.cost.obstacle || hold_back(loop, v.cost.obstacle);
}

/// Returns whether anything in the region became vectors.
static bool vectorize_region(Target target, Region *region) {
  bool any = false;
  FOR_OPS (op, region) {
    LoopKind kind = op->kind == OP_FOR ? loop_kind(op) : LOOP_SERIAL;
    bool eligible = kind == LOOP_VECTOR ||
                    (kind == LOOP_INDEPENDENT && !contains_loop(op, LOOP_INDEPENDENT)) ||
                    (kind == LOOP_REDUCTION && !contains_loop(op, LOOP_REDUCTION));
    int remarks = op->ctx->remarks.count;
    bool done = eligible && try_vectorize(target, op, false), inside = false;
    for (int k = 0; k < op->info->regions && !done; k++)
      inside |= vectorize_region(target, &op->regions[k]);
    if (eligible) op->ctx->remarks.count = remarks;
    any |= done || inside || (eligible && try_vectorize(target, op, true));
  }
  return any;
}

static void vectorize(PassRun *run) {
  vectorize_region(target_of(run->module), body_of(run->module));
}

const Pass vectorize_pass = {
    .name = "vectorize",
    .summary = "Turn independent loops and reductions into vector code",
    .takes = AT(LOOP),
    .run = vectorize,
};
