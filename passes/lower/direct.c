// Emits the schedule `direct`, for a graph.product or a matmul whose right side is packed as
// needed.
//
// A task is one piece of one block of rows, times one block of panels. Tasks are ordered rows,
// panels, piece, and each thread takes a run of them: with one block of rows the threads divide the
// weights, and with several they divide the rows.
//
// A depth of several blocks keeps the sums so far in scratch. A panel that must be computed, as
// narrow weights are widened, is computed into scratch block by block.
#include "passes/lower/outliers.h"
#include "passes/lower/sides.h"
#include "passes/lower/tasks.h"
#include "passes/schedule/contraction.h"
#include "passes/schedule/tile_shape.h"
#include "support/integer.h"

typedef struct Product {
  Lowering *l;
  const LoopBody *body;
  Contraction c;
  Value *right; // with the neighbours that a lane packs side by side
  Axes depth_blocks;
  bool is_ragged;
  const Dim *panels, *tiles;
  const Dim *depth, *block_depth; // in steps
  RowSplit split;
  Tile tile;

  Index group, line; // of the current tile
  const Dim *first_row, *first_column;
  const Dim *panel, *block_offset; // among those of all groups, and along the left side's depth
} Product;

/// Where a row of the current line lies in the result of a graph.product.
static Index row_position(const Product *p, const Dim *row) {
  Shape shape = shape_of(result(p->c.op, 0));
  return reshape_index(row->ctx, shape_join(p->line, SHAPE(row)),
                       shape_join(p->c.lines.sizes, SHAPE(p->c.line_length)),
                       shape_slice(shape, 0, shape.rank - 1));
}

static void put_sum(void *data, const Dim *row, const Dim *column, Value *sum) {
  Product *p = data;
  row = dim_add(p->first_row, row);
  column = dim_add(p->first_column, column);
  Index point = shape_join(p->group, SHAPE(row, column));
  if (p->c.is_packed) {
    point = row_position(p, row);
    shape_push(&point, dim_add(dim_mul(p->group.at[0], p->c.columns), column));
  }
  hold(p->l, result(p->c.op, 0), sum);
  emit_point(p->l, p->body, point);
}

static void amend_sums(void *data, Value *sums) {
  Product *p = data;
  add_outliers(p->l, &p->c, &p->tile, p->panel, dim_sub(p->tile.left_offset, p->block_offset),
               sums);
}

/// Whether each task reads or computes its right side anew, rather than find it in the cache.
static bool works_alone(const Product *p) { return !p->c.is_stored || p->depth_blocks.sizes.rank; }

static int64_t tiles_of(const Product *p, int64_t rows) {
  return max_int(ceil_div(rows, p->tile.height), 1);
}

// --- One task

typedef struct Task {
  const Dim *blocks, *pieces, *most_tiles;
  const Dim *block, *group, *panel_block, *piece;
  Range tiles, panels;      // the latter within its block
  Value *partial;           // the sums of all its tiles, if the depth has several blocks
  const Dim *first_fetcher; // the first of the tiles that prefetch together; NULL for none
  const Dim *right_offset;  // of the current block of the depth and of panels
  const Dim *left_offset;
  Index depth_block;
} Task;

static Value *alloc_partial_sums(Product *p, const Task *task) {
  Builder *b = &p->l->b;
  int64_t per_tile = (int64_t)p->tile.height * p->tile.width;
  Element type = element_of(result(p->c.op, 0));
  return alloc_buffer(b, type, SHAPE(dim_mul_int(task->most_tiles, per_tile)));
}

/// Goes across the panels with a few rows of the right side at a time.
static void pack_panels(Product *p, const Task *task, Panel all, Value *scratch) {
  enum { ROWS = 16 };
  Builder *b = &p->l->b;
  For rows = begin_count(b, LOOP_SERIAL, dim_ceildiv_int(all.steps, ROWS));
  For each = begin_for(b, LOOP_SERIAL, task->panels.begin, task->panels.end, NO_VALUES);
  const Dim *at = dim_add(dim_mul_int(task->panel_block, p->l->schedule.panel_block), each.i);
  Panel part = all;
  part.first_step = dim_mul_int(rows.i, ROWS);
  part.steps = piece_size(all.steps, ROWS, rows.i);
  part.first_column = dim_mul_int(at, all.width);
  part.columns = piece_size(size_of(p->right, -1), all.width, at);
  emit_panel(p->l, part, scratch,
             dim_mul_int(dim_add(dim_mul(each.i, all.steps), part.first_step), all.width));
  end_for(b, each, NO_VALUES);
  end_for(b, rows, NO_VALUES);
}

