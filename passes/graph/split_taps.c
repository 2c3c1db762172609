// split-taps: takes apart a dilated convolution that would mostly multiply its padding.
//
//   %y = graph.conv %x, %w {dilations = [12]}  =>  %a = graph.conv %x[0 : 2], %w[0]
//                                                  %b = graph.conv %x, %w[1]
//                                                  %c = graph.conv %x[12 : 14], %w[2]
//                                                  %y = pad(%a) + %b + pad(%c)
//
// Each tap covers just the outputs for which it lands inside the input, and no padded copy is made.
#include "dialect/access.h"
#include "dialect/precision.h"
#include "dialect/target.h"
#include "passes/analysis/domain.h"
#include "passes/passes.h"

enum {
  MOST_TAPS = 9,
  SUM_COST = 48, // of storing and adding a tap's result, in multiply-adds
};

/// The outputs for which one tap lands inside the input, along each spatial axis.
typedef struct Reach {
  Index tap, first;
  Shape size;
} Reach;

static Shape window_of(const Op *op) {
  return shape_slice(shape_of(operand(op, 1)), 0, op->dims.count);
}

static Reach reach_of(const Op *op, int64_t tap) {
  const Dim *zero = dim_constant(op->ctx, 0);
  Reach reach = {.tap = unravel_offset(dim_constant(op->ctx, tap), window_of(op))};
  for (int k = 0; k < op->dims.count; k++) {
    int64_t stride = get_ints(op, "strides").items[k];
    const Dim *start = tap_position(op, k, zero, reach.tap.at[k]);
    Range inside =
        steps_inside(start, stride, size_of(result(op, 0), k + 1), size_of(operand(op, 0), k + 1));
    shape_push(&reach.first, inside.begin);
    shape_push(&reach.size, dim_max(dim_sub(inside.end, inside.begin), zero));
  }
  return reach;
}

static double typical_count(const Op *module, Shape shape) {
  double count = 1;
  for (int k = 0; k < shape.rank; k++) count *= (double)typical_size(module, shape.at[k]);
  return count;
}

static bool is_worth_splitting(const Op *module, const Op *op) {
  if (op->kind != OP_CONV || is_depthwise(op) || element_of(operand(op, 0)) != F32) return false;
  Ints dilations = get_ints(op, "dilations");
  bool is_dilated = false;
  FOR_EACH (dilation, dilations) is_dilated |= dilation > 1;
  int64_t taps = shape_static_count(window_of(op));
  if (!is_dilated || has_attr(op, "fill") || taps < 2 || taps > MOST_TAPS) return false;

  double depth = (double)typical_size(module, size_of(operand(op, 1), -2)), apart = 0;
  for (int64_t tap = 0; tap < taps; tap++)
    apart += typical_count(module, reach_of(op, tap).size) * (depth + SUM_COST);
  Shape space = shape_slice(shape_of(result(op, 0)), 1, op->dims.count + 1);
  return apart < 0.85 * typical_count(module, space) * (double)taps * depth;
}

/// What one tap adds to the result.
static Value *share_of(Builder *b, const Op *op, Reach reach) {
  Value *x = operand(op, 0), *weights = operand(op, 1);
  Shape shape = shape_of(x);
  Index source = identity_index(b->ctx, shape.rank), place = source;
  Window window = {.result = reach.size};
  for (int k = 0; k < op->dims.count; k++) {
    shape.at[k + 1] = reach.size.at[k];
    source.at[k + 1] =
        tap_position(op, k, dim_add(source.at[k + 1], reach.first.at[k]), reach.tap.at[k]);
    place.at[k + 1] = dim_sub(place.at[k + 1], reach.first.at[k]);
    weights = slice(b, weights, k, reach.tap.at[k], number(b, 1));
    PUSH(b->ctx->arena, window.strides, 1);
    shape_push(&window.pad_before, number(b, 0));
  }
  window.dilations = window.strides;
  Value *share = conv(b, view(b, x, shape, source), weights, window, get_int(op, "groups"));
  inherit_choices(share->op, op);
  return view_filled(b, share, shape_of(result(op, 0)), place, (Scalar){0});
}

static void split_taps(PassRun *run) {
  Ops ops = nested_ops(run->module);
  FOR_EACH (op, ops) {
    if (!is_worth_splitting(run->module, op)) continue;
    Builder b = builder_before(op);
    Value *sum = NULL;
    for (int64_t tap = 0; tap < shape_static_count(window_of(op)); tap++) {
      Reach reach = reach_of(op, tap);
      if (dim_is(shape_product(b.ctx, reach.size), 0)) continue;
      Value *share = share_of(&b, op, reach);
      sum = sum ? binary(&b, OP_ADD, sum, share) : share;
    }
    replace_op(op, sum ? sum : constant_real(&b, result(op, 0)->type, 0));
  }
}

const Pass split_taps_pass = {
    .name = "split-taps",
    .summary = "Compute a dilated convolution tap by tap where it would mostly multiply padding",
    .takes = AT(GRAPH),
    .run = split_taps,
};
