// Emits the schedule `depthwise`: for each strip of outputs and each channel, the window's taps are
// written out in the order of the samples that they read, so that each is loaded once.
#include "passes/lower/lowering.h"

typedef struct Strip {
  Op *op;
  int last;    // the last spatial axis, along which the strip lies
  Index outer; // the image, and the output's position along the other spatial axes
  const Dim *first, *filter;
  const Dim *member; // the channel within the filter's group
  int length;
  int64_t taps;   // along the last axis
  bool is_inside; // so that no sample needs a check
  Value *padded;  // the input, with zeros around it
} Strip;

static const Dim *column_of(const Strip *s, int output, int64_t tap) {
  return tap_position(s->op, s->last, dim_add_int(s->first, output), dim_constant(s->op->ctx, tap));
}

static const Dim *channel_of(const Strip *s) {
  const Value *weights = operand(s->op, 1);
  const Dim *filters = dim_floordiv_int(size_of(weights, -1), get_int(s->op, "groups"));
  return dim_add(dim_mul(dim_floordiv(s->filter, filters), size_of(weights, -2)), s->member);
}

/// Adds one row of the window to each sum, a sample at a time. `taps` says which row.
static Values add_window_row(Lowering *l, const Strip *s, Index row, Index taps, Values sums) {
  Builder *b = &l->b;
  Value *x = operand(s->op, 0), *weights = operand(s->op, 1);
  int64_t stride = get_ints(s->op, "strides").items[s->last],
          dilation = get_ints(s->op, "dilations").items[s->last];
  Values next = {0};
  FOR_EACH (sum, sums) PUSH(b->ctx->arena, next, sum);
  int64_t *done = NEW_ARRAY(b->ctx->arena, int64_t, s->length); // each sum's taps
  for (int64_t left = s->length * s->taps; left; left--) {
    int k = -1;
    for (int j = 0; j < s->length; j++)
      if (done[j] < s->taps &&
          (k < 0 || j * stride + done[j] * dilation < k * stride + done[k] * dilation))
        k = j;
    Index at = shape_join(row, SHAPE(column_of(s, k, done[k]), channel_of(s)));
    Value *sample = s->is_inside ? element(l, x, at) : element(l, s->padded, at);
    Value *weight =
        element(l, weights, shape_join(taps, SHAPE(number(b, done[k]), s->member, s->filter)));
    done[k]++;
    next.items[k] = multiply_add(b, sample, weight, next.items[k]);
  }
  return next;
}

/// Each filter starts at another channel of its group, so that every pass uses a whole vector.
static Values add_members(Lowering *l, Strip s, Index row, Index taps, Values sums) {
  const Dim *members = size_of(operand(s.op, 1), -2);
  for (int64_t k = 0; k < members->constant; k++) {
    s.member = dim_mod(dim_add_int(s.filter, k), members);
    sums = add_window_row(l, &s, row, taps, sums);
  }
  return sums;
}

/// Loops over the taps of each outer axis that fall inside the input.
static Values add_window(Lowering *l, const Strip *s, Index row, Index taps, Values sums) {
  Builder *b = &l->b;
  int axis = taps.rank;
  if (axis == s->last) return add_members(l, *s, row, taps, sums);
  const Dim *zero = number(b, 0), *size = size_of(operand(s->op, 0), axis + 1);
  const Dim *output = s->outer.at[axis + 1], *start = tap_position(s->op, axis, output, zero);
  Range inside = steps_inside(start, get_ints(s->op, "dilations").items[axis],
                              size_of(operand(s->op, 1), axis), size);
  For tap = begin_for(b, LOOP_SERIAL, inside.begin, inside.end, sums);
  shape_push(&row, name_dim(b, "row", tap_position(s->op, axis, output, tap.i), zero,
                            dim_add_int(size, -1)));
  shape_push(&taps, tap.i);
  return end_for(b, tap, add_window(l, s, row, taps, tap.carried));
}

void emit_depthwise(Lowering *l, const LoopBody *body) {
  Builder *b = &l->b;
  Strip s = {.op = body->domain.root, .last = body->domain.root->dims.count - 1};
  s.taps = size_of(operand(s.op, 1), s.last)->constant;
  Value *x = operand(s.op, 0);
  s.padded = emit_value(b, OP_VIEW, VALUES(x),
                        dims_of_shape(b->ctx, identity_index(b->ctx, rank_of(x))), x->type);
  set_scalar(s.padded->op, "fill", element_of(x), (Scalar){0});
  Value *y = result(s.op, 0);
  const Dim *size = size_of(y, -2);
  s.length = (int)l->schedule.strip;

  Shape space = shape_slice(shape_of(y), 0, s.last + 1);
  Nest nest = begin_nest(b, LOOP_INDEPENDENT,
                         shape_join(space, SHAPE(dim_ceildiv_int(size, s.length), size_of(y, -1))),
                         NO_VALUES);
  s.outer = shape_slice(nest.index, 0, space.rank);
  s.first = dim_mul_int(nest.index.at[space.rank], s.length);
  s.filter = nest.index.at[space.rank + 1];
  Values sums = {0};
  Value *zero = initial_total(b, s.op);
  for (int k = 0; k < s.length; k++) PUSH(b->ctx->arena, sums, zero);
  const Dim *room =
      dim_sub(dim_add_int(size_of(x, -2), -1), column_of(&s, s.length - 1, s.taps - 1));
  Op *branch = begin_if(b, holds(b, DIMS(column_of(&s, 0, 0), room)));
  s.is_inside = true;
  begin_else(b, branch, add_window(l, &s, SHAPE(s.outer.at[0]), NO_SHAPE, sums));
  s.is_inside = false;
  sums = end_if(b, branch, add_window(l, &s, SHAPE(s.outer.at[0]), NO_SHAPE, sums));
  for (int k = 0; k < s.length; k++) {
    const Dim *column = dim_add_int(s.first, k);
    Op *inside = begin_if(b, holds_within(b, column, size));
    hold(l, y, sums.items[k]);
    emit_point(l, body, shape_join(s.outer, SHAPE(column, s.filter)));
    end_if(b, inside, NO_VALUES);
  }
  end_nest(b, &nest, NO_VALUES);
}
