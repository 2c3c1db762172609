// The tile is scalar code inside a loop over the lanes of one vector. `vectorize` turns that loop
// into lanes, and each carried sum into a register:
//
//   for lane {vector}:
//     for k, carrying height * vectors sums:
//       sum[r][v] += left[r][k] * right[k][v * lanes + lane]
//     sums[r][v * lanes + lane] = sum[r][v]
//   for r, for column: sink(r, column, sums[r][column])
//
// Where the last loops are written out, LLVM keeps `sums` in registers too.
#include "passes/lower/tile.h"

#include "support/integer.h"

enum { LONGEST_UNROLLED_DEPTH = 4, CHEAP_EPILOGUE = 8, CACHE_LINE = 64 };

static void emit_prefetch(Builder *b, const Tile *t, const Dim *step) {
  const Dim *position = dim_add(t->ahead, dim_mul(step, t->ahead_step));
  set_int(emit(b, OP_PREFETCH, VALUES(t->right), DIMS(position)), "level", 2);
}

static void emit_sums(Lowering *l, const Tile *t, int height, Value *sums) {
  Builder *b = &l->b;
  Element type = element_of(sums);
  int lanes = (int)gcd_int(target_lanes(l->target, type), t->width), vectors = t->width / lanes;
  For lane = begin_count(b, LOOP_VECTOR, number(b, lanes));
  Values zeros = {0}, right = {0}, next = {0};
  Value *zero = constant_int(b, scalar_type(b->ctx, type), 0);
  for (int k = 0; k < height * vectors; k++) PUSH(b->ctx->arena, zeros, zero);

  Nest nest = begin_nest(b, LOOP_SERIAL, t->depth, zeros);
  Op *innermost = nest.depth ? nest.loops[nest.depth - 1].op : NULL;
  if (innermost && height == t->height && dim_is_constant(loop_end(innermost)) &&
      loop_end(innermost)->constant <= LONGEST_UNROLLED_DEPTH)
    set_loop_kind(innermost, LOOP_UNROLLED);
  const Dim *step = linear_offset(b->ctx, nest.index, dense_strides(b->ctx, t->depth));
  const Dim *right_at = dim_add(dim_add(t->right_offset, dim_mul_int(step, t->width)), lane.i);
  const Dim *left_at = dim_add(t->left_offset, linear_offset(b->ctx, nest.index, t->depth_strides));
  if (t->ahead) emit_prefetch(b, t, step);
  for (int64_t v = 0; v < vectors; v++)
    PUSH(b->ctx->arena, right, load(b, t->right, SHAPE(dim_add_int(right_at, v * lanes))));
  for (int r = 0; r < height; r++) {
    Value *left = load(b, t->left, SHAPE(dim_add(left_at, dim_mul_int(t->row_stride, r))));
    FOR_EACH (column, right)
      PUSH(b->ctx->arena, next, multiply_add(b, left, column, nest.carried.items[next.count]));
  }
  Values totals = end_nest(b, &nest, next);

  for (int k = 0; k < totals.count; k++)
    store(b, totals.items[k], sums,
          SHAPE(number(b, k / vectors), dim_add_int(lane.i, (int64_t)(k % vectors) * lanes)));
  end_for(b, lane, NO_VALUES);
}

/// Finds the code for a height between `low` and `high` by bisection.
static void emit_sums_between(Lowering *l, const Tile *t, int low, int high, Value *sums) {
  Builder *b = &l->b;
  if (low == high) {
    emit_sums(l, t, low, sums);
    return;
  }
  // Two heights are all that a fixed number of rows can have.
  bool fixed = dim_is_constant(t->all_rows);
  int split = high == t->height ? high : (low + high + 1) / 2;
  Op *branch = begin_if(b, holds_le(b, number(b, split), t->rows));
  emit_sums_between(l, t, split, high, sums);
  begin_else(b, branch, NO_VALUES);
  emit_sums_between(l, t, low, fixed ? low : split - 1, sums);
  end_if(b, branch, NO_VALUES);
}

static Value *local_sums(Builder *b, const Tile *t) {
  return local_buffer(b, element_of(t->left), shape_of_ints(b->ctx, INTS(t->height, t->width)));
}

static void drain(Builder *b, const Tile *t, Value *sums, LoopKind kind, const Dim *rows,
                  const Dim *columns) {
  For row = begin_count(b, kind, rows);
  For column = begin_count(b, LOOP_INDEPENDENT, columns);
  t->sink.put(t->sink.data, row.i, column.i, load(b, sums, SHAPE(row.i, column.i)));
  end_for(b, column, NO_VALUES);
  end_for(b, row, NO_VALUES);
}

