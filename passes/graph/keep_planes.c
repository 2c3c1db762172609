// keep-planes: computes a shallow convolution with its channels first, where the model returns it
// so. Turning its result would take longer than the sums do.
//
//   %y = graph.conv %x, %w : [n, t, 512]     =>    %windows = graph.view %x : [n, 10, t]
//   %r = transpose %y : [n, 512, t]                %r = graph.matmul (transpose %w), %windows
#include <string.h>

#include "dialect/access.h"
#include "dialect/target.h"
#include "passes/analysis/window.h"
#include "passes/passes.h"

enum { DEEPEST = 64, SHORTEST_ROW = 32, LONGEST_EPILOGUE = 32 };

/// Whether only elementwise ops lie between the result and a return that has its rows innermost.
static bool is_returned_in_planes(Value *y) {
  Index position = variable_index(y->type->ctx, shape_of(y));
  const Dim *column = position.at[position.rank - 2];
  for (int steps = 0; y->users.count == 1 && steps < LONGEST_EPILOGUE; steps++) {
    const Op *user = y->users.items[0];
    if (user->kind == OP_RETURN) return position.rank && position.at[position.rank - 1] == column;
    if (!has_trait(user, ELEMENTWISE) &&
        !(is_plain_movement(user) && forward_index(user, position, &position)))
      return false;
    y = result(user, 0);
  }
  return false;
}

/// Whether a tuning record or an embedder has said how to compute it, as a convolution.
static bool has_choices(const Op *op) {
  FOR_EACH (attr, op->attrs)
    if (!strncmp(attr.name, "schedule.", strlen("schedule.")) || !strcmp(attr.name, "precision"))
      return true;
  return false;
}

static bool is_shallow(const Op *module, const Op *op) {
  if (op->kind != OP_CONV || !op->dims.count || get_int(op, "groups") != 1 ||
      element_of(operand(op, 0)) != F32 || has_attr(op, "fill") || has_choices(op))
    return false;
  Shape weights = shape_of(operand(op, 1));
  int64_t depth = shape_static_count(shape_slice(weights, 0, weights.rank - 1));
  return depth > 0 && depth <= DEEPEST && depth <= weights.at[weights.rank - 1]->range.low &&
         typical_size(module, size_of(result(op, 0), -2)) >= SHORTEST_ROW;
}

/// A matmul for each row of the result: [filters, depth] by [depth, columns].
static Value *by_rows(Builder *b, const Op *op) {
  Value *weights = operand(op, 1);
  int space = op->dims.count;
  Shape y = shape_of(result(op, 0)), rows = shape_slice(y, 0, space);
  Shape window = shape_slice(shape_of(weights), 0, space + 1);
  const Dim *depth = shape_product(b->ctx, window), *filters = y.at[space + 1];

  Index tap = unravel_offset(dim_axis(b->ctx, space), window), source = SHAPE(dim_axis(b->ctx, 0));
  for (int k = 0; k < space; k++)
    shape_push(&source, tap_position(op, k, dim_axis(b->ctx, k + 1 + (k == space - 1)), tap.at[k]));
  shape_push(&source, tap.at[space]);
  Value *windows = view_filled(b, operand(op, 0), shape_join(rows, SHAPE(depth, y.at[space])),
                               source, (Scalar){0});

  weights = copy_tensor(b, transpose(b, reshape(b, weights, SHAPE(depth, filters)), INTS(1, 0)));
  weights = broadcast_to(b, weights, shape_join(rows, SHAPE(filters, depth)));
  return move_axis(b, matmul(b, weights, windows), space, space + 1);
}

static void keep_planes(PassRun *run) {
  Ops ops = nested_ops(run->module);
  FOR_EACH (op, ops) {
    if (!is_shallow(run->module, op) || !is_returned_in_planes(result(op, 0))) continue;
    Builder b = builder_before(op);
    replace_op(op, by_rows(&b, op));
  }
}

const Pass keep_planes_pass = {
    .name = "keep-planes",
    .summary = "Compute a shallow convolution channels first, where it is returned so",
    .takes = AT(GRAPH),
    .run = keep_planes,
};
