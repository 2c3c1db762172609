// The schedule of two matmuls with work on rows between them: (f(Q Kᵀ)) V.
//
// A task packs one head's Kᵀ and V, and then takes its queries one tile of rows at a time. The
// scores of those rows never leave the cache. Nothing here knows that f is a softmax, so masks,
// scales and guards of any spelling come along.
#include "passes/lower/schedule.h"
#include "passes/lower/tile_shape.h"
#include "support/integer.h"

enum {
  TILES_TO_AMORTIZE_PACKING = 8,
  ROW_PADDING = 16, // so that the rows of scores do not fall into the same cache sets
};

typedef struct Attention {
  Lowering *l;
  const Stage *scores, *mixing;
  Op *first, *second;
  Strided queries;
  const Dim *query_count, *key_count, *row_length;
  int key_width, value_width;
  Tile tile; // what the two products share
  RowSplit split;

  Index head;  // of the current task
  Value *rows; // [height, row_length]
  const Dim *first_row, *first_column;
} Attention;

static void put_score(void *data, const Dim *row, const Dim *column, Value *sum) {
  Attention *a = data;
  store(&a->l->b, sum, a->rows, SHAPE(row, dim_add(a->first_column, column)));
}

static void put_mix(void *data, const Dim *row, const Dim *column, Value *sum) {
  Attention *a = data;
  hold(a->l, result(a->second, 0), sum);
  emit_point(
      a->l, a->mixing,
      shape_join(a->head, SHAPE(dim_add(a->first_row, row), dim_add(a->first_column, column))));
  hold(a->l, result(a->second, 0), NULL);
}

/// Where the scores, and later the weights, of the current rows are.
static Storage row_storage(const Attention *a) {
  Context *ctx = a->l->b.ctx;
  return (Storage){a->rows, SHAPE(dim_sub(dim_axis(ctx, a->head.rank), a->first_row),
                                  dim_axis(ctx, a->head.rank + 1))};
}

/// Turns the scores of one query into its weights, in place.
static void emit_weights(Attention *a, const Dim *query) {
  Output weights = {operand(a->second, 0), row_storage(a)};
  Stage stage = {a->scores->domain, {&weights, 1, 0}};
  keep_in(a->l, result(a->first, 0), weights.storage);
  emit_row(a->l, &stage, shape_join(a->head, SHAPE(query)));
  keep_in(a->l, result(a->first, 0), (Storage){0});
}

// --- Many queries

static Value *pack_right_side(Attention *a, Value *tensor, int width) {
  Builder *b = &a->l->b;
  const Dim *panels = dim_ceildiv_int(size_of(tensor, -1), width);
  const Dim *panel_size = dim_mul_int(size_of(tensor, -2), width);
  Value *packed = alloc_buffer(b, element_of(tensor), SHAPE(dim_mul(panels, panel_size)));
  For panel = begin_count(b, LOOP_SERIAL, panels);
  Panel part = {tensor,
                a->head,
                number(b, 0),
                size_of(tensor, -2),
                dim_mul_int(panel.i, width),
                piece_size(size_of(tensor, -1), width, panel.i),
                width};
  emit_panel(a->l, part, packed, dim_mul(panel.i, panel_size));
  end_for(b, panel, NO_VALUES);
  return packed;
}

static void emit_across_panels(Attention *a, Tile tile, const Dim *columns) {
  Builder *b = &a->l->b;
  For panel = begin_count(b, LOOP_SERIAL, dim_ceildiv_int(columns, tile.width));
  a->first_column = dim_mul_int(panel.i, tile.width);
  tile.right_offset = dim_mul(a->first_column, tile.depth.at[0]);
  if (!tile.columns) tile.columns = piece_size(columns, tile.width, panel.i);
  emit_tile(a->l, &tile);
  end_for(b, panel, NO_VALUES);
}

static void emit_query_tile(Attention *a, const Dim *index, Value *keys, Value *values) {
  Builder *b = &a->l->b;
  Strided q = a->queries;
  int rank = q.strides.rank;
  Tile common = a->tile;
  a->first_row = take_rows(b, &common, a->split, index);

  Tile scores = common;
  scores.width = a->key_width;
  scores.depth = SHAPE(size_of(operand(a->first, 0), -1));
  scores.left = q.buffer;
  scores.left_offset =
      dim_add(q.offset, linear_offset(b->ctx, shape_join(a->head, SHAPE(a->first_row)), q.strides));
  scores.row_stride = q.strides.at[rank - 2];
  scores.depth_strides = SHAPE(q.strides.at[rank - 1]);
  scores.right = keys;
  scores.columns = number(b, a->key_width); // the rows have room for whole panels
  scores.sink = (Sink){put_score, a, true};
  emit_across_panels(a, scores, a->key_count);

  For row = begin_count(b, LOOP_SERIAL, common.rows);
  emit_weights(a, dim_add(a->first_row, row.i));
  end_for(b, row, NO_VALUES);

  Tile mix = common;
  mix.width = a->value_width;
  mix.depth = SHAPE(a->key_count);
  mix.left = flat_view(b, a->rows);
  mix.left_offset = number(b, 0);
  mix.row_stride = a->row_length;
  mix.depth_strides = SHAPE(number(b, 1));
  mix.right = values;
  mix.sink = (Sink){put_mix, a, false};
  emit_across_panels(a, mix, size_of(result(a->second, 0), -1));
}

