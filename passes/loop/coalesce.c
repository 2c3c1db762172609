// coalesce: joins nested loops that walk through memory as one, so that short inner loops do not
// waste vectors and long ones can be divided evenly.
//
//   for i < n, for j < 3: y[3 * i + j] = ...    =>    for j < 3 * n: y[j] = ...
#include "passes/loop/nest.h"
#include "passes/passes.h"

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

static void coalesce(PassRun *run) { coalesce_region(body_of(run->module)); }

const Pass coalesce_pass = {
    .name = "coalesce",
    .summary = "Join nested loops that walk through memory as one",
    .takes = AT(LOOP),
    .run = coalesce,
};
