#include "passes/analysis/window.h"

bool is_depthwise(const Op *op) {
  if (op->kind != OP_CONV || !op->dims.count) return false;
  const Value *weights = operand(op, 1);
  return dim_is(size_of(weights, -2), 1) && dim_is(size_of(weights, -1), get_int(op, "groups")) &&
         get_int(op, "groups") > 1 && dim_is_constant(size_of(weights, -3));
}

int count_three_tap_axes(const Op *op) {
  int count = 0;
  if (op->kind != OP_CONV || get_int(op, "groups") != 1) return 0;
  for (int k = op->dims.count - 1; k >= 0 && count < 2; k--, count++)
    if (!dim_is(size_of(operand(op, 1), k), 3) || get_ints(op, "strides").items[k] != 1 ||
        get_ints(op, "dilations").items[k] != 1)
      break;
  return count;
}

Range steps_inside(const Dim *start, int64_t step, const Dim *count, const Dim *size) {
  return (Range){dim_max_int(dim_ceildiv_int(dim_mul_int(start, -1), step), 0),
                 dim_min(dim_ceildiv_int(dim_sub(size, start), step), count)};
}
