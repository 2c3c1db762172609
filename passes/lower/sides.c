#include "passes/lower/sides.h"

#include "passes/schedule/contraction.h"

Strided strided_operand(Builder *b, Value *tensor) {
  if (!is_strided(tensor)) return (Strided){0};
  Layout layout = layout_of(tensor);
  return (Strided){flat_view(b, operand(layout.source->op, 0)), layout.offset, layout.strides};
}

Value *as_packed(Builder *b, Value *buffer, int packed) {
  if (packed == 1) return buffer;
  Shape lanes = SHAPE(dim_floordiv_int(size_of(buffer, 0), packed));
  return subview(b, buffer, number(b, 0), buffer_type(b->ctx, I32, lanes));
}

Value *interleaved(Builder *b, Value *right, int packed) {
  if (packed == 1) return right;
  Shape shape = shape_of(right);
  int k = shape.rank - 2, n = k + 1;
  Index source = identity_index(b->ctx, shape.rank);
  shape.at[k] = dim_floordiv_int(shape.at[k], packed);
  shape.at[n] = dim_mul_int(shape.at[n], packed);
  source.at[k] = dim_add(dim_mul_int(source.at[k], packed), dim_mod_int(source.at[n], packed));
  source.at[n] = dim_floordiv_int(source.at[n], packed);
  return emit_value(b, OP_VIEW, VALUES(right), dims_of_shape(b->ctx, source),
                    tensor_type(b->ctx, element_of(right), shape));
}

void emit_panel(Lowering *l, Panel panel, Value *scratch, const Dim *offset) {
  Builder *b = &l->b;
  Shape depth = shape_slice(shape_of(panel.tensor), panel.outer.rank, rank_of(panel.tensor) - 1);
  const Dim *zero = number(b, 0), *width = number(b, panel.width);
  // The columns past the end are never used, but must not be slow to multiply, as denormals are.
  for (int padding = 0; padding <= (panel.columns != width); padding++) {
    For k = begin_count(b, LOOP_INDEPENDENT, panel.steps);
    For j = begin_for(b, LOOP_INDEPENDENT, padding ? panel.columns : zero,
                      padding ? width : panel.columns, NO_VALUES);
    Index position = shape_join(panel.outer, unravel_offset(dim_add(panel.first_step, k.i), depth));
    shape_push(&position, dim_add(panel.first_column, j.i));
    Value *x = padding ? constant_int(b, scalar_type(b->ctx, element_of(scratch)), 0)
                       : element(l, panel.tensor, position);
    store(b, x, scratch, SHAPE(dim_add(offset, dim_add(dim_mul(k.i, width), j.i))));
    end_for(b, j, NO_VALUES);
    end_for(b, k, NO_VALUES);
  }
}
