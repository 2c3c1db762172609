// Emits the schedule `attention`: (f(Q Kᵀ)) V.
//
// Where f is a softmax, running.h has faster ways. This file has the one for any f.
//
// A task packs one head's Kᵀ and V, and then takes its queries a few tiles of rows at a time, which
// share each panel that is read. The scores of those rows never leave the cache. Nothing here knows
// that f is a softmax, so masks, scales and guards of any spelling come along.
#include "passes/lower/microkernel.h"
#include "passes/lower/running.h"
#include "passes/lower/sides.h"
#include "passes/lower/tasks.h"
#include "passes/schedule/contraction.h"
#include "passes/schedule/tile_shape.h"
#include "support/integer.h"

enum { ROW_PADDING = 16 }; // so that the rows of scores do not fall into the same cache sets

typedef struct Attention {
  Lowering *l;
  const LoopBody *scores, *mixing;
  Op *first, *second;
  Strided queries;
  const Dim *query_count, *key_count, *row_length;
  int key_width, value_width;
  Tile tile; // what the two products share
  RowSplit split;

  const Dim *block_size; // in tiles

  Index head;                          // of the current task
  Value *rows;                         // [block_size * height, row_length]
  Range block;                         // its tiles
  const Dim *top;                      // the query whose scores are the first of `rows`
  const Dim *first_row, *first_column; // of the current tile
} Attention;

static void put_score(void *data, const Dim *row, const Dim *column, Value *sum) {
  Attention *a = data;
  store(&a->l->b, sum, a->rows,
        SHAPE(dim_add(dim_sub(a->first_row, a->top), row), dim_add(a->first_column, column)));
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
  return (Storage){a->rows, SHAPE(dim_sub(dim_axis(ctx, a->head.rank), a->top),
                                  dim_axis(ctx, a->head.rank + 1))};
}

/// Turns the scores of one query into its weights, in place.
static void emit_weights(Attention *a, const Dim *query) {
  Output weights = {operand(a->second, 0), row_storage(a)};
  LoopBody body = {a->scores->domain, {&weights, 1, 0}};
  keep_in(a->l, result(a->first, 0), weights.storage);
  emit_row(a->l, &body, shape_join(a->head, SHAPE(query)));
  keep_in(a->l, result(a->first, 0), (Storage){0});
}

// --- Many queries

static Value *pack_right_side(Attention *a, Value *tensor, int width) {
  Builder *b = &a->l->b;
  const Dim *panels = dim_ceildiv_int(size_of(tensor, -1), width);
  const Dim *panel_size = dim_mul_int(size_of(tensor, -2), width);
  Value *packed = alloc_buffer(b, element_of(tensor), SHAPE(dim_mul(panels, panel_size)));
  For panel = begin_count(b, LOOP_SERIAL, panels);
  Panel source = {tensor,
                  a->head,
                  number(b, 0),
                  size_of(tensor, -2),
                  dim_mul_int(panel.i, width),
                  piece_size(size_of(tensor, -1), width, panel.i),
                  width};
  emit_panel(a->l, source, packed, dim_mul(panel.i, panel_size));
  end_for(b, panel, NO_VALUES);
  return packed;
}

/// `tile.left_offset` is that of query 0.
static void emit_across_panels(Attention *a, Tile tile, const Dim *columns) {
  Builder *b = &a->l->b;
  For panel = begin_count(b, LOOP_SERIAL, dim_ceildiv_int(columns, tile.width));
  a->first_column = dim_mul_int(panel.i, tile.width);
  tile.right_offset = dim_mul(a->first_column, tile.depth.at[0]);
  if (!tile.columns) tile.columns = piece_size(columns, tile.width, panel.i);
  For each = begin_for(b, LOOP_SERIAL, a->block.begin, a->block.end, NO_VALUES);
  a->first_row = take_rows(b, &tile, a->split, each.i);
  tile.left_offset = dim_add(tile.left_offset, dim_mul(a->first_row, tile.row_stride));
  emit_tile(a->l, &tile);
  end_for(b, each, NO_VALUES);
  end_for(b, panel, NO_VALUES);
}

static void emit_block(Attention *a, Value *keys, Value *values) {
  Builder *b = &a->l->b;
  Strided q = a->queries;
  int rank = q.strides.rank;
  a->top = first_row_of(b, a->split, a->block.begin);

  Tile scores = a->tile;
  scores.width = a->key_width;
  scores.depth = SHAPE(size_of(operand(a->first, 0), -1));
  scores.left = q.buffer;
  scores.left_offset = dim_add(q.offset, linear_offset(b->ctx, a->head, q.strides));
  scores.row_stride = q.strides.at[rank - 2];
  scores.depth_strides = SHAPE(q.strides.at[rank - 1]);
  scores.right = keys;
  scores.columns = number(b, a->key_width); // the rows have room for whole panels
  scores.epilogue = (Epilogue){put_score, a, .is_cheap = true};
  emit_across_panels(a, scores, a->key_count);

  const Dim *end = dim_min(first_row_of(b, a->split, a->block.end), a->query_count);
  For row = begin_for(b, LOOP_SERIAL, a->top, end, NO_VALUES);
  emit_weights(a, row.i);
  end_for(b, row, NO_VALUES);

  Tile mix = a->tile;
  mix.width = a->value_width;
  mix.depth = SHAPE(a->key_count);
  mix.left = flat_view(b, a->rows);
  mix.left_offset = dim_mul_int(dim_mul(a->top, a->row_length), -1);
  mix.row_stride = a->row_length;
  mix.depth_strides = SHAPE(number(b, 1));
  mix.right = values;
  mix.epilogue = (Epilogue){put_mix, a, .is_cheap = false};
  emit_across_panels(a, mix, size_of(result(a->second, 0), -1));
}

