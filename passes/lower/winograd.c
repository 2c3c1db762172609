// Emits the schedule `winograd`.
//
// The output is cut into patches of m x m pixels. A task takes a block of patches, transforms
// their inputs into (m + 2)² planes, and then for each panel of filters multiplies every plane by
// its weights and transforms the products back. All of that stays in the task's scratch.
// If the schedule is {staged}, the threads share one block's planes, and divide each of those
// steps.
//
// Integer weights are transformed there too, so that they stay narrow in memory. Doubling that
// transform clears its halves, and the sums come out as exactly four times the true ones.
//
// With rounded weights, each patch's row of each plane is rounded to i16 at a unit of its own.
#include "passes/analysis/rounding.h"
#include "passes/lower/microkernel.h"
#include "passes/lower/sides.h"
#include "passes/lower/tasks.h"
#include "passes/lower/winograd_lines.h"
#include "passes/schedule/tile_shape.h"
#include "support/integer.h"

enum { PLANE_PADDING = 16 }; // lanes, so that the planes do not fall into the same cache sets

typedef struct Winograd {
  Lowering *l;
  const LoopBody *body;
  Op *op;
  WinogradMatrices down, across;
  Shape patches; // images, rows and columns of them
  const Dim *channels, *filters;
  int packed; // elements in a lane: 2 for integers
  int64_t block_size;
  bool streams_weights;
  Tile tile;
  RowSplit split;

  const Dim *first_patch, *patch_count; // of the current task
  Value *inputs, *products;             // [plane, patch, channel or filter]
  Value *weights;                       // [plane, channel, filter], if the task transforms them
  Value *unrounded, *units; // [plane, channel] and [patch, plane], if the task rounds its inputs
  const Dim *panel, *plane, *first_row; // of the current tile
} Winograd;

// --- The transforms

static const Dim *count_planes(const Winograd *w) {
  return number(&w->l->b, (int64_t)w->down.span * w->across.span);
}

/// In lanes. A row of a plane is a patch, or for the weights a step along the channels.
static const Dim *row_offset(const Dim *plane, const Dim *rows, const Dim *row, const Dim *lanes) {
  return dim_add(dim_mul(plane, dim_add_int(dim_mul(rows, lanes), PLANE_PADDING)),
                 dim_mul(row, lanes));
}

static const Dim *input_offset(const Winograd *w, const Dim *plane, const Dim *patch) {
  return row_offset(plane, number(&w->l->b, w->block_size), patch, w->tile.depth.at[0]);
}

static const Dim *weight_offset(const Winograd *w, const Dim *plane, const Dim *step) {
  return row_offset(plane, w->tile.depth.at[0], step, w->tile.columns);
}

/// In stages, each panel has planes of its own.
static const Dim *product_offset(const Winograd *w, const Dim *panel, const Dim *plane,
                                 const Dim *patch) {
  if (w->l->schedule.staged) plane = dim_add(dim_mul(panel, count_planes(w)), plane);
  return row_offset(plane, number(&w->l->b, w->block_size), patch, w->tile.columns);
}

static void store_packed(const Winograd *w, Value *x, Value *planes, const Dim *lane,
                         const Dim *k) {
  store(&w->l->b, x, planes, SHAPE(dim_add(dim_mul_int(lane, w->packed), k)));
}

static void transform_weights(Winograd *w, const Dim *panel) {
  Builder *b = &w->l->b;
  Value *taps = operand(w->op, 1);
  For step = begin_count(b, LOOP_SERIAL, size_of(taps, -2));
  For k = begin_count(b, LOOP_INDEPENDENT, size_of(taps, -1));
  Line columns[WINOGRAD_LARGEST];
  for (int j = 0; j < 3; j++) {
    for (int i = 0; i < 3; i++)
      columns[j][i] = element(w->l, taps, SHAPE(panel, number(b, i), number(b, j), step.i, k.i));
    transform_weight_line(b, &w->down, columns[j]);
  }
  for (int i = 0; i < w->down.span; i++) {
    Line row = {columns[0][i], columns[1][i], columns[2][i]};
    transform_weight_line(b, &w->across, row);
    for (int j = 0; j < w->across.span; j++)
      store_packed(w, row[j], w->weights,
                   weight_offset(w, number(b, i * w->across.span + j), step.i), k.i);
  }
  end_for(b, k, NO_VALUES);
  end_for(b, step, NO_VALUES);
}

