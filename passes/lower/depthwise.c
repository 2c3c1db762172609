// The schedule of a depthwise convolution. It has no sum over channels to tile, so the channels
// become the lanes. A strip of neighbouring outputs shares its weights and most of its inputs.
#include "passes/lower/lowering.h"
#include "support/integer.h"

enum { WIDEST_WINDOW = 32 };

typedef struct Strip {
  Op *op;
  int last;    // the last spatial axis, along which the strip lies
  Index outer; // the image, and the output's position along the other spatial axes
  const Dim *first, *channel;
  int length;
} Strip;

static int choose_length(const Lowering *l, const Dim *size) {
  int longest = l->target.registers / 4;
  if (!dim_is_constant(size)) return 4;
  int64_t strips = ceil_div(max_int(size->constant, 1), longest);
  return (int)ceil_div(max_int(size->constant, 1), strips);
}

/// Adds one row of the window to each sum. `taps` says which row.
static Values add_window_row(Lowering *l, const Strip *s, Index row, Index taps, Values sums) {
  Builder *b = &l->b;
  Value *x = operand(s->op, 0), *weights = operand(s->op, 1);
  Values next = {0};
  for (int k = 0; k < s->length; k++) {
    Value *sum = sums.items[k];
    for (int64_t tap = 0; tap < size_of(weights, s->last)->constant; tap++) {
      Value *weight =
          element(l, weights, shape_join(taps, SHAPE(number(b, tap), number(b, 0), s->channel)));
      const Dim *column = tap_position(s->op, s->last, dim_add_int(s->first, k), number(b, tap));
      Value *sample = element_or(l, x, shape_join(row, SHAPE(column, s->channel)), (Scalar){0});
      sum = multiply_add(b, sample, weight, sum);
    }
    PUSH(b->ctx->arena, next, sum);
  }
  return next;
}

/// Loops over the taps of each outer axis that fall inside the input.
static Values add_window(Lowering *l, const Strip *s, Index row, Index taps, Values sums) {
  Builder *b = &l->b;
  int axis = taps.rank;
  if (axis == s->last) return add_window_row(l, s, row, taps, sums);
  const Dim *zero = number(b, 0), *size = size_of(operand(s->op, 0), axis + 1);
  const Dim *output = s->outer.at[axis + 1], *start = tap_position(s->op, axis, output, zero);
  int64_t dilation = get_ints(s->op, "dilations").items[axis];
  const Dim *begin = dim_max(dim_ceildiv_int(dim_sub(zero, start), dilation), zero);
  const Dim *end =
      dim_min(dim_ceildiv_int(dim_sub(size, start), dilation), size_of(operand(s->op, 1), axis));
  For tap = begin_for(b, LOOP_SERIAL, begin, end, sums);
  shape_push(&row, name_dim(b, "row", tap_position(s->op, axis, output, tap.i), zero,
                            dim_add_int(size, -1)));
  shape_push(&taps, tap.i);
  return end_for(b, tap, add_window(l, s, row, taps, tap.carried));
}

bool emit_depthwise(Lowering *l, const Stage *stage) {
  Builder *b = &l->b;
  Strip s = {.op = stage->domain.root, .last = stage->domain.root->dims.count - 1};
  if (size_of(operand(s.op, 1), s.last)->constant > WIDEST_WINDOW) return false;
  Value *y = result(s.op, 0);
  const Dim *size = size_of(y, -2);
  s.length = choose_length(l, size);

  Shape space = shape_slice(shape_of(y), 0, s.last + 1);
  Nest nest = begin_nest(b, LOOP_INDEPENDENT,
                         shape_join(space, SHAPE(dim_ceildiv_int(size, s.length), size_of(y, -1))),
                         NO_VALUES);
  s.outer = shape_slice(nest.index, 0, space.rank);
  s.first = dim_mul_int(nest.index.at[space.rank], s.length);
  s.channel = nest.index.at[space.rank + 1];
  Values sums = {0};
  Value *zero = initial_total(b, s.op);
  for (int k = 0; k < s.length; k++) PUSH(b->ctx->arena, sums, zero);
  sums = add_window(l, &s, SHAPE(s.outer.at[0]), NO_SHAPE, sums);
  for (int k = 0; k < s.length; k++) {
    const Dim *column = dim_add_int(s.first, k);
    Op *inside = begin_if(b, holds_within(b, column, size));
    hold(l, y, sums.items[k]);
    emit_point(l, stage, shape_join(s.outer, SHAPE(column, s.channel)));
    end_if(b, inside, NO_VALUES);
  }
  end_nest(b, &nest, NO_VALUES);
  return true;
}
