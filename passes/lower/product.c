// The schedule of graph.product, and of a matmul whose right side is packed as it is needed.
//
// The panels are taken in sets that fit in the cache, and the tiles of rows in blocks that do. A
// task is one piece of one block, times one set. Tasks are ordered block, set, piece, and each
// thread takes a run of them: with one block the threads divide the weights, and with several
// they divide the rows.
#include "passes/lower/tile.h"
#include "passes/lower/tile_shape.h"
#include "support/integer.h"

enum {
  SMALLEST_TASK = 1 << 16, // multiply-adds
  TASKS_PER_WORKER = 12,   // so that a thread that falls behind can be helped
};

/// Axes with strides, as few as can describe them.
typedef struct Axes {
  Shape sizes, strides;
} Axes;

static Axes merge_axes(Shape sizes, Shape strides, int begin, int end) {
  Axes axes = {0};
  for (int k = begin; k < end; k++) {
    int last = axes.sizes.rank - 1;
    if (dim_is(sizes.at[k], 1)) continue;
    if (last >= 0 && axes.strides.at[last] == dim_mul(sizes.at[k], strides.at[k])) {
      axes.sizes.at[last] = dim_mul(axes.sizes.at[last], sizes.at[k]);
      axes.strides.at[last] = strides.at[k];
    } else {
      shape_push(&axes.sizes, sizes.at[k]);
      shape_push(&axes.strides, strides.at[k]);
    }
  }
  return axes;
}

typedef struct Product {
  Lowering *l;
  const Stage *stage;
  Op *op;
  bool is_packed;
  Axes groups; // each has a right side of its own
  Axes lines;  // the rows are lines * line_length, and a tile stays within a line
  const Dim *line_length, *columns, *depth, *panels, *tiles;
  int64_t set_size;
  Tile tile;

  Index group, line; // of the current tile
  const Dim *first_row, *first_column;
} Product;

static void put_sum(void *data, const Dim *row, const Dim *column, Value *sum) {
  Product *p = data;
  Context *ctx = p->l->b.ctx;
  row = dim_add(p->first_row, row);
  column = dim_add(p->first_column, column);
  Index point = shape_join(p->group, SHAPE(row, column));
  if (p->is_packed) {
    Shape shape = shape_of(result(p->op, 0));
    point = reshape_index(ctx, shape_join(p->line, SHAPE(row)),
                          shape_join(p->lines.sizes, SHAPE(p->line_length)),
                          shape_slice(shape, 0, shape.rank - 1));
    shape_push(&point, dim_add(dim_mul(p->group.at[0], p->columns), column));
  }
  hold(p->l, result(p->op, 0), sum);
  emit_point(p->l, p->stage, point);
}

// --- Reading the op

static void describe_axes(Product *p, Strided left) {
  Builder *b = &p->l->b;
  Shape sizes = shape_of(operand(p->op, 0));
  int rank = rank_of(result(p->op, 0));
  int first_group = p->is_packed ? rank - 1 : 0, end_group = p->is_packed ? rank : rank - 2;
  p->groups = (Axes){shape_slice(sizes, first_group, end_group),
                     shape_slice(left.strides, first_group, end_group)};
  p->lines = merge_axes(sizes, left.strides, p->is_packed ? 0 : rank - 2, rank - 1);
  int last = p->lines.sizes.rank - 1;
  p->line_length = last < 0 ? number(b, 1) : p->lines.sizes.at[last];
  p->tile.row_stride = last < 0 ? number(b, 0) : p->lines.strides.at[last];
  if (last >= 0) p->lines.sizes.rank = p->lines.strides.rank = last;

  Axes depth = merge_axes(sizes, left.strides, p->is_packed ? rank : rank - 1, sizes.rank);
  p->tile.depth = depth.sizes;
  p->tile.depth_strides = depth.strides;
  p->depth = shape_product(b->ctx, depth.sizes);
}

