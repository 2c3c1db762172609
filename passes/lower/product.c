// The schedule of graph.product, and of a matmul whose right side is packed as it is needed.
//
// The panels are taken in sets that fit in the cache, and the tiles of rows in blocks that do. A
// task is one piece of one block, times one set. Tasks are ordered block, set, piece, and each
// thread takes a run of them: with one block the threads divide the weights, and with several
// they divide the rows.
//
// A panel that is too deep for the cache is taken in slices, with the sums so far in scratch. One
// that must be computed, as narrow weights are widened, is computed into scratch slice by slice.
#include "passes/lower/schedule.h"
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

static void push_axis(Axes *axes, const Dim *size, const Dim *stride) {
  shape_push(&axes->sizes, size);
  shape_push(&axes->strides, stride);
}

static Axes merge_axes(Axes all, int begin, int end) {
  Axes axes = {0};
  for (int k = begin; k < end; k++) {
    int last = axes.sizes.rank - 1;
    if (dim_is(all.sizes.at[k], 1)) continue;
    if (last >= 0 && axes.strides.at[last] == dim_mul(all.sizes.at[k], all.strides.at[k])) {
      axes.sizes.at[last] = dim_mul(axes.sizes.at[last], all.sizes.at[k]);
      axes.strides.at[last] = all.strides.at[k];
    } else {
      push_axis(&axes, all.sizes.at[k], all.strides.at[k]);
    }
  }
  return axes;
}