static const WinogradMatrices *along(const Winograd *w, int axis) {
  return axis == 1 ? &w->down : &w->across;
}

/// The image, and the output pixel at which a patch of the current block starts.
static Index patch_corner(const Winograd *w, const Dim *patch) {
  Index corner = name_position(&w->l->b, dim_add(w->first_patch, patch), w->patches);
  for (int axis = 1; axis <= 2; axis++)
    corner.at[axis] = dim_mul_int(corner.at[axis], along(w, axis)->tile);
  return corner;
}

static void transform_patch(Winograd *w, const Dim *patch, Index corner, bool at_edge) {
  Builder *b = &w->l->b;
  Value *x = operand(w->op, 0);
  For channel = begin_count(b, LOOP_INDEPENDENT, w->channels);
  Line columns[WINOGRAD_LARGEST];
  for (int j = 0; j < w->across.span; j++) {
    for (int i = 0; i < w->down.span; i++) {
      Index at = SHAPE(corner.at[0], dim_add_int(corner.at[1], i), dim_add_int(corner.at[2], j),
                       channel.i);
      columns[j][i] = at_edge ? element_or(w->l, x, at, (Scalar){0}) : element(w->l, x, at);
    }
    transform_input_line(b, &w->down, columns[j]);
  }
  for (int i = 0; i < w->down.span; i++) {
    Line row;
    for (int j = 0; j < w->across.span; j++) row[j] = columns[j][i];
    transform_input_line(b, &w->across, row);
    for (int j = 0; j < w->across.span; j++) {
      const Dim *plane = number(b, i * w->across.span + j);
      if (w->units)
        store(b, row[j], w->unrounded, SHAPE(plane, channel.i));
      else
        store_packed(w, row[j], w->inputs, input_offset(w, plane, patch), channel.i);
    }
  }
  end_for(b, channel, NO_VALUES);
}

/// In three sweeps over the planes, so that the roots and the divisions are on vectors too.
static void round_patch(Winograd *w, const Dim *patch) {
  Builder *b = &w->l->b;
  const Dim *planes = size_of(w->units, 1);
  Value *squares = local_buffer(b, F64, SHAPE(planes)),
        *scales = local_buffer(b, F32, SHAPE(planes));
  For plane = begin_count(b, LOOP_SERIAL, planes);
  For channel = begin_for(b, LOOP_REDUCTION, number(b, 0), w->channels,
                          VALUES(constant_real(b, scalar_type(b->ctx, F64), 0)));
  Value *square = square_of(b, load(b, w->unrounded, SHAPE(plane.i, channel.i)));
  Values sum = end_for(b, channel, VALUES(binary(b, OP_ADD, square, channel.carried.items[0])));
  store(b, sum.items[0], squares, SHAPE(plane.i));
  end_for(b, plane, NO_VALUES);

  plane = begin_count(b, LOOP_INDEPENDENT, planes);
  Value *unit = unit_of_row(b, load(b, squares, SHAPE(plane.i)), w->channels->constant);
  store(b, unit, w->units, SHAPE(patch, plane.i));
  store(b, scale_of_unit(b, unit), scales, SHAPE(plane.i));
  end_for(b, plane, NO_VALUES);

  plane = begin_count(b, LOOP_SERIAL, planes);
  Value *scale = load(b, scales, SHAPE(plane.i));
  channel = begin_count(b, LOOP_INDEPENDENT, w->channels);
  Value *x = load(b, w->unrounded, SHAPE(plane.i, channel.i));
  store_packed(w, round_to_codes(b, x, scale, NULL, I16, (Interval){0}), w->inputs,
               input_offset(w, plane.i, patch), channel.i);
  end_for(b, channel, NO_VALUES);
  end_for(b, plane, NO_VALUES);
}