static void compute_right(Product *p, const Task *task, const Dim *first_step) {
  Builder *b = &p->l->b;
  int width = p->tile.width * multiply_depth(p->tile.multiply);
  Panel panel = {p->right, p->group, first_step, shape_product(b->ctx, p->tile.depth),
                 .width = width};
  panel.first_column = p->c.is_packed ? number(b, 0) : dim_mul_int(task->panel_block, width);
  panel.columns = p->c.is_packed ? number(b, width)
                                 : piece_size(size_of(p->right, -1), width, task->panel_block);
  if (p->c.is_packed) shape_push(&panel.outer, task->panel_block);
  Value *scratch = alloc_buffer(
      b, element_of(panel.tensor),
      SHAPE(dim_mul_int(dim_min(p->block_depth, p->depth), width * p->l->schedule.panel_block)));
  if (p->l->schedule.panel_block > 1)
    pack_panels(p, task, panel, scratch);
  else
    emit_panel(p->l, panel, scratch, number(b, 0));
  p->tile.right = as_packed(b, scratch, multiply_depth(p->tile.multiply));
}

static void emit_across_panels(Product *p, const Task *task, const Dim *tile) {
  Builder *b = &p->l->b;
  Tile *t = &p->tile;
  For panel = begin_for(b, LOOP_SERIAL, task->panels.begin, task->panels.end, NO_VALUES);
  const Dim *number_of_panel =
      dim_add(dim_mul_int(task->panel_block, p->l->schedule.panel_block), panel.i);
  p->panel = dim_add(dim_mul(task->group, p->panels), number_of_panel);
  p->first_column = dim_mul_int(number_of_panel, t->width);
  t->columns = piece_size(p->c.columns, t->width, number_of_panel);
  t->right_offset = dim_add(task->right_offset, dim_mul(panel.i, dim_mul_int(p->depth, t->width)));
  if (task->first_fetcher) {
    const Dim *turn = dim_add(
        dim_mul_int(dim_sub(tile, task->first_fetcher), p->l->schedule.panel_block), panel.i);
    const Dim *next = dim_add(task->right_offset, t->prefetch.block);
    t->prefetch.position = name_dim(
        b, "ahead", dim_add(next, dim_mul(turn, dim_mul(p->block_depth, t->prefetch.step))), NULL,
        NULL);
  }
  emit_tile(p->l, t);
  end_for(b, panel, NO_VALUES);
}

static int axis_of(Taps taps, Axes axes) {
  int k = axes.sizes.rank - 1;
  while (k >= 0 && (axes.sizes.at[k] != taps.count || axes.strides.at[k] != taps.stride)) k--;
  return k;
}

/// The taps that land inside the input for any row of the current tile.
static Range taps_inside(Product *p, Taps taps) {
  Builder *b = &p->l->b;
  const Dim *last_row = dim_add_int(dim_add(p->first_row, p->tile.rows), -1);
  const Dim *low = index_at(SHAPE(taps.position), row_position(p, p->first_row)).at[0];
  const Dim *high = index_at(SHAPE(taps.position), row_position(p, last_row)).at[0];
  const Dim *begin =
      dim_min(steps_inside(high, taps.step, taps.count, taps.size).begin, taps.count);
  begin = name_dim(b, "first_tap", begin, number(b, 0), taps.count);
  const Dim *end = dim_max(steps_inside(low, taps.step, taps.count, taps.size).end, begin);
  return (Range){begin, name_dim(b, "end_tap", end, begin, taps.count)};
}

/// Leaves out the taps at which the whole tile would multiply padding.
static void skip_padding(Product *p, const Task *task) {
  Builder *b = &p->l->b;
  Tile *t = &p->tile;
  const Dim *one = number(b, 1), *is_needed = one;
  FOR_EACH (taps, p->c.taps) {
    int inner = axis_of(taps, (Axes){t->depth, t->depth_strides});
    int outer = axis_of(taps, p->depth_blocks);
    if (inner >= 0 && inner < t->depth.rank - 1) {
      t->needed[inner] = taps_inside(p, taps);
    } else if (outer >= 0) {
      Range inside = taps_inside(p, taps);
      const Dim *tap = task->depth_block.at[outer];
      const Dim *room = dim_min(dim_sub(tap, inside.begin), dim_sub(dim_sub(inside.end, one), tap));
      is_needed = name_dim(b, "needed", dim_min(is_needed, dim_step(room)), number(b, 0), one);
    }
  }
  if (is_needed == one || !t->depth.rank) return;
  Range all = t->needed[0].end ? t->needed[0] : (Range){number(b, 0), t->depth.at[0]};
  t->needed[0] =
      (Range){all.begin, dim_add(all.begin, dim_mul(is_needed, dim_sub(all.end, all.begin)))};
}

