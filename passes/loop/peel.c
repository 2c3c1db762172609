// peel: splits the borders off an innermost loop whose positions are clamped, mirrored or wrapped.
// In the interior they move evenly, and so it can become plain vectors.
//
//   for i < n + 2:                          for i in 1 .. n: y[i] = x[i - 1]
//     y[i] = x[clamp(i - 1, 0, n - 1)]  =>  for i in 0, n + 1: as before
#include "passes/loop/nest.h"
#include "passes/passes.h"

typedef struct Interior {
  const Op *loop;
  const Dim *i;
  Dims conditions; // none of them is negative there
} Interior;

static const Dim *straighten(Interior *in, const Dim *d);

/// Of a min or a max, the interior is taken to have the side that moves, and forwards if both do.
static const Dim *straighten_atom(Interior *in, const Atom *atom) {
  Context *ctx = in->loop->ctx;
  const Dim *whole = dim_of_atom(ctx, atom);
  if (!atom->left || !dim_uses(whole, in->i)) return whole;
  const Dim *x = straighten(in, atom->left), *y = straighten(in, atom->right);
  const Dim *x_slope = dim_slope(x, in->i), *y_slope = dim_slope(y, in->i);
  if (!x_slope || !y_slope || !dim_is_constant(x_slope) || !dim_is_constant(y_slope))
    return dim_apply(atom->kind, x, y);
  if (atom->kind == ATOM_MIN || atom->kind == ATOM_MAX) {
    bool takes_x =
        !y_slope->constant || (x_slope->constant && x_slope->constant > y_slope->constant);
    PUSH(ctx->arena, in->conditions,
         takes_x == (atom->kind == ATOM_MAX) ? dim_sub(x, y) : dim_sub(y, x));
    return takes_x ? x : y;
  }
  // A mod that wraps again and again has no interior to speak of.
  bool wraps_often = dim_is_constant(y) && (y->constant <= LONGEST_PERIOD || x == in->i);
  if (atom->kind != ATOM_MOD || y_slope->constant || wraps_often)
    return dim_apply(atom->kind, x, y);
  // The algebra keeps the offset under a fixed modulus positive: i - 1 is i + 63 modulo 64.
  if (dim_is_constant(y) && 2 * x->constant > y->constant) x = dim_sub(x, y);
  PUSH(ctx->arena, in->conditions, x);
  PUSH(ctx->arena, in->conditions, dim_add_int(dim_sub(y, x), -1));
  return x;
}

static const Dim *straighten(Interior *in, const Dim *d) {
  if (dim_slope(d, in->i)) return d;
  const Dim *sum = dim_constant(d->ctx, d->constant);
  for (const Term *term = d->terms; term < d->terms + d->count; term++) {
    const Dim *product = dim_constant(d->ctx, term->coefficient);
    for (int k = 0; k < term->count; k++)
      product = dim_mul(product, straighten_atom(in, term->factors[k]));
    sum = dim_add(sum, product);
  }
  return sum;
}

/// Narrows [begin, end) to where the conditions hold.
static bool find_bounds(const Interior *in, const Dim **begin, const Dim **end) {
  FOR_EACH (condition, in->conditions) {
    const Dim *least = least_in_iteration(condition, in->loop);
    const Dim *slope = least ? dim_slope(least, in->i) : NULL;
    if (!slope || !dim_is_constant(slope) || !slope->constant) return false;
    const Dim *rest = dim_sub(least, dim_mul(slope, in->i));
    if (slope->constant > 0)
      *begin = dim_max(*begin, dim_ceildiv(dim_mul_int(rest, -1), slope));
    else
      *end = dim_min(*end, dim_add_int(dim_floordiv_int(rest, -slope->constant), 1));
  }
  return true;
}

static void peel_loop(Op *loop) {
  Context *ctx = loop->ctx;
  Interior in = {loop, dim_symbol(loop_variable(loop)), {0}};
  Ops loads = {0};
  Dims positions = {0};
  FOR_NESTED (op, loop) {
    if (op->kind != OP_LOAD || op->dims.count != 1) continue;
    PUSH(ctx->arena, loads, op);
    PUSH(ctx->arena, positions, straighten(&in, op->dims.items[0]));
  }
  const Dim *zero = dim_constant(ctx, 0), *count = dim_max(loop_end(loop), zero);
  const Dim *begin = zero, *end = count;
  if (!in.conditions.count || !find_bounds(&in, &begin, &end) || dim_proves_le(end, begin)) return;

  Builder b = builder_before(loop);
  begin = name_dim(&b, "border", dim_min(begin, count), zero, NULL);
  const Dim *inside = name_dim(&b, "interior", dim_max(dim_sub(end, begin), zero), zero, count);
  For border = begin_count(&b, LOOP_SERIAL, dim_sub(count, inside));
  const Dim *skipped = dim_mul(dim_step(dim_sub(border.i, begin)), inside);
  clone_loop_body(&b, loop,
                  name_dim(&b, NULL, dim_add(border.i, skipped), zero, dim_add_int(count, -1)));
  end_for(&b, border, NO_VALUES);

  FOR_EACH (op, loads) op->dims.items[0] = positions.items[op_at];
  For interior = begin_count(&b, LOOP_INDEPENDENT, inside);
  clone_loop_body(&b, loop, dim_add(begin, interior.i));
  end_for(&b, interior, NO_VALUES);
  op_erase(loop);
}

static void peel(PassRun *run) {
  Ops ops = nested_ops(run->module);
  FOR_EACH (op, ops)
    if (is_innermost_independent(op)) peel_loop(op);
}

const Pass peel_pass = {
    .name = "peel",
    .summary = "Split the borders off loops whose positions are clamped, mirrored or wrapped",
    .takes = AT(LOOP),
    .run = peel,
};