static void transform_inputs(Winograd *w, Range patches) {
  Builder *b = &w->l->b;
  if (w->units)
    w->unrounded =
        alloc_buffer(b, F32, SHAPE(count_planes(w), dim_add_int(w->channels, PLANE_PADDING)));
  For patch = begin_for(b, LOOP_SERIAL, patches.begin, patches.end, NO_VALUES);
  Index corner = patch_corner(w, patch.i);
  Dims margins = {0};
  for (int axis = 1; axis <= 2; axis++) {
    corner.at[axis] = dim_sub(corner.at[axis], w->op->dims.items[axis - 1]);
    PUSH(b->ctx->arena, margins, corner.at[axis]);
    PUSH(b->ctx->arena, margins,
         dim_add_int(dim_sub(size_of(operand(w->op, 0), axis), corner.at[axis]),
                     -along(w, axis)->span));
  }
  Op *branch = begin_if(b, holds(b, margins));
  transform_patch(w, patch.i, corner, false);
  begin_else(b, branch, NO_VALUES);
  transform_patch(w, patch.i, corner, true);
  end_if(b, branch, NO_VALUES);
  if (w->units) round_patch(w, patch.i);
  end_for(b, patch, NO_VALUES);
}

static void emit_pixel(Winograd *w, Index point, Value *sum) {
  Builder *b = &w->l->b;
  Value *y = result(w->op, 0);
  Op *inside = begin_if(b, holds(b, DIMS(dim_add_int(dim_sub(size_of(y, 1), point.at[1]), -1),
                                         dim_add_int(dim_sub(size_of(y, 2), point.at[2]), -1))));
  hold(w->l, y, w->weights ? binary_int(b, OP_SHR, sum, 2) : sum);
  emit_point(w->l, w->body, point);
  end_if(b, inside, NO_VALUES);
}

static void transform_outputs(Winograd *w, const Dim *panel, Range patches) {
  Builder *b = &w->l->b;
  const Dim *width = number(b, w->tile.width);
  For patch = begin_for(b, LOOP_SERIAL, patches.begin, patches.end, NO_VALUES);
  Index corner = patch_corner(w, patch.i);
  For filter = begin_count(b, LOOP_INDEPENDENT, piece_size(w->filters, w->tile.width, panel));
  Line columns[WINOGRAD_LARGEST];
  for (int j = 0; j < w->across.span; j++) {
    for (int i = 0; i < w->down.span; i++)
      columns[j][i] =
          load(b, w->products,
               SHAPE(dim_add(product_offset(w, panel, number(b, i * w->across.span + j), patch.i),
                             filter.i)));
    transform_output_line(b, &w->down, columns[j]);
  }
  for (int i = 0; i < w->down.tile; i++) {
    Line row;
    for (int j = 0; j < w->across.span; j++) row[j] = columns[j][i];
    transform_output_line(b, &w->across, row);
    for (int j = 0; j < w->across.tile; j++)
      emit_pixel(w,
                 SHAPE(corner.at[0], dim_add_int(corner.at[1], i), dim_add_int(corner.at[2], j),
                       dim_add(dim_mul(panel, width), filter.i)),
                 row[j]);
  }
  end_for(b, filter, NO_VALUES);
  end_for(b, patch, NO_VALUES);
}

// --- The products

static void put_product(void *data, const Dim *row, const Dim *column, Value *sum) {
  Winograd *w = data;
  Builder *b = &w->l->b;
  const Dim *patch = dim_add(w->first_row, row);
  if (w->units) {
    Value *unit = element(w->l, operand(w->op, 2), SHAPE(w->panel, w->plane, number(b, 0), column));
    sum = binary(b, OP_MUL, binary(b, OP_MUL, cast(b, sum, F32), unit),
                 load(b, w->units, SHAPE(patch, w->plane)));
  }
  store(b, sum, w->products, SHAPE(dim_add(product_offset(w, w->panel, w->plane, patch), column)));
}

