#include "passes/schedule/operands.h"

#include "passes/analysis/domain.h"

static bool is_in_memory(Value *tensor) {
  Layout layout = layout_of(tensor);
  return layout.offset && !is_recomputed(layout.source->op);
}

Value *addressable(Builder *b, Value *x) {
  if (is_in_memory(x)) return x;
  Ints order;
  storage_order(x, &order);
  Value *copy = copy_tensor(b, transpose(b, x, order));
  return transpose(b, copy, inverse_order(b->ctx, order));
}

Value *with_dense_channels(Builder *b, Value *x) {
  bool dense = is_in_memory(x) && dim_is(layout_of(x).strides.at[rank_of(x) - 1], 1);
  return dense ? x : copy_tensor(b, x);
}

Value *as_left_side(Builder *b, const Op *op, Value *x) {
  if (element_of(x) == element_of(result(op, 0))) return addressable(b, x);
  Value *source = source_tensor(x);
  if (!is_in_memory(x) || !dim_is(layout_of(x).strides.at[rank_of(x) - 1], 1))
    return copy_tensor(b, x);
  bool same_rows =
      rank_of(source) && size_of(source, -1) == size_of(x, -1) && dim_is(layout_of(x).offset, 0);
  for (int k = 0; k < rank_of(x) - 1; k++)
    same_rows = same_rows && dim_exact_div(layout_of(x).strides.at[k], size_of(x, -1));
  return same_rows || is_reshape_of_source(x) ? x : copy_tensor(b, x);
}