static void emit_tiles(Product *p, const Task *task) {
  Builder *b = &p->l->b;
  Tile *t = &p->tile;
  For tile = begin_for(b, LOOP_SERIAL, task->tiles.begin, task->tiles.end, NO_VALUES);
  Index at = name_position(b, tile.i, shape_join(p->c.lines.sizes, SHAPE(p->split.tiles)));
  p->line = shape_slice(at, 0, at.rank - 1);
  p->first_row = take_rows(b, t, p->split, at.at[at.rank - 1]);
  t->left_offset = dim_add(task->left_offset, linear_offset(b->ctx, p->line, p->c.lines.strides));
  t->left_offset = dim_add(t->left_offset, dim_mul(p->first_row, t->row_stride));
  if (task->partial) {
    Shape shape = shape_of_ints(b->ctx, INTS(t->height, t->width));
    const Dim *offset = dim_mul(dim_sub(tile.i, task->tiles.begin), shape_product(b->ctx, shape));
    t->partial =
        subview(b, task->partial, offset, buffer_type(b->ctx, element_of(task->partial), shape));
  }
  skip_padding(p, task);
  emit_across_panels(p, task, tile.i);
  end_for(b, tile, NO_VALUES);
}

static void emit_task(Product *p, Task task) {
  Builder *b = &p->l->b;
  Tile *t = &p->tile;
  const Dim *depth_blocks = shape_product(b->ctx, p->depth_blocks.sizes);
  p->group = unravel_offset(task.group, p->c.groups.sizes);
  task.tiles = name_piece(b, p->tiles, dim_mul(task.blocks, task.pieces),
                          dim_add(dim_mul(task.block, task.pieces), task.piece));
  if (t->prefetch.step)
    task.first_fetcher =
        works_alone(p) ? task.tiles.begin : name_piece(b, p->tiles, task.blocks, task.block).begin;
  if (p->depth_blocks.sizes.rank) task.partial = alloc_partial_sums(p, &task);

  For deep = begin_count(b, LOOP_SERIAL, depth_blocks);
  const Dim *first_step = dim_mul(deep.i, p->block_depth);
  const Dim *first_panel = dim_add(dim_mul(task.group, p->panels),
                                   dim_mul_int(task.panel_block, p->l->schedule.panel_block));
  if (p->is_ragged)
    t->depth.at[0] = name_dim(b, "steps", dim_min(dim_sub(p->depth, first_step), p->block_depth),
                              number(b, 0), p->block_depth);
  t->block = deep.i;
  t->blocks = depth_blocks;
  task.depth_block = unravel_offset(deep.i, p->depth_blocks.sizes);
  p->block_offset = linear_offset(b->ctx, task.depth_block, p->depth_blocks.strides);
  task.left_offset =
      dim_add(dim_add(p->c.left_offset, linear_offset(b->ctx, p->group, p->c.groups.strides)),
              p->block_offset);
  task.right_offset =
      p->c.is_stored ? dim_mul_int(dim_add(dim_mul(first_panel, p->depth), first_step), t->width)
                     : number(b, 0);
  if (!p->c.is_stored) compute_right(p, &task, first_step);
  emit_tiles(p, &task);
  end_for(b, deep, NO_VALUES);
}

// --- All tasks

static const Dim *count_row_blocks(const Product *p, const Dim *panel_blocks) {
  const Schedule *s = &p->l->schedule;
  if (dim_is(panel_blocks, 1) && !works_alone(p)) return panel_blocks;
  const Dim *for_cache = dim_ceildiv_int(p->tiles, tiles_of(p, s->row_block));
  const Dim *for_threads =
      dim_min(worker_count(&p->l->b), dim_floordiv_int(p->tiles, tiles_of(p, s->thread_rows)));
  return dim_max_int(dim_max(for_cache, for_threads), 1);
}

