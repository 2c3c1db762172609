// flatten-windows: slides windows with a stride of 1 over a plane as over one long row, so that
// short rows do not leave lanes idle.
//
//   %w = graph.view %x [$0 + $2 - 1, $1 + $3 - 1]      %w = graph.view %flat [$0 + w * ($1 - 1) +
//   $2 - 1] %y = graph.reduce %w : [h, w, 1, 1]           =>   %v = select %in_row, %w, %fill
//                                                      %y = graph.reduce %v : [h * w, 1, 1]
//
// A tap past the end of a row would land in the next one. A table, shared by all planes, rules it
// out.
#include "dialect/access.h"
#include "dialect/target.h"
#include "passes/passes.h"

enum { LONG_ROW = 8, FEWEST_PLANES = 8 }; // the first in vectors

typedef struct Plane {
  const Op *windows;
  int along;            // the source's axis of rows. That of columns is next, and the last
  int axis;             // the same in the windows
  const Dim *shifts[2]; // of a tap from its window's row and column
} Plane;

/// The kept axis that a position follows in step, if it has only taps besides.
static int find_step(const Op *op, const Dim *position, const Dim **shift) {
  Shape kept = shape_of(result(op, 0));
  int found = -1;
  for (int axis = 0; axis < kept.rank; axis++) {
    const Dim *leaf = dim_axis(op->ctx, axis), *slope = dim_slope(position, leaf);
    if (dim_is(kept.at[axis], 1) || !dim_uses(position, leaf)) continue;
    if (found >= 0 || !slope || !dim_is(slope, 1)) return -1;
    found = axis;
    *shift = dim_sub(position, leaf);
  }
  return found;
}

static bool find_plane(const Op *module, const Op *op, Plane *p) {
  p->windows = defined_by(operand(op, 0), OP_VIEW);
  if (!p->windows || !has_attr(p->windows, "fill")) return false;
  const Value *x = operand(p->windows, 0);
  const Dim *const *at = p->windows->dims.items;
  int last = rank_of(x) - 1;
  while (last > 0 && dim_is(size_of(x, last), 1) && dim_is(at[last], 0)) last--;
  if (last < 2 || !is_reshape_of_source(operand(p->windows, 0))) return false;
  p->along = last - 1;
  p->axis = find_step(op, at[last - 1], &p->shifts[0]);
  const Dim *width = size_of(x, last);
  if (p->axis < 0 || find_step(op, at[last], &p->shifts[1]) != p->axis + 1 ||
      size_of(result(op, 0), p->axis + 1) != width)
    return false;
  for (int k = 0; k < p->along; k++)
    if (dim_uses(at[k], dim_axis(op->ctx, p->axis)) ||
        dim_uses(at[k], dim_axis(op->ctx, p->axis + 1)))
      return false;
  int lanes = target_lanes(target_of(module), element_of(x));
  if (dim_is(dim_mod_int(width, lanes), 0) || width->range.low >= (int64_t)LONG_ROW * lanes)
    return false;
  if (dim_is(p->shifts[1], 0)) return !dim_is(p->shifts[0], 0) && width->range.low < 2 * lanes;
  return typical_size(module, size_of(x, p->along - 1)) >= FEWEST_PLANES;
}

/// Whether each tap lies in its window's row, over the flat windows.
static Value *in_row(Builder *b, Shape flat, int axis, const Dim *width, const Dim *shift) {
  Shape shape = flat;
  Index spread = identity_index(b->ctx, flat.rank);
  for (int k = 0; k < flat.rank; k++) {
    if (k == axis || dim_uses(shift, spread.at[k])) continue;
    shape.at[k] = number(b, 1);
    spread.at[k] = number(b, 0);
  }
  Value *row = constant_int(b, tensor_type(b->ctx, BOOL, SHAPE(width)), 1);
  const Dim *column = dim_add(dim_mod(dim_axis(b->ctx, axis), width), shift);
  Value *table = view_filled(b, row, shape, SHAPE(column), (Scalar){0});
  table = copy_tensor(b, move_axis(b, table, axis, flat.rank - 1));
  return view(b, move_axis(b, table, flat.rank - 1, axis), flat, spread);
}

static void flatten_plane(Op *op, const Plane *p) {
  Builder b = builder_before(op);
  Value *x = operand(p->windows, 0);
  const Dim *width = size_of(x, p->along + 1);
  Shape sizes = shape_slice(shape_of(x), 0, p->along + 1), flat = shape_of(operand(op, 0));
  sizes.at[p->along] = dim_mul(sizes.at[p->along], width);
  // The axis of rows stays, with size 1, so that the reduced axes keep their numbers.
  int axis = p->axis + 1;
  flat.at[axis] = dim_mul(flat.at[p->axis], width);
  flat.at[p->axis] = number(&b, 1);
  Index source = shape_slice(shape_of_dims(p->windows->dims), 0, p->along);
  const Dim *shift = dim_add(dim_mul(p->shifts[0], width), p->shifts[1]);
  shape_push(&source, dim_add(dim_axis(b.ctx, axis), shift));

  Scalar fill = get_scalar(p->windows, "fill", element_of(x));
  Value *taps = view_filled(&b, reshape(&b, x, sizes), flat, source, fill);
  if (!dim_is(p->shifts[1], 0)) {
    Value *is_in_row = in_row(&b, flat, axis, width, p->shifts[1]);
    taps = choose(&b, is_in_row, taps, constant(&b, taps->type, fill));
  }
  Value *y = reduce(&b, get_combiner(op), taps, get_ints(op, "axes"));
  replace_op(op, reshape(&b, y, shape_of(result(op, 0))));
}

static void flatten_windows(PassRun *run) {
  Ops ops = nested_ops(run->module);
  FOR_EACH (op, ops) {
    Plane plane;
    if (op->kind == OP_REDUCE && !has_attr(op, "ignores_nan") &&
        find_plane(run->module, op, &plane))
      flatten_plane(op, &plane);
  }
}

const Pass flatten_windows_pass = {
    .name = "flatten-windows",
    .summary = "Slide windows over a plane as over one long row",
    .takes = AT(GRAPH),
    .run = flatten_windows,
};
