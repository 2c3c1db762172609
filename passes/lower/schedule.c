#include "passes/lower/schedule.h"

const Dim *share_begin(const Dim *total, const Dim *shares, const Dim *k) {
  return dim_floordiv(dim_mul(k, total), shares);
}

Share name_share(Builder *b, const Dim *total, const Dim *shares, const Dim *k) {
  const Dim *zero = number(b, 0);
  Share share = {name_dim(b, "begin", share_begin(total, shares, k), zero, total), NULL};
  share.end = name_dim(b, "end", share_begin(total, shares, dim_add_int(k, 1)), zero, total);
  return share;
}

For begin_share(Builder *b, const Dim *total, const Dim *shares, const Dim *k) {
  Share share = name_share(b, total, shares, k);
  return begin_for(b, LOOP_SERIAL, share.begin, share.end, NO_VALUES);
}

bool is_thin_matmul(const Op *op) {
  return size_of(result(op, 0), -2)->range.high <= THIN_ROWS ||
         size_of(result(op, 0), -1)->range.high <= THIN_ROWS;
}

bool has_cheap_epilogue(const Stage *stage) {
  enum { CHEAP = 8 };
  int cost = 0;
  for (const Op *op = stage->domain.root; op; op = op->next)
    if (has_trait(op, ELEMENTWISE)) cost += scalar_cost(op);
  return cost <= CHEAP;
}

Strided strided_operand(Builder *b, Value *tensor) {
  Layout layout = layout_of(tensor);
  if (!layout.offset || !defined_by(layout.source, OP_READ)) return (Strided){0};
  return (Strided){flat_view(b, operand(layout.source->op, 0)), layout.offset, layout.strides};
}

Value *as_words(Builder *b, Value *buffer, int parts) {
  if (parts == 1) return buffer;
  Shape words = SHAPE(dim_floordiv_int(size_of(buffer, 0), parts));
  return subview(b, buffer, number(b, 0), buffer_type(b->ctx, I32, words));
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
