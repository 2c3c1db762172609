#include "passes/lower/outliers.h"

#include "passes/lower/sides.h"

enum { OUTLIERS = 2, STEPS, STARTS };

static const Dim *entry(Lowering *l, const Op *op, int table, const Dim *at) {
  return bind(&l->b, element(l, operand(op, table), SHAPE(at)));
}

void add_outliers(Lowering *l, const Contraction *c, const Tile *t, const Dim *panel,
                  const Dim *left_offset, Value *sums) {
  Builder *b = &l->b;
  int packed = multiply_depth(t->multiply);
  int64_t lanes = size_of(operand(c->op, OUTLIERS), 1)->constant / packed;
  Strided stored = strided_operand(b, operand(c->op, OUTLIERS));
  if (!stored.buffer) {
    refuse(b, "a product's outliers must be in memory");
    return;
  }
  Value *outliers = as_packed(b, stored.buffer, packed);
  Dims offsets = {0}; // a row past the tile's last repeats that, and is never stored
  for (int r = 0; r < t->height; r++) {
    const Dim *row = r < t->shortest ? number(b, r) : dim_min_int(dim_add_int(t->rows, -1), r);
    PUSH(b->ctx->arena, offsets, dim_add(left_offset, dim_mul(row, t->row_stride)));
  }

  For vector = begin_count(b, LOOP_SERIAL, number(b, t->width / lanes));
  const Dim *list = dim_add(dim_mul_int(panel, t->width / lanes), vector.i);
  const Dim *begin = entry(l, c->op, STARTS, list);
  const Dim *end = entry(l, c->op, STARTS, dim_add_int(list, 1));
  For lane = begin_count(b, LOOP_VECTOR, number(b, lanes));
  const Dim *column = dim_add(dim_mul_int(vector.i, lanes), lane.i);
  Values totals = {0}, next = {0};
  for (int r = 0; r < t->height; r++)
    PUSH(b->ctx->arena, totals, load(b, sums, SHAPE(number(b, r), column)));

  For k = begin_for(b, LOOP_SERIAL, begin, end, totals);
  Index step = unravel_offset(entry(l, c->op, STEPS, k.i), c->depth.sizes);
  const Dim *along = linear_offset(b->ctx, step, c->depth.strides);
  Value *weights = load(b, outliers, SHAPE(dim_add(dim_mul_int(k.i, lanes), lane.i)));
  FOR_EACH (sum, k.carried) {
    Value *left = load(b, t->left, SHAPE(dim_add(offsets.items[sum_at], along)));
    PUSH(b->ctx->arena, next, multiply_with(b, t->multiply, left, weights, sum));
  }
  totals = end_for(b, k, next);

  FOR_EACH (total, totals) store(b, total, sums, SHAPE(number(b, total_at), column));
  end_for(b, lane, NO_VALUES);
  end_for(b, vector, NO_VALUES);
}