static void emit_whole_tile(Lowering *l, const Tile *t) {
  Builder *b = &l->b;
  Value *sums = local_sums(b, t);
  emit_sums(l, t, t->height, sums);
  drain(b, t, sums, LOOP_UNROLLED, number(b, t->height),
        dim_is_constant(t->columns) ? t->columns : number(b, t->width));
}

static void emit_any_tile(Lowering *l, const Tile *t, bool may_be_tall) {
  Value *sums = local_sums(&l->b, t);
  const Dim *rest = dim_mod_int(t->all_rows, t->height);
  int low = !dim_is_constant(rest) ? 1 : rest->constant ? (int)rest->constant : t->height;
  int high = may_be_tall ? t->height : dim_is_constant(rest) ? low : t->height - 1;
  if (dim_is_constant(t->rows)) low = high = (int)max_int(t->rows->constant, 1);
  emit_sums_between(l, t, low, high, sums);
  drain(&l->b, t, sums, LOOP_SERIAL, t->rows, t->columns);
}

void emit_tile(Lowering *l, const Tile *t) {
  Builder *b = &l->b;
  const Dim *spare_columns =
      dim_is_constant(t->columns) ? number(b, 0) : dim_add_int(t->columns, -t->width);
  Value *whole = t->sink.is_cheap ? holds(b, DIMS(dim_add_int(t->rows, -t->height), spare_columns))
                                  : constant_bool(b, false);
  if (is_uniformly(whole, 1)) {
    emit_whole_tile(l, t);
  } else if (is_uniformly(whole, 0)) {
    emit_any_tile(l, t, true);
  } else {
    Op *branch = begin_if(b, whole);
    emit_whole_tile(l, t);
    begin_else(b, branch, NO_VALUES);
    emit_any_tile(l, t, !dim_is(spare_columns, 0));
    end_if(b, branch, NO_VALUES);
  }
}

// --- What the schedules around a tile share

const Dim *share_begin(const Dim *total, const Dim *shares, const Dim *k) {
  return dim_floordiv(dim_mul(k, total), shares);
}

For begin_share(Builder *b, const Dim *total, const Dim *shares, const Dim *k) {
  const Dim *begin = name_dim(b, "begin", share_begin(total, shares, k), number(b, 0), total);
  const Dim *end =
      name_dim(b, "end", share_begin(total, shares, dim_add_int(k, 1)), number(b, 0), total);
  return begin_for(b, LOOP_SERIAL, begin, end, NO_VALUES);
}

const Dim *prefetch_step(Builder *b, const Tile *tile, const Dim *tiles) {
  const Dim *step = dim_ceildiv(number(b, tile->width), dim_max_int(tiles, 1));
  step = dim_min_int(step, CACHE_LINE / element_bytes(element_of(tile->right)));
  return name_dim(b, "step", step, number(b, 1), number(b, tile->width));
}

bool is_thin_matmul(const Op *op) {
  return size_of(result(op, 0), -2)->range.high <= THIN_ROWS ||
         size_of(result(op, 0), -1)->range.high <= THIN_ROWS;
}

bool has_cheap_epilogue(const Stage *stage) {
  int cost = 0;
  FOR_OPS (op, stage->domain.root->parent)
    if (has_trait(op, ELEMENTWISE)) cost += scalar_cost(op);
  return cost <= CHEAP_EPILOGUE;
}

Strided strided_operand(Builder *b, Value *tensor) {
  Layout layout = layout_of(tensor);
  if (!layout.offset || !defined_by(layout.source, OP_READ)) return (Strided){0};
  return (Strided){flat_view(b, operand(layout.source->op, 0)), layout.offset, layout.strides};
}

void emit_panel(Lowering *l, Value *tensor, Index batch, const Dim *panel, int width,
                Value *scratch, const Dim *offset) {
  Builder *b = &l->b;
  Shape shape = SHAPE(size_of(tensor, -2), number(b, width));
  const Dim *columns = piece_size(size_of(tensor, -1), width, panel);
  // The columns past the end are never used, but must not be slow to multiply, as denormals are.
  for (int padding = 0; padding <= !dim_is(columns, width); padding++) {
    For k = begin_count(b, LOOP_INDEPENDENT, shape.at[0]);
    For j = begin_for(b, LOOP_INDEPENDENT, padding ? columns : number(b, 0),
                      padding ? shape.at[1] : columns, NO_VALUES);
    Index position = shape_join(batch, SHAPE(k.i, dim_add(dim_mul_int(panel, width), j.i)));
    Value *x = padding ? constant_int(b, scalar_type(b->ctx, element_of(tensor)), 0)
                       : element(l, tensor, position);
    store(b, x, scratch, SHAPE(dim_add(offset, dim_add(dim_mul_int(k.i, width), j.i))));
    end_for(b, j, NO_VALUES);
    end_for(b, k, NO_VALUES);
  }
}
