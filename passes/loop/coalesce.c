// coalesce: joins nested loops that walk through memory as one, so that short inner loops do not
// waste vectors and long ones can be divided evenly.
//
//   for i < n, for j < 3: y[3 * i + j] = ...    =>    for j < 3 * n: y[j] = ...
//
// Rows of a few elements are joined even where a load then reads at j / 3 or j mod 3.
#include "dialect/target.h"
#include "passes/loop/nest.h"
#include "passes/passes.h"

enum { SHORT_ROW = 7 };

/// Whether everything in the nest depends on loops k and k + 1 only through i * size + j.
static bool walk_as_one(const PerfectNest *nest, int k) {
  const Dim *i = dim_symbol(loop_variable(nest->loops[k]));
  const Dim *j = dim_symbol(loop_variable(nest->loops[k + 1]));
  FOR_NESTED (op, nest->loops[nest->depth - 1]) {
    FOR_EACH (d, op->dims) {
      const Dim *outer = dim_slope(d, i), *inner = dim_slope(d, j);
      if (!outer || !inner || outer != dim_mul(inner, loop_end(nest->loops[k + 1]))) return false;
    }
    FOR_EACH (value, op->results)
      if (shape_uses(shape_of(value), i) || shape_uses(shape_of(value), j) ||
          (value->upper && (dim_uses(value->upper, i) || dim_uses(value->upper, j))))
        return false;
  }
  return true;
}

/// Whether the innermost loop is too short for a vector, and is better run on with the one around
/// it: its stores then walk as one, and its loads stay within a shuffle's reach.
static bool is_short_row(const PerfectNest *nest) {
  const Op *outer = nest->loops[0], *inner = nest->loops[1];
  const Dim *size = loop_end(inner);
  int lanes = target_lanes(target_of(enclosing(inner, OP_MODULE)), F32);
  if (loop_kind(inner) != LOOP_INDEPENDENT || !dim_is_constant(size) || size->constant < 2 ||
      size->constant > SHORT_ROW || size->constant >= lanes || loop_end(outer)->range.high < lanes)
    return false;
  FOR_OPS (op, body_of(inner)) {
    if (op->kind != OP_LOAD && op->kind != OP_STORE) {
      if (op->dims.count || op->info->regions || op->kind == OP_BIND) return false;
      continue;
    }
    const Dim *row = access_stride(op, outer), *column = access_stride(op, inner);
    if (!row || !column || row->range.low < 0 || row->range.high > 2 * size->constant) return false;
    if (op->kind == OP_STORE && (row != size || !dim_is(column, 1))) return false;
  }
  return true;
}

/// `d` without n * floordiv(i, n) + mod(i, n), which is i.
static const Dim *rejoined(const Dim *d, const Dim *i, const Dim *n) {
  const Dim *column = dim_mod(i, n), *step = dim_as_atom(column) ? dim_slope(d, column) : NULL;
  if (!step) return d;
  const Dim *whole = dim_add(dim_mul(n, dim_floordiv(i, n)), column);
  const Dim *joined = dim_add(d, dim_mul(step, dim_sub(i, whole)));
  return dim_slope(joined, i) ? joined : d;
}

static void join_short_row(PerfectNest pair) {
  Builder b = builder_before(pair.loops[0]);
  For joined = begin_count(&b, LOOP_INDEPENDENT, shape_product(b.ctx, pair.sizes));
  clone_nest_body(&b, &pair, unravel_offset(joined.i, pair.sizes), NO_VALUES);
  end_for(&b, joined, NO_VALUES);
  FOR_OPS (op, body_of(joined.op))
    FOR_EACH (d, op->dims) op->dims.items[d_at] = rejoined(d, joined.i, pair.sizes.at[1]);
  op_erase(pair.loops[0]);
}

/// Returns the body of the nest that starts at `loop`, after rebuilding the nest if that helps.
static Region *coalesce_nest(Op *loop) {
  PerfectNest nest = perfect_nest(loop);
  LoopKind kind = loop_kind(loop);
  if (nest.depth < 2 || (kind != LOOP_INDEPENDENT && kind != LOOP_REDUCTION)) return body_of(loop);

  Builder b = builder_before(loop);
  Shape sizes = nest.sizes; // a loop that joins the next one hands it its size
  bool changed = false;
  for (int k = 0; k + 1 < nest.depth; k++) {
    if (!walk_as_one(&nest, k)) continue;
    sizes.at[k + 1] = dim_mul(sizes.at[k], sizes.at[k + 1]);
    sizes.at[k] = number(&b, 1);
    changed = true;
  }
  if (!changed) return nest_body(&nest);
  Nest joined = begin_nest(&b, kind, sizes, loop->operands);
  Region *body = b.region;
  Values next = clone_nest_body(&b, &nest, joined.index, joined.carried);
  replace_loop(loop, end_nest(&b, &joined, next));
  return joined.depth ? body : NULL;
}

static void coalesce_region(Region *region) {
  FOR_OPS (op, region) {
    Region *body = op->kind == OP_FOR ? coalesce_nest(op) : NULL;
    if (body) coalesce_region(body);
    for (int k = 0; k < op->info->regions && op->kind != OP_FOR; k++)
      coalesce_region(&op->regions[k]);
  }
}

static void coalesce(PassRun *run) {
  coalesce_region(body_of(run->module));
  Ops ops = nested_ops(run->module);
  FOR_EACH (op, ops) {
    PerfectNest nest = op->kind == OP_FOR ? perfect_nest(op) : (PerfectNest){0};
    if (nest.depth == 2 && is_short_row(&nest)) join_short_row(nest);
  }
}

const Pass coalesce_pass = {
    .name = "coalesce",
    .summary = "Join nested loops that walk through memory as one",
    .takes = AT(LOOP),
    .run = coalesce,
};