static void describe_tile(Product *p, Strided left) {
  Builder *b = &p->l->b;
  Value *right = operand(p->op, 1), *y = result(p->op, 0);
  Tile *t = &p->tile;
  p->columns = p->is_packed ? dim_floordiv(size_of(y, -1), size_of(right, 0)) : size_of(y, -1);
  t->width = p->is_packed ? (int)size_of(right, -1)->constant
                          : choose_tile_width(p->l->target, element_of(y), p->columns);
  t->height = choose_tile_height(p->l->target, element_of(y), t->width, p->line_length);
  t->left = left.buffer;
  t->all_rows = p->line_length;
  t->sink = (Sink){put_sum, p, has_cheap_epilogue(p->stage)};
  p->panels = dim_ceildiv_int(p->columns, t->width);
  p->tiles =
      dim_mul(shape_product(b->ctx, p->lines.sizes), dim_ceildiv_int(p->line_length, t->height));
}

// --- Dividing the work

static int64_t typical_bytes(const Product *p, const Dim *elements) {
  return typical_size(p->l->module, elements) * element_bytes(element_of(p->tile.left));
}

/// The largest number of panels that divides them all and stays in the cache.
static int64_t choose_set_size(const Product *p) {
  if (!p->is_packed || !dim_is_constant(p->panels)) return 1;
  int64_t fit = p->l->target.l2_bytes / 8 / typical_bytes(p, dim_mul_int(p->depth, p->tile.width));
  int64_t size = max_int(min_int(fit, p->panels->constant), 1);
  while (p->panels->constant % size) size--;
  return size;
}

static const Dim *count_blocks(const Product *p, const Dim *sets, const Dim *workers) {
  enum { ROWS_TO_AMORTIZE_WEIGHTS = 256 };
  if (dim_is(sets, 1)) return sets;
  int64_t depth = typical_size(p->l->module, p->depth), l2 = p->l->target.l2_bytes;
  int64_t columns = typical_size(p->l->module, p->columns);
  int64_t rows = l2 / 4 / typical_bytes(p, p->depth);
  if (typical_bytes(p, p->depth) * columns > l2 / 2) rows = max_int(rows, ROWS_TO_AMORTIZE_WEIGHTS);
  const Dim *for_cache = dim_ceildiv_int(p->tiles, ceil_div(max_int(rows, 1), p->tile.height));
  // From this many rows on, a thread's own rows weigh more than all the weights.
  int64_t heavy = ceil_div(2 * depth * columns / (depth + columns), p->tile.height);
  const Dim *for_threads = dim_min(workers, dim_floordiv_int(p->tiles, max_int(heavy, 1)));
  return dim_max_int(dim_max(for_cache, for_threads), 1);
}

static const Dim *count_pieces(const Product *p, const Dim *blocks, const Dim *tasks,
                               const Dim *workers) {
  enum { TILES_TO_AMORTIZE_PACKING = 16 };
  int64_t tile_work =
      typical_size(p->l->module, p->depth) * p->tile.height * p->tile.width * p->set_size;
  int64_t least =
      max_int(ceil_div(SMALLEST_TASK, tile_work), p->is_packed ? 1 : TILES_TO_AMORTIZE_PACKING);
  const Dim *wanted = dim_ceildiv(dim_mul_int(workers, TASKS_PER_WORKER), dim_max_int(tasks, 1));
  return dim_max_int(dim_min(wanted, dim_floordiv(p->tiles, dim_mul_int(blocks, least))), 1);
}

// --- One task

typedef struct Task {
  const Dim *blocks, *pieces;
  const Dim *block, *group, *set, *piece;
} Task;

/// While a block's tiles go through one set of panels, they fetch the next between them.
static void plan_prefetch(Product *p, const Task *task, const Dim *set_offset) {
  Builder *b = &p->l->b;
  Tile *t = &p->tile;
  t->ahead_step = prefetch_step(b, t, dim_floordiv(p->tiles, task->blocks));
  const Dim *first =
      name_dim(b, "first", share_begin(p->tiles, task->blocks, task->block), NULL, NULL);
  const Dim *set_depth = dim_mul_int(p->depth, p->set_size);
  t->ahead = dim_sub(dim_add(set_offset, dim_mul_int(set_depth, t->width)),
                     dim_mul(first, dim_mul(set_depth, t->ahead_step)));
}