static void multiply_planes(Winograd *w, const Dim *panel, Range planes) {
  Builder *b = &w->l->b;
  Tile *t = &w->tile;
  const Dim *steps = t->depth.at[0], *weights = dim_mul_int(steps, t->width);
  For plane = begin_for(b, LOOP_SERIAL, planes.begin, planes.end, NO_VALUES);
  For tile = begin_count(b, LOOP_SERIAL, w->split.tiles);
  w->panel = panel;
  w->plane = plane.i;
  w->first_row = take_rows(b, t, w->split, tile.i);
  t->left_offset = input_offset(w, plane.i, w->first_row);
  t->right_offset = w->weights
                        ? weight_offset(w, plane.i, number(b, 0))
                        : dim_mul(dim_add(dim_mul(panel, count_planes(w)), plane.i), weights);
  if (w->streams_weights)
    t->prefetch.position = dim_add(dim_add(t->right_offset, weights),
                                   dim_mul(dim_mul(tile.i, steps), t->prefetch.step));
  emit_tile(w->l, t);
  end_for(b, tile, NO_VALUES);
  end_for(b, plane, NO_VALUES);
}

// --- Tasks

static void alloc_planes(Winograd *w) {
  Builder *b = &w->l->b;
  const Dim *planes = count_planes(w), *zero = number(b, 0);
  Element narrow = element_of(operand(w->op, 1));
  w->inputs = alloc_buffer(b, narrow, SHAPE(dim_mul_int(input_offset(w, planes, zero), w->packed)));
  w->tile.left = as_packed(b, w->inputs, w->packed);
  const Dim *last_panel = dim_add_int(size_of(operand(w->op, 1), 0), -1);
  w->products = alloc_buffer(b, element_of(result(w->op, 0)),
                             SHAPE(product_offset(w, last_panel, planes, zero)));
  if (w->op->operands.count > 2)
    w->units = alloc_buffer(b, F32, SHAPE(number(b, w->block_size), planes));
  if (element_of(operand(w->op, 0)) == F32) return;
  w->weights =
      alloc_buffer(b, narrow, SHAPE(dim_mul_int(weight_offset(w, planes, zero), w->packed)));
  w->tile.right = as_packed(b, w->weights, w->packed);
}

static void describe(Winograd *w) {
  Builder *b = &w->l->b;
  Value *y = result(w->op, 0), *weights = operand(w->op, 1);
  w->across = winograd_matrices((int)get_int(w->op, "tile"));
  w->down = has_attr(w->op, "one_row") ? winograd_matrices(1) : w->across;
  w->patches = SHAPE(size_of(y, 0), dim_ceildiv_int(size_of(y, 1), w->down.tile),
                     dim_ceildiv_int(size_of(y, 2), w->across.tile));
  const Schedule *s = &w->l->schedule;
  w->packed = multiply_depth(s->multiply);
  w->channels = dim_mul_int(size_of(weights, -2), w->packed);
  w->filters = size_of(y, 3);
  int width = packed_width(w->op, s->multiply);
  w->tile = (Tile){.multiply = s->multiply,
                   .height = (int)s->height,
                   .width = width,
                   .depth = SHAPE(size_of(weights, -2)),
                   .row_stride = size_of(weights, -2),
                   .depth_strides = SHAPE(number(b, 1)),
                   .right = strided_operand(b, weights).buffer,
                   .columns = number(b, width),
                   .epilogue = {put_product, w, .is_cheap = true}};
  w->block_size = s->row_block;
  if (w->op->operands.count > 2) w->tile.right = as_packed(b, w->tile.right, w->packed);
  w->streams_weights = element_of(y) == F32 && s->row_block > s->height;
}

