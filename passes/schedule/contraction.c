#include "passes/schedule/contraction.h"

#include "support/integer.h"

static void push_axis(Axes *axes, const Dim *size, const Dim *stride) {
  shape_push(&axes->sizes, size);
  shape_push(&axes->strides, stride);
}

static Axes merge_axes(Axes all, int begin, int end) {
  Axes axes = {0};
  for (int k = begin; k < end; k++) {
    int last = axes.sizes.rank - 1;
    if (dim_is(all.sizes.at[k], 1)) continue;
    if (last >= 0 && axes.strides.at[last] == dim_mul(all.sizes.at[k], all.strides.at[k])) {
      axes.sizes.at[last] = dim_mul(axes.sizes.at[last], all.sizes.at[k]);
      axes.strides.at[last] = all.strides.at[k];
    } else {
      push_axis(&axes, all.sizes.at[k], all.strides.at[k]);
    }
  }
  return axes;
}

bool is_strided(Value *tensor) {
  Layout layout = layout_of(tensor);
  return layout.offset && defined_by(layout.source, OP_READ);
}

/// Counts the left side in steps. False if the elements of a step do not lie side by side.
static bool count_steps(Contraction *c, Axes *left) {
  int64_t count =
      element_bytes(element_of(result(c->op, 0))) / element_bytes(element_of(operand(c->op, 0)));
  if (count == 1) return true;
  const Dim *packed = dim_constant(c->op->ctx, count);
  int last = left->sizes.rank - 1;
  bool whole =
      dim_is(left->strides.at[last], 1) && (c->left_offset = dim_exact_div(c->left_offset, packed));
  for (int k = 0; k <= last && whole; k++) {
    const Dim **in_steps = k == last ? &left->sizes.at[k] : &left->strides.at[k];
    whole = (*in_steps = dim_exact_div(*in_steps, packed));
  }
  return whole;
}

/// Whether the position never falls from one row of a tile to the next.
static bool rises_along_lines(const Dim *position, Axes rows) {
  for (int k = 0; k < rows.sizes.rank; k++) {
    const Dim *slope = dim_slope(position, dim_axis(position->ctx, k));
    if (!slope || !dim_is_constant(slope) || slope->constant < 0) return false;
    for (int outer = 0; outer < k && slope->constant; outer++)
      if (!dim_is(rows.sizes.at[k], 1) &&
          rows.strides.at[outer] == dim_mul(rows.sizes.at[k], rows.strides.at[k]))
        return false;
  }
  return true;
}

static void read_taps(Contraction *c, Axes left, const Dim *position, const Dim *size) {
  int first = rank_of(result(c->op, 0));
  Taps taps = {.position = position, .size = size};
  for (int k = first - 1; k < left.sizes.rank; k++) {
    const Dim *axis = dim_axis(c->op->ctx, k), *step = dim_slope(position, axis);
    if (step && dim_is(step, 0)) continue;
    if (!step || !dim_is_constant(step) || step->constant < 0 || taps.step || k < first ||
        k == left.sizes.rank - 1)
      return;
    taps = (Taps){left.sizes.at[k], left.strides.at[k], dim_sub(position, dim_mul(step, axis)),
                  step->constant, size};
  }
  left.sizes.rank = first - 1;
  if (taps.step && rises_along_lines(taps.position, left)) PUSH(c->op->ctx->arena, c->taps, taps);
}

bool read_contraction(Op *op, Contraction *c) {
  Value *right = operand(op, 1), *y = result(op, 0);
  Layout layout = layout_of(operand(op, 0));
  Axes left = {shape_of(operand(op, 0)), layout.strides};
  *c = (Contraction){op, .is_packed = op->kind == OP_PRODUCT, .left_offset = layout.offset};
  if (!is_strided(operand(op, 0)) || !count_steps(c, &left)) return false;
  c->is_stored = c->is_packed && is_strided(right) && is_contiguous(right);
  c->columns = c->is_packed ? dim_floordiv(size_of(y, -1), size_of(right, 0)) : size_of(y, -1);

  int rank = rank_of(y);
  int first_group = c->is_packed ? rank - 1 : 0, end_group = c->is_packed ? rank : rank - 2;
  c->groups = (Axes){shape_slice(left.sizes, first_group, end_group),
                     shape_slice(left.strides, first_group, end_group)};
  c->depth = merge_axes(left, c->is_packed ? rank : rank - 1, left.sizes.rank);
  c->lines = merge_axes(left, c->is_packed ? 0 : rank - 2, rank - 1);
  int last = c->lines.sizes.rank - 1;
  c->line_length = last < 0 ? dim_constant(op->ctx, 1) : c->lines.sizes.at[last];
  c->row_stride = last < 0 ? dim_constant(op->ctx, 0) : c->lines.strides.at[last];
  if (last >= 0) c->lines.sizes.rank = c->lines.strides.rank = last;
  for (int k = 0; k < op->dims.count; k += 2)
    read_taps(c, left, op->dims.items[k], op->dims.items[k + 1]);
  return true;
}

DepthBlocks block_depth(const Contraction *c, int64_t most_steps) {
  enum { SHALLOWEST = 16 };
  Context *ctx = c->op->ctx;
  Axes depth = c->depth, blocks = {0};
  int64_t fit = max_int(most_steps, SHALLOWEST), steps = 1;
  if (depth.sizes.rank == 1 && !dim_is_constant(depth.sizes.at[0]) &&
      depth.sizes.at[0]->range.high > fit) {
    push_axis(&blocks, dim_max_int(dim_ceildiv_int(depth.sizes.at[0], fit), 1),
              dim_mul_int(depth.strides.at[0], fit));
    depth.sizes.at[0] = dim_constant(ctx, fit);
    return (DepthBlocks){blocks, depth, true};
  }
  for (int axis = depth.sizes.rank - 1; axis >= 0 && dim_is_constant(depth.sizes.at[axis]);
       axis--) {
    int64_t size = depth.sizes.at[axis]->constant, taken = min_int(size, fit / steps);
    while (taken && size % taken) taken--;
    steps *= max_int(taken, 1);
    if (taken == size) continue;
    if (steps < SHALLOWEST) break;
    for (int k = 0; k < axis; k++) push_axis(&blocks, depth.sizes.at[k], depth.strides.at[k]);
    push_axis(&blocks, dim_constant(ctx, size / taken), dim_mul_int(depth.strides.at[axis], taken));
    depth.sizes.at[axis] = dim_constant(ctx, taken);
    return (DepthBlocks){blocks, merge_axes(depth, axis, depth.sizes.rank), false};
  }
  return (DepthBlocks){blocks, depth, false};
}
