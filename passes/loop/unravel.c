// unravel: makes two loops of an innermost one that takes its variable apart again, as a reshape or
// a tiling does, so that positions move evenly.
//
//   for i < 3 * n:                    for q < 3, for r < n:
//     y[i] = x[i mod n]         =>      y[n * q + r] = x[r]
//
// A small fixed divisor stays: `vectorize` serves it with shuffles.
#include "passes/loop/nest.h"
#include "passes/passes.h"

/// What the body divides the variable by, where that also divides the count.
static const Dim *find_divisor(const Op *loop) {
  const Dim *i = dim_symbol(loop_variable(loop));
  Atoms atoms = atoms_of_variable(loop);
  FOR_EACH (atom, atoms) {
    if ((atom->kind != ATOM_FLOORDIV && atom->kind != ATOM_MOD) || atom->left != i) continue;
    const Dim *divisor = atom->right;
    const Dim *before = least_in_iteration(divisor, loop);
    if (before == divisor && !dim_uses(divisor, i) && divisor->range.high > LONGEST_PERIOD &&
        divisor->range.low >= 0 && dim_exact_div(loop_end(loop), divisor))
      return divisor;
  }
  return NULL;
}

static void unravel_loop(Op *loop) {
  const Dim *divisor = find_divisor(loop);
  if (!divisor) return;
  Builder b = builder_before(loop);
  For outer = begin_count(&b, LOOP_INDEPENDENT, dim_exact_div(loop_end(loop), divisor));
  For inner = begin_count(&b, LOOP_INDEPENDENT, divisor);
  clone_loop_body(&b, loop, dim_add(dim_mul(outer.i, divisor), inner.i));
  end_for(&b, inner, NO_VALUES);
  end_for(&b, outer, NO_VALUES);
  op_erase(loop);
  if (divisor != loop_end(loop)) unravel_loop(inner.op);
}

static void unravel(PassRun *run) {
  Ops ops = nested_ops(run->module);
  FOR_EACH (op, ops)
    if (is_innermost_independent(op)) unravel_loop(op);
}

const Pass unravel_pass = {
    .name = "unravel",
    .summary = "Make two loops of one whose positions divide its variable",
    .takes = AT(LOOP),
    .run = unravel,
};
