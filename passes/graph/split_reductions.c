// split-reductions: takes a reduction over several axes in two steps, where that is less work or
// reads memory better.
//
//   %w = 13 x 13 windows of %x            %c = graph.reduce (13 x 1 windows of %x)
//   %y = graph.reduce %w            =>    %y = graph.reduce (1 x 13 windows of %c)
//
// Windows that overlap are reduced an axis at a time, so that neighbours share the first step.
#include "dialect/access.h"
#include "dialect/target.h"
#include "passes/graph/layout.h"
#include "passes/passes.h"

static Value *reduce_like(Builder *b, const Op *op, Value *x, Ints axes) {
  Value *v = reduce(b, get_combiner(op), x, axes);
  if (has_attr(op, "ignores_nan") && v != x && defined_by(v, OP_REDUCE))
    set_flag(v->op, "ignores_nan");
  return v == x ? x : reduce_as_stored(b, v);
}

// --- Windows

/// One axis of a sliding window: source position `along` is made of a kept axis and a reduced one.
typedef struct Slide {
  int along, kept, tap;
  int64_t stride, taps;
} Slide;

static bool is_reduced(const Op *op, int axis) {
  Ints axes = get_ints(op, "axes");
  FOR_EACH (reduced, axes)
    if (reduced == axis) return true;
  return false;
}

/// Whether position `along` of the windows slides, on two axes that no other position uses.
static bool find_slide(const Op *op, const Op *windows, int along, Slide *slide) {
  *slide = (Slide){along, -1, -1, 0, 0};
  for (int axis = 0; axis < rank_of(result(windows, 0)); axis++) {
    const Dim *leaf = dim_axis(op->ctx, axis), *step = dim_slope(windows->dims.items[along], leaf);
    if (step && dim_is(step, 0)) continue;
    int *role = is_reduced(op, axis) ? &slide->tap : &slide->kept;
    if (!step || !dim_is_constant(step) || step->constant < 0 || *role >= 0) return false;
    FOR_EACH (other, windows->dims)
      if (other_at != along && dim_uses(other, leaf)) return false;
    *role = axis;
    if (role == &slide->kept) slide->stride = step->constant;
  }
  if (slide->tap < 0 || slide->kept < 0) return false;
  const Dim *taps = size_of(result(windows, 0), slide->tap);
  slide->taps = taps->constant;
  return dim_is_constant(taps);
}

/// Reduces along one slide, and returns the windows of that which are left to reduce.
static Value *reduce_slide(Builder *b, const Op *op, const Op *windows, Slide slide, Scalar fill) {
  Value *x = operand(windows, 0);
  int rank = rank_of(x);
  Shape shape = shape_of(result(windows, 0)), first = shape_of(x);
  first.at[slide.along] = shape.at[slide.kept];
  shape_push(&first, shape.at[slide.tap]);
  Index renamed = identity_index(b->ctx, shape.rank), source = identity_index(b->ctx, rank);
  renamed.at[slide.kept] = source.at[slide.along];
  renamed.at[slide.tap] = dim_axis(b->ctx, rank);
  source.at[slide.along] = index_at(SHAPE(windows->dims.items[slide.along]), renamed).at[0];
  Value *partial = reduce_like(b, op, view_filled(b, x, first, source, fill), INTS(rank));

  source = shape_join(shape_of_dims(windows->dims), SHAPE(number(b, 0)));
  source.at[slide.along] = dim_axis(b->ctx, slide.kept);
  shape.at[slide.tap] = number(b, 1);
  return view_filled(b, partial, shape, source, fill);
}

/// The outermost axis goes first, as its step needs no shuffles.
static bool separate_windows(Op *op) {
  enum { PASS_COST = 6 }; // in taps: of storing the first step's results, and of its loops
  const Op *windows = defined_by(operand(op, 0), OP_VIEW);
  if (!windows || rank_of(operand(windows, 0)) == MAX_RANK) return false;
  Element element = element_of(result(op, 0));
  Scalar fill = identity_of(get_combiner(op), element);
  if (has_attr(windows, "fill") && get_scalar(windows, "fill", element).integer != fill.integer)
    return false;
  Slide outer = {0}, slide;
  double other_taps = 1, other_strides = 1;
  for (int along = 0; along < windows->dims.count; along++) {
    if (!find_slide(op, windows, along, &slide) || slide.taps < 2) continue;
    if (!outer.taps) {
      outer = slide;
      continue;
    }
    other_taps *= (double)slide.taps;
    other_strides *= (double)slide.stride;
    // Along the lanes, each tap is loads that straddle cache lines, and shuffles if it strides.
    if (along == windows->dims.count - 1) other_taps *= 2 * (double)slide.stride;
  }
  double apart = (double)(outer.taps + PASS_COST) * other_strides + other_taps;
  if (apart >= (double)outer.taps * other_taps) return false;
  Builder b = builder_before(op);
  Ints rest = {0}, axes = get_ints(op, "axes");
  FOR_EACH (axis, axes)
    if (axis != outer.tap) PUSH(b.ctx->arena, rest, axis);
  set_operand(op, 0, reduce_slide(&b, op, windows, outer, fill));
  set_ints(op, "axes", rest);
  return true;
}

// --- Rows

/// A large reduction over outer axes, as that of each channel over an image, first reduces each
/// row. Threads can divide those, and each stays in the cache while its channels are read.
static void reduce_rows_first(Builder *b, const Op *module, Op *op) {
  enum { LARGE = 1024 };
  Value *x = operand(op, 0);
  Ints stored, reduced = get_ints(op, "axes"), inner = {0};
  if (reduced.count < 2 || !has_order(x, &stored) || is_identity_order(stored)) return;
  const Dim *count = number(b, 1);
  int64_t outer = -1;
  FOR_EACH (axis, stored) {
    if (size_of(result(op, 0), (int)axis) == size_of(x, (int)axis)) continue;
    if (axis_at == stored.count - 1) return;
    count = dim_mul(count, size_of(x, (int)axis));
    if (outer < 0)
      outer = axis;
    else
      PUSH(b->ctx->arena, inner, axis);
  }
  if (!inner.count || typical_size(module, count) < LARGE) return;
  set_operand(op, 0, reduce_like(b, op, x, inner));
  set_ints(op, "axes", INTS(outer));
}

static void split_reductions(PassRun *run) {
  Ops ops = nested_ops(run->module);
  FOR_EACH (op, ops) {
    if (op->kind != OP_REDUCE) continue;
    Builder b = builder_before(op);
    bool is_separated = false;
    while (separate_windows(op)) is_separated = true;
    if (!is_separated) reduce_rows_first(&b, run->module, op);
  }
}

const Pass split_reductions_pass = {
    .name = "split-reductions",
    .summary = "Reduce overlapping windows, and large images, an axis at a time",
    .takes = AT(GRAPH),
    .run = split_reductions,
};