static void emit_task(Product *p, const Task *task, const Dim *left_offset, bool prefetches) {
  Builder *b = &p->l->b;
  Tile *t = &p->tile;
  const Dim *panel_size = dim_mul_int(p->depth, t->width), *set_offset = number(b, 0);
  const Dim *first_panel = dim_mul_int(task->set, p->set_size);
  p->group = unravel_offset(task->group, p->groups.sizes);
  left_offset = dim_add(left_offset, linear_offset(b->ctx, p->group, p->groups.strides));
  if (p->is_packed) {
    set_offset = dim_mul(dim_add(dim_mul(task->group, p->panels), first_panel), panel_size);
  } else {
    t->right = alloc_buffer(b, element_of(t->left), SHAPE(panel_size));
    emit_panel(p->l, operand(p->op, 1), p->group, first_panel, t->width, t->right, set_offset);
  }
  if (prefetches) plan_prefetch(p, task, set_offset);

  For tile = begin_share(b, p->tiles, dim_mul(task->blocks, task->pieces),
                         dim_add(dim_mul(task->block, task->pieces), task->piece));
  Index at = name_position(
      b, tile.i, shape_join(p->lines.sizes, SHAPE(dim_ceildiv_int(p->line_length, t->height))));
  p->line = shape_slice(at, 0, at.rank - 1);
  p->first_row = dim_mul_int(at.at[at.rank - 1], t->height);
  t->rows = piece_size(p->line_length, t->height, at.at[at.rank - 1]);
  t->left_offset = dim_add(dim_add(left_offset, linear_offset(b->ctx, p->line, p->lines.strides)),
                           dim_mul(p->first_row, t->row_stride));

  For panel = begin_count(b, LOOP_SERIAL, number(b, p->set_size));
  p->first_column = dim_mul_int(dim_add(first_panel, panel.i), t->width);
  t->columns = piece_size(p->columns, t->width, dim_add(first_panel, panel.i));
  t->right_offset = dim_add(set_offset, dim_mul(panel.i, panel_size));
  if (prefetches) {
    const Dim *turn = dim_add(dim_mul_int(tile.i, p->set_size), panel.i);
    t->ahead = name_dim(
        b, "ahead", dim_add(t->ahead, dim_mul(turn, dim_mul(p->depth, t->ahead_step))), NULL, NULL);
  }
  emit_tile(p->l, t);
  end_for(b, panel, NO_VALUES);
  end_for(b, tile, NO_VALUES);
}

bool emit_product(Lowering *l, const Stage *stage) {
  Builder *b = &l->b;
  Op *op = stage->domain.root;
  Product p = {.l = l, .stage = stage, .op = op, .is_packed = op->kind == OP_PRODUCT};
  if (!p.is_packed && is_thin_matmul(op)) return false;
  Strided left = strided_operand(b, operand(op, 0));
  if (p.is_packed && is_contiguous(operand(op, 1))) {
    Strided right = strided_operand(b, operand(op, 1));
    if (right.buffer) p.tile.right = subview(b, right.buffer, right.offset, right.buffer->type);
  }
  if (!left.buffer || (p.is_packed && !p.tile.right)) return false;
  describe_axes(&p, left);
  describe_tile(&p, left);
  p.set_size = choose_set_size(&p);

  const Dim *workers = worker_count(b), *one = number(b, 1);
  const Dim *sets = dim_floordiv_int(p.panels, p.set_size),
            *groups = shape_product(b->ctx, p.groups.sizes);
  Task task = {.blocks = name_dim(b, "blocks", count_blocks(&p, sets, workers), one, NULL)};
  const Dim *coarse = dim_mul(task.blocks, dim_mul(groups, sets));
  task.pieces = name_dim(b, "pieces", count_pieces(&p, task.blocks, coarse, workers), one, NULL);

  For loop = begin_count(b, LOOP_PARALLEL, dim_mul(coarse, task.pieces));
  Index at = name_position(b, loop.i, SHAPE(task.blocks, groups, sets, task.pieces));
  task = (Task){task.blocks, task.pieces, at.at[0], at.at[1], at.at[2], at.at[3]};
  emit_task(&p, &task, left.offset, p.is_packed && !dim_is(dim_mul(groups, sets), 1));
  end_for(b, loop, NO_VALUES);
  return true;
}