static void emit_tiled(Attention *a, const Tasks *tasks) {
  Builder *b = &a->l->b;
  Value *keys = pack_right_side(a, operand(a->first, 1), a->key_width);
  Value *values = pack_right_side(a, operand(a->second, 1), a->value_width);
  Range own = name_piece(b, a->split.tiles, tasks->pieces, tasks->piece);
  For block = begin_count(b, LOOP_SERIAL, dim_ceildiv(dim_sub(own.end, own.begin), a->block_size));
  const Dim *begin = dim_add(own.begin, dim_mul(block.i, a->block_size)), *zero = number(b, 0);
  a->block.begin = name_dim(b, "first_tile", begin, zero, a->split.tiles);
  a->block.end = name_dim(b, "end_tile", dim_min(dim_add(begin, a->block_size), own.end), zero,
                          a->split.tiles);
  emit_block(a, keys, values);
  end_for(b, block, NO_VALUES);
}

// --- A few queries, as in decoding: packing would cost more than the products

static void emit_untiled(Attention *a) {
  Lowering *l = a->l;
  Builder *b = &l->b;
  For query = begin_count(b, LOOP_SERIAL, a->query_count);
  Index row = shape_join(a->head, SHAPE(query.i));
  a->top = query.i;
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

static void emit_task(Attention *a, const Tasks *tasks) {
  Builder *b = &a->l->b;
  a->rows = alloc_buffer(b, element_of(result(a->first, 0)),
                         SHAPE(dim_mul_int(a->block_size, a->tile.height), a->row_length));
  Value *few = a->queries.buffer && !a->l->schedule.few_rows
                   ? holds_le(b, a->query_count, number(b, THIN_ROWS))
                   : constant_bool(b, !a->queries.buffer);
  Op *branch = begin_if(b, few);
  if (!is_uniformly(few, 0)) emit_untiled(a);
  begin_else(b, branch, NO_VALUES);
  if (!is_uniformly(few, 1)) emit_tiled(a, tasks);
  end_if(b, branch, NO_VALUES);
}

static void emit_whole_rows(Lowering *l, const LoopBody *body, const LoopBody *mixing) {
  Builder *b = &l->b;
  const Schedule *s = &l->schedule;
  Attention a = {l, body, mixing, .first = body->domain.root, .second = mixing->domain.root};
  Shape shape = body->domain.shape;
  a.queries = strided_operand(b, operand(a.first, 0));
  a.query_count = shape.at[shape.rank - 2];
  a.key_count = shape.at[shape.rank - 1];
  a.key_width = tile_width(l->target, a.first, s->vectors);
  a.value_width = tile_width(l->target, a.first, s->value_vectors);
  a.tile = (Tile){.multiply = s->multiply, .height = (int)s->height};
  a.split = split_rows(b, &a.tile, a.query_count);
  a.row_length =
      dim_add_int(dim_mul_int(dim_ceildiv_int(a.key_count, a.key_width), a.key_width), ROW_PADDING);

  const Dim *packed = dim_mul(
      a.key_count, dim_add(size_of(operand(a.first, 0), -1), size_of(result(a.second, 0), -1)));
  const Dim *spills = dim_step(dim_add_int(packed, -s->cached));
  int64_t tiles = ceil_div(s->row_block, s->height);
  a.block_size = name_dim(b, "block", dim_add_int(dim_mul_int(spills, tiles - 1), 1), number(b, 1),
                          number(b, tiles));

  Tasks tasks =
      divide_work(l, shape_slice(shape, 0, shape.rank - 2),
                  a.queries.buffer ? dim_floordiv_int(a.query_count, s->task_rows) : number(b, 1));
  begin_tasks(b, &tasks);
  a.head = tasks.at;
  emit_task(&a, &tasks);
  end_tasks(b, &tasks);
}

void emit_attention(Lowering *l, const LoopBody *body) {
  Builder *b = &l->b;
  LoopBody mixing = body_from(later_anchor(body->domain.root));
  if (!l->schedule.few_rows) {
    emit_whole_rows(l, body, &mixing);
    return;
  }
  Running r = open_running(l, body, &mixing);
  Value *few = holds_le(b, r.rows.at[r.rows.rank - 1], number(b, l->schedule.few_rows));
  Op *branch = begin_if(b, few);
  if (!is_uniformly(few, 0)) emit_split_keys(&r);
  begin_else(b, branch, NO_VALUES);
  if (!is_uniformly(few, 1) && l->schedule.query_vectors) emit_query_panels(&r);
  if (!is_uniformly(few, 1) && !l->schedule.query_vectors) emit_whole_rows(l, body, &mixing);
  end_if(b, branch, NO_VALUES);
}