static void begin_block(Winograd *w, const Dim *total, const Dim *blocks, const Dim *k) {
  Builder *b = &w->l->b;
  w->first_patch = name_dim(b, "first", piece_begin(total, blocks, k), number(b, 0), NULL);
  const Dim *count = dim_sub(piece_begin(total, blocks, dim_add_int(k, 1)), w->first_patch);
  w->patch_count = name_dim(b, "count", count, number(b, 1), number(b, w->block_size));
  alloc_planes(w);
  w->split = split_rows(b, &w->tile, w->patch_count);
  if (w->streams_weights)
    w->tile.prefetch = plan_prefetch(w->l, &w->tile, w->split.tiles,
                                     dim_mul_int(w->tile.depth.at[0], w->tile.width));
}

static void emit_blocks_as_tasks(Winograd *w, const Dim *total, const Dim *blocks) {
  enum { FEWEST_PATCHES = 3 }; // with fewer, a task only waits for its weights
  Builder *b = &w->l->b;
  const Dim *zero = number(b, 0), *panels = size_of(operand(w->op, 1), 0);
  // With fewer blocks than threads, the threads divide the filters, each with its own planes.
  Tasks tasks = divide_work(w->l, SHAPE(blocks), panels);
  blocks = fill_last_round(b, blocks, tasks.pieces, dim_floordiv_int(total, FEWEST_PATCHES));
  blocks = tasks.outer.at[0] = name_dim(b, "blocks", blocks, zero, NULL);
  begin_tasks(b, &tasks);
  begin_block(w, total, blocks, tasks.at.at[0]);
  Range patches = {zero, w->patch_count}, own = name_piece(b, panels, tasks.pieces, tasks.piece);
  transform_inputs(w, patches);
  For panel = begin_for(b, LOOP_SERIAL, own.begin, own.end, NO_VALUES);
  if (w->weights) transform_weights(w, panel.i);
  multiply_planes(w, panel.i, (Range){zero, count_planes(w)});
  transform_outputs(w, panel.i, patches);
  end_for(b, panel, NO_VALUES);
  end_tasks(b, &tasks);
}

/// Opens tasks that divide `count` at each position in `outer`, and gives the current one's part.
static Range begin_stage(Winograd *w, Tasks *tasks, Shape outer, const Dim *count) {
  *tasks = divide_work(w->l, outer, count);
  begin_tasks(&w->l->b, tasks);
  return name_piece(&w->l->b, count, tasks->pieces, tasks->piece);
}

static void emit_blocks_in_stages(Winograd *w, const Dim *total, const Dim *blocks) {
  Builder *b = &w->l->b;
  Shape panels = SHAPE(size_of(operand(w->op, 1), 0));
  For block = begin_count(b, LOOP_SERIAL, blocks);
  begin_block(w, total, blocks, block.i);
  Tasks tasks;
  transform_inputs(w, begin_stage(w, &tasks, (Shape){0}, w->patch_count));
  end_tasks(b, &tasks);
  Range planes = begin_stage(w, &tasks, panels, count_planes(w));
  multiply_planes(w, tasks.at.at[0], planes);
  end_tasks(b, &tasks);
  Range patches = begin_stage(w, &tasks, panels, w->patch_count);
  transform_outputs(w, tasks.at.at[0], patches);
  end_tasks(b, &tasks);
  end_for(b, block, NO_VALUES);
}

void emit_winograd(Lowering *l, const LoopBody *body) {
  Winograd w = {.l = l, .body = body, .op = body->domain.root};
  describe(&w);
  const Dim *total = shape_product(l->b.ctx, w.patches);
  const Dim *blocks =
      name_dim(&l->b, "blocks", dim_ceildiv_int(total, w.block_size), number(&l->b, 0), NULL);
  if (l->schedule.staged)
    emit_blocks_in_stages(&w, total, blocks);
  else
    emit_blocks_as_tasks(&w, total, blocks);
}
