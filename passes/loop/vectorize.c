// vectorize: makes each pass through a loop do a vector's worth of iterations, with one masked
// pass for the rest.
//
//   for i < n {independent}:          for u < n / 8:
//     y[i] = exp(x[i])          =>      y[8u : 8u + 8] = exp(x[8u : 8u + 8])
//                                     if n mod 8 > 0: the same, under loop.mask [n mod 8]
//
// It takes the innermost independent loop, even with sums inside it, if memory is then read in
// order. Otherwise it takes those sums, whose lanes it folds at the end.
#include "dialect/target.h"
#include "ir/remark.h"
#include "passes/loop/widen.h"
#include "passes/passes.h"

enum {
  GATHER_COST = 8, // in arithmetic ops: below this, scalar code is as fast
  LONGEST_UNROLLED = 4,
  SHORT_BODY = 8,
};

// --- Reductions

/// The op that combines a carried value with a new one, if that is all that happens to it.
static const Op *combining_op(const Op *loop, int k) {
  const Region *body = body_of(loop);
  const Value *total = arg(body, k + 1), *next = operand(body->last, k);
  if (total->users.count != 1 || next->users.count != 1 || total->users.items[0] != next->op)
    return NULL;
  if (next->op->kind == OP_FMA) return operand(next->op, 2) == total ? next->op : NULL;
  bool combines =
      has_trait(next->op, COMMUTATIVE) && next->op->kind != OP_EQ && next->op->kind != OP_NE;
  return combines && next->op->kind != OP_XOR ? next->op : NULL;
}

static OpKind combiner_of(const Op *op) { return op->kind == OP_FMA ? OP_ADD : (OpKind)op->kind; }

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

static int choose_lanes(Target target, const Op *loop, const Dim *trips) {
  if (loop_kind(loop) == LOOP_VECTOR && dim_is_constant(trips) && trips->constant <= 64)
    return (int)trips->constant;
  int lanes = target_lanes(target, I16);
  FOR_NESTED (op, loop) {
    Element element = op->results.count ? element_of(result(op, 0)) : INDEX;
    bool is_short = element == INDEX || (!is_storage(element) && element_bytes(element) < 4);
    if (!is_short || op->info->regions) lanes = target_lanes(target, F32);
  }
  // A short sum waits for its own additions, unless there are two of them side by side.
  if (loop->operands.count && body_cost(loop) <= SHORT_BODY && lanes > 1)
    lanes *= 2;
  else if (lanes > 1 && has_long_chain(loop) &&
           (!dim_is_constant(trips) || trips->constant % (2 * lanes) == 0 ||
            trips->constant > 8 * lanes))
    lanes *= 2;
  while (lanes > 1 && trips->range.high <= lanes / 2) lanes /= 2;
  return lanes;
}

static Values emit_vector_loops(Builder *b, const Op *loop, int lanes, WideningCost *cost) {
  const Dim *begin = loop_begin(loop), *trips = dim_max_int(dim_sub(loop_end(loop), begin), 0);
  const Dim *whole = dim_floordiv_int(trips, lanes), *rest = dim_mod_int(trips, lanes);
  Values carried = initial_lanes(b, loop, lanes);
  if (!dim_is(whole, 0)) {
    Op *outer = parent_op(loop);
    bool is_cheap = outer->kind == OP_FOR &&
                    (loop_kind(outer) == LOOP_UNROLLED || body_cost(loop) <= 2 * SHORT_BODY);
    bool unrolls = is_cheap && dim_is_constant(whole) && whole->constant <= LONGEST_UNROLLED;
    For main = begin_for(b, unrolls ? LOOP_UNROLLED : LOOP_SERIAL, number(b, 0), whole, carried);
    Lanes all = {lanes, dim_add(begin, dim_mul_int(main.i, lanes)), NULL};
    carried = end_for(b, main, widen_body(b, loop, all, main.carried, cost));
  }
  if (!dim_is(rest, 0)) {
    Op *branch = begin_if(b, holds_le(b, number(b, 1), rest));
    Lanes some = {lanes, dim_add(begin, dim_mul_int(whole, lanes)), rest};
    begin_else(b, branch, widen_body(b, loop, some, carried, cost));
    carried = end_if(b, branch, carried);
  }
  return fold_lanes(b, loop, carried);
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

  // The attempt goes into an op of its own, so that it is easily thrown away.
  Builder b = builder_before(loop);
  Op *attempt = emit(&b, OP_IF, NO_VALUES, NO_DIMS);
  enter_region(&b, body_of(attempt));
  WideningCost cost = {0};
  Values results = emit_vector_loops(&b, loop, lanes, &cost);
  bool pays = !cost.gathers || loop_kind(loop) == LOOP_VECTOR ||
              (may_gather && cost.arithmetic >= GATHER_COST * cost.gathers);
  if (!cost.obstacle && !pays) cost.obstacle = "its strided accesses outweigh its arithmetic";
  if (!cost.obstacle) {
    FOR_OPS (op, body_of(attempt)) op_insert(op, loop->parent, loop);
    replace_loop(loop, results);
  }
  op_erase(attempt);
  return !cost.obstacle || hold_back(loop, cost.obstacle);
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
