// Emits the schedule `blocks`, for a graph.block_product.
//
// The left side is computed and rounded first, once. A task is then a run of panels, times one
// block of rows. It has code for one row, for a few, and for so many that unpacking pays.
#include "passes/lower/block_tile.h"
#include "passes/lower/microkernel.h"
#include "passes/lower/tasks.h"
#include "support/integer.h"

enum {
  PACKED_HEIGHT = 4,       // leaves registers for taking the words apart
  SMALLEST_TASK = 1 << 14, // multiply-adds
};

typedef struct Product {
  Blocks blocks;
  const LoopBody *body;
  const Dim *rows, *columns;
  Range panels;                        // of the current task
  const Dim *first_row, *first_column; // of the current tile
} Product;

static void put_sum(void *data, const Dim *row, const Dim *column, Value *sum) {
  Product *p = data;
  hold(p->blocks.l, result(p->blocks.op, 0), sum);
  emit_point(p->blocks.l, p->body,
             SHAPE(dim_add(p->first_row, row), dim_add(p->first_column, column)));
}

static void emit_tiles(Product *p, const Dim *panel, Value *bytes, Range tiles, int height) {
  Builder *b = &p->blocks.l->b;
  For tile = begin_for(b, LOOP_SERIAL, tiles.begin, tiles.end, NO_VALUES);
  p->first_row = dim_mul_int(tile.i, height);
  Value *sums = emit_block_tile(&p->blocks, panel, bytes, p->first_row, height);
  For row = begin_count(b, LOOP_SERIAL, piece_size(p->rows, height, tile.i));
  For column = begin_count(b, LOOP_INDEPENDENT, piece_size(p->columns, p->blocks.width, panel));
  put_sum(p, row.i, column.i, load(b, sums, SHAPE(row.i, column.i)));
  end_for(b, column, NO_VALUES);
  end_for(b, row, NO_VALUES);
  end_for(b, tile, NO_VALUES);
}

/// Unpacked weights in f32 are an ordinary panel.
static void emit_f32_tiles(Product *p, const Dim *panel, Value *weights, const Tasks *tasks) {
  Lowering *l = p->blocks.l;
  Builder *b = &l->b;
  const Dim *depth = number(b, p->blocks.runs * p->blocks.run);
  Tile t = {&FMA,
            (int)l->schedule.height,
            p->blocks.width,
            SHAPE(depth),
            .left = p->blocks.left,
            .row_stride = depth,
            .depth_strides = SHAPE(number(b, 1)),
            .right = weights,
            .right_offset = number(b, 0),
            .columns = piece_size(p->columns, p->blocks.width, panel),
            .epilogue = {put_sum, p, .is_cheap = has_cheap_epilogue(p->body)}};
  RowSplit split = split_rows(b, &t, p->rows);
  Range tiles = name_piece(b, split.tiles, tasks->outer.at[0], tasks->at.at[0]);
  For tile = begin_for(b, LOOP_SERIAL, tiles.begin, tiles.end, NO_VALUES);
  p->first_row = take_rows(b, &t, split, tile.i);
  t.left_offset = dim_mul(p->first_row, depth);
  emit_tile(l, &t);
  end_for(b, tile, NO_VALUES);
}

static void emit_panels(Product *p, const Tasks *tasks, int height, bool unpacks) {
  Builder *b = &p->blocks.l->b;
  bool is_f32 = p->blocks.multiply == &FMA;
  Range tiles =
      name_piece(b, dim_ceildiv_int(p->rows, height), tasks->outer.at[0], tasks->at.at[0]);
  For panel = begin_for(b, LOOP_SERIAL, p->panels.begin, p->panels.end, NO_VALUES);
  p->first_column = dim_mul_int(panel.i, p->blocks.width);
  Value *unpacked =
      unpacks && (is_f32 || p->blocks.bits < 8) ? unpack_panel(&p->blocks, panel.i) : NULL;
  if (unpacks && is_f32)
    emit_f32_tiles(p, panel.i, unpacked, tasks);
  else
    emit_tiles(p, panel.i, unpacked, tiles, height);
  end_for(b, panel, NO_VALUES);
}

static int packed_height(const Lowering *l) {
  return (int)min_int(l->schedule.height,
                      l->target.registers > 16 ? PACKED_HEIGHT : PACKED_HEIGHT / 2);
}

static void emit_task(Product *p, const Tasks *tasks) {
  Lowering *l = p->blocks.l;
  Builder *b = &l->b;
  Value *is_many = holds_le(b, number(b, l->schedule.few_rows + 1), p->rows);
  Op *many = begin_if(b, is_many);
  if (!is_uniformly(is_many, 0)) emit_panels(p, tasks, (int)l->schedule.height, true);
  begin_else(b, many, NO_VALUES);
  Value *is_one = holds_le(b, p->rows, number(b, 1));
  Op *one = begin_if(b, is_one);
  if (!is_uniformly(is_one, 0)) emit_panels(p, tasks, 1, false);
  begin_else(b, one, NO_VALUES);
  if (!is_uniformly(is_one, 1) && !is_uniformly(is_many, 1))
    emit_panels(p, tasks, packed_height(l), false);
  end_if(b, one, NO_VALUES);
  end_if(b, many, NO_VALUES);
}

/// Tiles are always whole, so the left side has rows to fill the last.
static const Dim *padded_rows(Lowering *l, const Dim *rows) {
  const Schedule *s = &l->schedule;
  int64_t tall = s->multiply == &FMA ? 1 : s->height, low = packed_height(l);
  const Dim *many = dim_mul_int(dim_ceildiv_int(rows, tall), tall);
  const Dim *few = dim_mul_int(dim_ceildiv_int(rows, low), low);
  few = dim_select(dim_step(dim_add_int(rows, -2)), few, rows);
  const Dim *padded = dim_select(dim_step(dim_add_int(rows, -s->few_rows - 1)), many, few);
  return name_dim(&l->b, "padded", padded, number(&l->b, 0), dim_add_int(rows, max_int(tall, low)));
}

void emit_blocks(Lowering *l, const LoopBody *body) {
  Builder *b = &l->b;
  const Schedule *s = &l->schedule;
  Op *op = body->domain.root;
  Product p = {open_blocks(l, op), body, .rows = size_of(result(op, 0), 0),
               .columns = size_of(result(op, 0), 1)};
  prepare_left(&p.blocks, padded_rows(l, p.rows));

  const Dim *panels = dim_ceildiv_int(p.columns, p.blocks.width);
  const Dim *for_threads =
      dim_min(dim_ceildiv(dim_mul_int(worker_count(b), 2), dim_max_int(panels, 1)),
              dim_floordiv_int(p.rows, 4 * s->few_rows));
  const Dim *row_blocks = dim_max(dim_ceildiv_int(p.rows, s->row_block), for_threads);
  const Dim *work = dim_mul_int(dim_mul(p.rows, p.columns), p.blocks.runs * p.blocks.run);
  Tasks tasks =
      divide_work(l, SHAPE(name_dim(b, "blocks", dim_max_int(row_blocks, 1), number(b, 1), NULL)),
                  dim_min(panels, dim_floordiv_int(work, SMALLEST_TASK)));
  begin_tasks(b, &tasks);
  p.panels = name_piece(b, panels, tasks.pieces, tasks.piece);
  emit_task(&p, &tasks);
  end_tasks(b, &tasks);
}