static void emit_tasks(Product *p) {
  Builder *b = &p->l->b;
  const Schedule *s = &p->l->schedule;
  const Dim *panel_blocks = dim_ceildiv_int(p->panels, s->panel_block);
  const Dim *groups = shape_product(b->ctx, p->c.groups.sizes),
            *blocks = count_row_blocks(p, panel_blocks);
  Task task = {.blocks = name_dim(b, "blocks", blocks, number(b, 1), NULL)};
  Shape outer = SHAPE(task.blocks, groups, panel_blocks);
  const Dim *most = dim_floordiv(p->tiles, dim_mul_int(task.blocks, tiles_of(p, s->task_rows)));
  // To read a deep panel for fewer tiles is better than to wait.
  if (p->c.is_stored && works_alone(p))
    most = pieces_to_balance(b, outer, most, dim_floordiv(p->tiles, task.blocks));
  Tasks tasks = divide_work(p->l, outer, most);
  task.pieces = tasks.pieces;
  const Dim *share = divide_further(b, &tasks, s->panel_block);
  task.most_tiles = dim_min_int(p->tiles, tiles_of(p, s->row_block));
  if (p->c.is_stored && !s->resident &&
      (works_alone(p) || !dim_is(dim_mul(groups, panel_blocks), 1))) {
    const Dim *sharers =
        dim_floordiv(p->tiles, works_alone(p) ? dim_mul(task.blocks, task.pieces) : task.blocks);
    const Dim *block = dim_mul_int(p->block_depth, s->panel_block * p->tile.width);
    p->tile.prefetch = plan_prefetch(p->l, &p->tile, sharers, block);
  }

  begin_tasks(b, &tasks);
  task.block = tasks.at.at[0];
  task.group = tasks.at.at[1];
  task.panel_block = tasks.at.at[2];
  task.piece = tasks.piece;
  task.panels = (Range){dim_mul(tasks.share, share),
                        dim_min(dim_mul(dim_add_int(tasks.share, 1), share),
                                piece_size(p->panels, s->panel_block, task.panel_block))};
  emit_task(p, task);
  end_tasks(b, &tasks);
}

static void emit_tiled(Lowering *l, const LoopBody *body) {
  Builder *b = &l->b;
  const Schedule *s = &l->schedule;
  Op *op = body->domain.root;
  Product p = {.l = l, .body = body};
  read_contraction(op, &p.c);
  DepthBlocks depth = block_depth(&p.c, s->depth_block);
  p.depth_blocks = depth.blocks;
  p.is_ragged = depth.is_ragged;
  p.depth = shape_product(b->ctx, p.c.depth.sizes);
  p.block_depth = shape_product(b->ctx, depth.steps.sizes);
  p.tile = (Tile){.multiply = s->multiply,
                  .height = (int)s->height,
                  .width = p.c.is_packed ? packed_width(op, s->multiply)
                                         : tile_width(l->target, op, s->vectors),
                  .depth = depth.steps.sizes,
                  .row_stride = p.c.row_stride,
                  .depth_strides = depth.steps.strides,
                  .epilogue = {put_sum, &p, .is_cheap = has_cheap_epilogue(body)}};
  if (op->operands.count > 2) p.tile.epilogue = (Epilogue){put_sum, &p, .amend = amend_sums};

  Strided left = strided_operand(b, operand(op, 0)), right = strided_operand(b, operand(op, 1));
  int packed = multiply_depth(s->multiply);
  if (p.c.is_stored)
    p.tile.right = as_packed(b, subview(b, right.buffer, right.offset, right.buffer->type), packed);
  p.right = p.c.is_packed ? operand(op, 1) : interleaved(b, operand(op, 1), packed);
  p.tile.left = as_packed(b, left.buffer, packed);
  p.panels = dim_ceildiv_int(p.c.columns, p.tile.width);
  p.split = split_rows(b, &p.tile, p.c.line_length);
  p.tiles = dim_mul(shape_product(b->ctx, p.c.lines.sizes), p.split.tiles);
  emit_tasks(&p);
}

void emit_direct(Lowering *l, const LoopBody *body) {
  Builder *b = &l->b;
  if (!l->schedule.thin_rows) {
    emit_tiled(l, body);
    return;
  }
  const Dim *rows = size_of(result(body->domain.root, 0), -2);
  Op *branch = begin_if(b, holds_le(b, number(b, l->schedule.thin_rows + 1), rows));
  emit_tiled(l, body);
  begin_else(b, branch, NO_VALUES);
  l->schedule.tasks = 1; // more would cut the matrix into runs too short to stream
  emit_thin(l, body);
  end_if(b, branch, NO_VALUES);
}