typedef struct Product {
  Lowering *l;
  const Stage *stage;
  Op *op;
  bool is_packed; // the right side has the shape of panels
  bool is_stored; // and they are in memory
  int parts;      // elements in a word
  Axes groups;    // each has a right side of its own
  Axes lines;     // the rows are lines * line_length, and a tile stays within a line
  Axes slices;    // of the depth
  const Dim *left_offset, *line_length, *columns, *panels, *tiles;
  const Dim *depth, *slice_depth; // in steps
  RowSplit split;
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

/// The left side's axes, in words. False if its parts do not lie side by side.
static bool read_left(Product *p, Strided left, Axes *axes) {
  *axes = (Axes){shape_of(operand(p->op, 0)), left.strides};
  p->tile.left = as_words(&p->l->b, left.buffer, p->parts);
  if (p->parts == 1) return true;
  const Dim *parts = number(&p->l->b, p->parts);
  int last = axes->sizes.rank - 1;
  bool whole =
      dim_is(left.strides.at[last], 1) && (p->left_offset = dim_exact_div(left.offset, parts));
  for (int k = 0; k <= last && whole; k++) {
    const Dim **in_words = k == last ? &axes->sizes.at[k] : &axes->strides.at[k];
    whole = (*in_words = dim_exact_div(*in_words, parts));
  }
  return whole;
}

static Axes describe_axes(Product *p, Axes left) {
  Builder *b = &p->l->b;
  int rank = rank_of(result(p->op, 0));
  int first_group = p->is_packed ? rank - 1 : 0, end_group = p->is_packed ? rank : rank - 2;
  p->groups = (Axes){shape_slice(left.sizes, first_group, end_group),
                     shape_slice(left.strides, first_group, end_group)};
  p->lines = merge_axes(left, p->is_packed ? 0 : rank - 2, rank - 1);
  int last = p->lines.sizes.rank - 1;
  p->line_length = last < 0 ? number(b, 1) : p->lines.sizes.at[last];
  p->tile.row_stride = last < 0 ? number(b, 0) : p->lines.strides.at[last];
  if (last >= 0) p->lines.sizes.rank = p->lines.strides.rank = last;
  return merge_axes(left, p->is_packed ? rank : rank - 1, left.sizes.rank);
}

static void describe_tile(Product *p) {
  Builder *b = &p->l->b;
  Value *right = operand(p->op, 1), *y = result(p->op, 0);
  Tile *t = &p->tile;
  Target target = target_for_parts(p->l->target, t->part);
  p->columns = p->is_packed ? dim_floordiv(size_of(y, -1), size_of(right, 0)) : size_of(y, -1);
  t->width = p->is_packed ? (int)size_of(right, -1)->constant / p->parts
                          : hinted_tile_width(p->op, target, p->line_length, p->columns);
  t->height = hinted_tile_height(p->op, target, t->width, p->line_length);
  t->sink = (Sink){put_sum, p, has_cheap_epilogue(p->stage)};
  p->panels = dim_ceildiv_int(p->columns, t->width);
  p->split = split_rows(b, t, p->line_length);
  p->tiles = dim_mul(shape_product(b->ctx, p->lines.sizes), p->split.tiles);
}

// --- Dividing the work

static int64_t typical_bytes(const Product *p, const Dim *elements) {
  return typical_size(p->l->module, elements) * element_bytes(element_of(p->tile.left));
}

/// Gives the tile as many of the inner axes of the depth as fit, and makes slices of the others.
static void slice_depth(Product *p, Axes depth) {
  enum { SHALLOWEST = 16 };
  Builder *b = &p->l->b;
  Target target = p->l->target;
  int64_t room = p->is_packed && !p->is_stored ? target.l1_bytes / 2 : target.l2_bytes / 4;
  int64_t fit = max_int(room / typical_bytes(p, number(b, p->tile.width)), SHALLOWEST), steps = 1;
  int axis = depth.sizes.rank - 1;
  for (; axis >= 0 && dim_is_constant(depth.sizes.at[axis]); axis--) {
    int64_t size = depth.sizes.at[axis]->constant, taken = min_int(size, fit / steps);
    while (taken && size % taken) taken--;
    steps *= max_int(taken, 1);
    if (taken == size) continue;
    if (steps < SHALLOWEST) break;
    for (int k = 0; k < axis; k++) push_axis(&p->slices, depth.sizes.at[k], depth.strides.at[k]);
    push_axis(&p->slices, number(b, size / taken), dim_mul_int(depth.strides.at[axis], taken));
    depth.sizes.at[axis] = number(b, taken);
    depth = merge_axes(depth, axis, depth.sizes.rank);
    break;
  }
  p->tile.depth = depth.sizes;
  p->tile.depth_strides = depth.strides;
  p->slice_depth = shape_product(b->ctx, depth.sizes);
  p->depth = dim_mul(p->slice_depth, shape_product(b->ctx, p->slices.sizes));
}

/// Whether each task reads or computes its right side anew, rather than find it in the cache.
static bool works_alone(const Product *p) { return !p->is_stored || p->slices.sizes.rank; }

/// The largest number of panels that divides them all and stays in the cache.
static int64_t choose_set_size(const Product *p) {
  if (works_alone(p) || !dim_is_constant(p->panels)) return 1;
  int64_t fit = p->l->target.l2_bytes / 5 / typical_bytes(p, dim_mul_int(p->depth, p->tile.width));
  int64_t size = max_int(min_int(fit, p->panels->constant), 1);
  while (p->panels->constant % size) size--;
  return size;
}

static int64_t most_tiles_in_block(const Product *p) {
  enum { ROWS_TO_AMORTIZE_WEIGHTS = 256 };
  int64_t l2 = p->l->target.l2_bytes, rows = max_int(l2 / 4 / typical_bytes(p, p->depth), 1);
  if (works_alone(p) || typical_bytes(p, dim_mul(p->depth, p->columns)) > l2 / 2)
    rows = min_int(max_int(rows, ROWS_TO_AMORTIZE_WEIGHTS), 2 * (int64_t)ROWS_TO_AMORTIZE_WEIGHTS);
  return ceil_div(rows, p->tile.height);
}

static const Dim *count_blocks(const Product *p, const Dim *sets, const Dim *workers) {
  if (dim_is(sets, 1) && !works_alone(p)) return sets;
  int64_t depth = typical_size(p->l->module, p->depth);
  int64_t columns = typical_size(p->l->module, p->columns);
  const Dim *for_cache = dim_ceildiv_int(p->tiles, most_tiles_in_block(p));
  // From this many rows on, a thread's own rows weigh more than all the weights.
  int64_t heavy = ceil_div(2 * depth * columns / (depth + columns), p->tile.height);
  const Dim *for_threads = dim_min(workers, dim_floordiv_int(p->tiles, max_int(heavy, 1)));
  return dim_max_int(dim_max(for_cache, for_threads), 1);
}

static const Dim *count_pieces(const Product *p, const Dim *blocks, const Dim *tasks,
                               const Dim *workers) {
  enum { TILES_TO_AMORTIZE_RIGHT = 16 };
  int64_t tile_work =
      typical_size(p->l->module, p->depth) * p->tile.height * p->tile.width * p->set_size;
  int64_t least =
      max_int(ceil_div(SMALLEST_TASK, tile_work), works_alone(p) ? TILES_TO_AMORTIZE_RIGHT : 1);
  const Dim *wanted = dim_ceildiv(
      dim_mul_int(workers, hint_of(p->op, "tasks", TASKS_PER_WORKER, 1024)), dim_max_int(tasks, 1));
  return dim_max_int(dim_min(wanted, dim_floordiv(p->tiles, dim_mul_int(blocks, least))), 1);
}

// --- One task

typedef struct Task {
  const Dim *blocks, *pieces, *most_tiles;
  const Dim *block, *group, *set, *piece;
  Share tiles;
  Value *partial;           // the sums of all its tiles, if the depth has slices
  const Dim *first_fetcher; // the first of the tiles that prefetch together; NULL for none
  const Dim *right_offset;  // of the current slice of the set
  const Dim *left_offset;
} Task;

static Value *alloc_partial_sums(Product *p, const Task *task) {
  Builder *b = &p->l->b;
  int64_t per_tile = (int64_t)p->tile.height * p->tile.width;
  Element type = element_of(result(p->op, 0));
  Value *sums = alloc_buffer(b, type, SHAPE(dim_mul_int(task->most_tiles, per_tile)));
  const Dim *count = dim_mul_int(dim_sub(task->tiles.end, task->tiles.begin), per_tile);
  For k = begin_count(b, LOOP_INDEPENDENT, count);
  store(b, constant_int(b, scalar_type(b->ctx, type), 0), sums, SHAPE(k.i));
  end_for(b, k, NO_VALUES);
  return sums;
}

static void compute_right(Product *p, const Task *task, const Dim *first_step) {
  Builder *b = &p->l->b;
  int width = p->tile.width * p->parts;
  Panel panel = {operand(p->op, 1), p->group, first_step, p->slice_depth, .width = width};
  panel.first_column = p->is_packed ? number(b, 0) : dim_mul_int(task->set, width);
  panel.columns = p->is_packed ? number(b, width) : piece_size(p->columns, width, task->set);
  if (p->is_packed) shape_push(&panel.outer, task->set);
  Value *scratch =
      alloc_buffer(b, element_of(panel.tensor), SHAPE(dim_mul_int(panel.steps, width)));
  emit_panel(p->l, panel, scratch, number(b, 0));
  p->tile.right = as_words(b, scratch, p->parts);
}

static void emit_across_set(Product *p, const Task *task, const Dim *tile) {
  Builder *b = &p->l->b;
  Tile *t = &p->tile;
  For panel = begin_count(b, LOOP_SERIAL, number(b, p->set_size));
  const Dim *number_of_panel = dim_add(dim_mul_int(task->set, p->set_size), panel.i);
  p->first_column = dim_mul_int(number_of_panel, t->width);
  t->columns = piece_size(p->columns, t->width, number_of_panel);
  t->right_offset = dim_add(task->right_offset, dim_mul(panel.i, dim_mul_int(p->depth, t->width)));
  if (task->first_fetcher) {
    const Dim *turn =
        dim_add(dim_mul_int(dim_sub(tile, task->first_fetcher), p->set_size), panel.i);
    const Dim *next = dim_add(task->right_offset, t->prefetch.block);
    t->prefetch.position = name_dim(
        b, "ahead", dim_add(next, dim_mul(turn, dim_mul(p->slice_depth, t->prefetch.step))), NULL,
        NULL);
  }
  emit_tile(p->l, t);
  end_for(b, panel, NO_VALUES);
}

static void emit_tiles(Product *p, const Task *task) {
  Builder *b = &p->l->b;
  Tile *t = &p->tile;
  For tile = begin_for(b, LOOP_SERIAL, task->tiles.begin, task->tiles.end, NO_VALUES);
  Index at = name_position(b, tile.i, shape_join(p->lines.sizes, SHAPE(p->split.tiles)));
  p->line = shape_slice(at, 0, at.rank - 1);
  p->first_row = take_rows(b, t, p->split, at.at[at.rank - 1]);
  t->left_offset = dim_add(task->left_offset, linear_offset(b->ctx, p->line, p->lines.strides));
  t->left_offset = dim_add(t->left_offset, dim_mul(p->first_row, t->row_stride));
  if (task->partial) {
    Shape shape = shape_of_ints(b->ctx, INTS(t->height, t->width));
    const Dim *offset = dim_mul(dim_sub(tile.i, task->tiles.begin), shape_product(b->ctx, shape));
    t->partial =
        subview(b, task->partial, offset, buffer_type(b->ctx, element_of(task->partial), shape));
  }
  emit_across_set(p, task, tile.i);
  end_for(b, tile, NO_VALUES);
}

static void emit_task(Product *p, Task task) {
  Builder *b = &p->l->b;
  Tile *t = &p->tile;
  const Dim *slices = shape_product(b->ctx, p->slices.sizes);
  p->group = unravel_offset(task.group, p->groups.sizes);
  task.tiles = name_share(b, p->tiles, dim_mul(task.blocks, task.pieces),
                          dim_add(dim_mul(task.block, task.pieces), task.piece));
  if (t->prefetch.step)
    task.first_fetcher =
        works_alone(p) ? task.tiles.begin : name_share(b, p->tiles, task.blocks, task.block).begin;
  if (p->slices.sizes.rank) task.partial = alloc_partial_sums(p, &task);

  For slice = begin_count(b, LOOP_SERIAL, slices);
  const Dim *first_step = dim_mul(slice.i, p->slice_depth);
  const Dim *first_panel =
      dim_add(dim_mul(task.group, p->panels), dim_mul_int(task.set, p->set_size));
  t->is_last = holds_le(b, slices, dim_add_int(slice.i, 1));
  task.left_offset =
      dim_add(dim_add(p->left_offset, linear_offset(b->ctx, p->group, p->groups.strides)),
              linear_offset(b->ctx, unravel_offset(slice.i, p->slices.sizes), p->slices.strides));
  task.right_offset =
      p->is_stored ? dim_mul_int(dim_add(dim_mul(first_panel, p->depth), first_step), t->width)
                   : number(b, 0);
  if (!p->is_stored) compute_right(p, &task, first_step);
  emit_tiles(p, &task);
  end_for(b, slice, NO_VALUES);
}

static void emit_tasks(Product *p) {
  Builder *b = &p->l->b;
  const Dim *workers = worker_count(b), *one = number(b, 1);
  const Dim *sets = dim_floordiv_int(p->panels, p->set_size);
  const Dim *groups = shape_product(b->ctx, p->groups.sizes),
            *blocks = count_blocks(p, sets, workers);
  Task task = {.blocks = name_dim(b, "blocks", blocks, one, NULL)};
  const Dim *coarse = dim_mul(task.blocks, dim_mul(groups, sets));
  task.pieces = name_dim(b, "pieces", count_pieces(p, task.blocks, coarse, workers), one, NULL);
  task.most_tiles = dim_min_int(p->tiles, most_tiles_in_block(p));
  if (p->is_stored && (works_alone(p) || !dim_is(dim_mul(groups, sets), 1))) {
    const Dim *sharers =
        dim_floordiv(p->tiles, works_alone(p) ? dim_mul(task.blocks, task.pieces) : task.blocks);
    const Dim *block = dim_mul_int(p->slice_depth, p->set_size * p->tile.width);
    p->tile.prefetch = plan_prefetch(p->l, &p->tile, sharers, block);
  }

  For loop = begin_count(b, LOOP_PARALLEL, dim_mul(coarse, task.pieces));
  Index at = name_position(b, loop.i, SHAPE(task.blocks, groups, sets, task.pieces));
  task.block = at.at[0];
  task.group = at.at[1];
  task.set = at.at[2];
  task.piece = at.at[3];
  emit_task(p, task);
  end_for(b, loop, NO_VALUES);
}

bool emit_product(Lowering *l, const Stage *stage) {
  Builder *b = &l->b;
  Op *op = stage->domain.root;
  Product p = {.l = l, .stage = stage, .op = op, .is_packed = op->kind == OP_PRODUCT};
  Element part = element_of(operand(op, 0));
  if (!p.is_packed && (is_thin_matmul(op) || part != element_of(result(op, 0)))) return false;
  p.parts = element_bytes(element_of(result(op, 0))) / element_bytes(part);
  p.tile.part = p.parts > 1 ? part : NO_ELEMENT;
  p.tile.is_loose = has_attr(op, "loose");

  Strided left = strided_operand(b, operand(op, 0)), right = strided_operand(b, operand(op, 1));
  p.is_stored = p.is_packed && right.buffer && is_contiguous(operand(op, 1));
  if (p.is_stored)
    p.tile.right = as_words(b, subview(b, right.buffer, right.offset, right.buffer->type), p.parts);
  Axes axes;
  p.left_offset = left.offset;
  if (!left.buffer || !read_left(&p, left, &axes)) return false;
  Axes depth = describe_axes(&p, axes);
  describe_tile(&p);
  slice_depth(&p, depth);
  p.set_size = choose_set_size(&p);
  emit_tasks(&p);
  return true;
}