static void emit_tiled(Attention *a, const Dim *shares, const Dim *share) {
  Builder *b = &a->l->b;
  Value *keys = pack_right_side(a, operand(a->first, 1), a->key_width);
  Value *values = pack_right_side(a, operand(a->second, 1), a->value_width);
  For tile = begin_share(b, a->split.tiles, shares, share);
  emit_query_tile(a, tile.i, keys, values);
  end_for(b, tile, NO_VALUES);
}

// --- A few queries, as in decoding: packing would cost more than the products

static void emit_untiled(Attention *a) {
  Lowering *l = a->l;
  Builder *b = &l->b;
  For query = begin_count(b, LOOP_SERIAL, a->query_count);
  Index row = shape_join(a->head, SHAPE(query.i));
  a->first_row = query.i;
  For key = begin_count(b, LOOP_INDEPENDENT, a->key_count);
  Value *score = element(l, result(a->first, 0), shape_join(row, SHAPE(key.i)));
  store(b, score, a->rows, SHAPE(number(b, 0), key.i));
  end_for(b, key, NO_VALUES);

  emit_weights(a, query.i);
  keep_in(l, operand(a->second, 0), row_storage(a));
  emit_row(l, a->mixing, row);
  keep_in(l, operand(a->second, 0), (Storage){0});
  end_for(b, query, NO_VALUES);
}

static void emit_task(Attention *a, const Dim *shares, const Dim *share) {
  Builder *b = &a->l->b;
  a->rows = alloc_buffer(b, element_of(result(a->first, 0)),
                         SHAPE(number(b, a->tile.height), a->row_length));
  Value *few = a->queries.buffer ? holds_le(b, a->query_count, number(b, THIN_ROWS))
                                 : constant_bool(b, true);
  Op *branch = begin_if(b, few);
  if (!is_uniformly(few, 0)) emit_untiled(a);
  begin_else(b, branch, NO_VALUES);
  if (!is_uniformly(few, 1)) emit_tiled(a, shares, share);
  end_if(b, branch, NO_VALUES);
}

bool emit_attention(Lowering *l, const Stage *scores, const Stage *mixing) {
  Builder *b = &l->b;
  Attention a = {l, scores, mixing, .first = scores->domain.root, .second = mixing->domain.root};
  Shape shape = scores->domain.shape, heads = shape_slice(shape, 0, shape.rank - 2);
  if (a.first->kind != OP_MATMUL || a.second->kind != OP_MATMUL ||
      scores->domain.row_axis != shape.rank - 1 ||
      !position_in(&scores->domain, operand(a.second, 0)))
    return false;
  Element type = element_of(result(a.first, 0));
  a.queries = strided_operand(b, operand(a.first, 0));
  a.query_count = shape.at[shape.rank - 2];
  a.key_count = shape.at[shape.rank - 1];
  a.key_width = choose_tile_width(l->target, type, a.query_count, a.key_count);
  a.value_width =
      choose_tile_width(l->target, type, a.query_count, size_of(result(a.second, 0), -1));
  a.tile.height =
      choose_tile_height(l->target, type, (int)max_int(a.key_width, a.value_width), a.query_count);
  a.split = split_rows(b, &a.tile, a.query_count);
  a.row_length =
      dim_add_int(dim_mul_int(dim_ceildiv_int(a.key_count, a.key_width), a.key_width), ROW_PADDING);

  const Dim *head_count = shape_product(b->ctx, heads), *shares = number(b, 1);
  if (a.queries.buffer) {
    const Dim *wanted = dim_ceildiv(dim_mul_int(worker_count(b), 2), dim_max_int(head_count, 1));
    const Dim *most =
        dim_floordiv_int(a.query_count, (int64_t)a.tile.height * TILES_TO_AMORTIZE_PACKING);
    shares = name_dim(b, "shares", dim_max_int(dim_min(wanted, most), 1), shares, NULL);
  }
  For task = begin_count(b, LOOP_PARALLEL, dim_mul(head_count, shares));
  Index at = name_position(b, task.i, shape_join(heads, SHAPE(shares)));
  a.head = shape_slice(at, 0, heads.rank);
  emit_task(&a, shares, at.at[heads.rank]);
  end_for(b, task, NO_VALUES);
  return true;
}
