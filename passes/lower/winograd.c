// The schedule of graph.winograd.
//
// The output is cut into patches of m x m pixels. A task takes a block of patches, transforms
// their inputs into (m + 2)² planes, and then for each panel of filters multiplies every plane by
// its weights and transforms the products back. All of that stays in the task's scratch.
#include "passes/lower/schedule.h"
#include "passes/lower/tile_shape.h"
#include "passes/lower/winograd_matrices.h"
#include "support/integer.h"

enum {
  PLANE_PADDING = 16, // so that the planes do not fall into the same cache sets
  LARGE_BLOCK_TILES = 4,
};

typedef struct Winograd {
  Lowering *l;
  const Stage *stage;
  Op *op;
  WinogradMatrices m;
  Shape patches; // images, rows and columns of them
  const Dim *channels, *filters;
  int64_t block_size;
  bool streams_weights;
  Tile tile;
  RowSplit split;

  const Dim *first_patch, *patch_count; // of the current task
  Value *inputs, *products;             // [plane, patch, channel or filter]
  const Dim *plane, *first_row;         // of the current tile
} Winograd;

// --- The transforms

typedef Value *Line[WINOGRAD_LARGEST];

static Value *add_multiple(Builder *b, Value *sum, double factor, Value *x) {
  if (!sum) return binary_real(b, OP_MUL, x, factor);
  if (factor == 1 || factor == -1) return binary(b, factor > 0 ? OP_ADD : OP_SUB, sum, x);
  return multiply_add(b, x, constant_real(b, x->type, factor), sum);
}

/// Σ factors[k] / unit * x[k] for k = last, last - step, ...
static Value *weighted_sum(Builder *b, const double *factors, double unit, const Line x, int last,
                           int step) {
  Value *sum = NULL;
  for (int pass = 0; pass < 2; pass++) // terms that need no multiply come first
    for (int k = last; k >= 0; k -= step)
      if (factors[k] != 0 && ((float)(factors[k] / unit) != 1) == pass)
        sum = add_multiple(b, sum, (float)(factors[k] / unit), x[k]);
  return sum;
}

static void transform_input_line(Builder *b, const WinogradMatrices *m, Line x) {
  int last = m->span - 1;
  Line y = {weighted_sum(b, m->input[0], 1, x, last, 1)};
  y[last] = weighted_sum(b, m->input[last], 1, x, last, 1);
  for (int k = 1; k < last; k += 2) {
    double unit = m->input[k][last - 2];
    Value *even = weighted_sum(b, m->input[k], 1, x, last - 1, 2);
    Value *odd = weighted_sum(b, m->input[k], unit, x, last, 2);
    y[k] = add_multiple(b, even, unit, odd);
    y[k + 1] = add_multiple(b, even, -unit, odd);
  }
  for (int k = 0; k <= last; k++) x[k] = y[k];
}

static void transform_output_line(Builder *b, const WinogradMatrices *m, Line x) {
  int last = m->span - 1;
  Line sums = {x[0]}, differences = {x[0]};
  sums[last] = differences[last] = x[last];
  for (int k = 1; k < last; k += 2) {
    sums[k] = binary(b, OP_ADD, x[k], x[k + 1]);
    differences[k] = binary(b, OP_SUB, x[k], x[k + 1]);
  }
  for (int row = 0; row < m->tile; row++) {
    double factors[WINOGRAD_LARGEST] = {0};
    for (int k = 0; k <= last; k++) factors[k] = k % 2 || !k ? m->output[row][k] : 0;
    x[row] = weighted_sum(b, factors, 1, row % 2 ? differences : sums, last, 1);
  }
}

static const Dim *scratch_offset(const Winograd *w, const Dim *plane, const Dim *patch,
                                 const Dim *depth, const Dim *k) {
  const Dim *plane_size = dim_add_int(dim_mul_int(depth, w->block_size), PLANE_PADDING);
  return dim_add(dim_add(dim_mul(plane, plane_size), dim_mul(patch, depth)), k);
}

/// The image, and the output pixel at which a patch of the current block starts.
static Index patch_corner(const Winograd *w, const Dim *patch) {
  Index corner = name_position(&w->l->b, dim_add(w->first_patch, patch), w->patches);
  for (int axis = 1; axis <= 2; axis++) corner.at[axis] = dim_mul_int(corner.at[axis], w->m.tile);
  return corner;
}

static void transform_patch(Winograd *w, const Dim *patch, Index corner, bool at_edge) {
  Builder *b = &w->l->b;
  Value *x = operand(w->op, 0);
  For channel = begin_count(b, LOOP_INDEPENDENT, w->channels);
  Line columns[WINOGRAD_LARGEST];
  for (int j = 0; j < w->m.span; j++) {
    for (int i = 0; i < w->m.span; i++) {
      Index at = SHAPE(corner.at[0], dim_add_int(corner.at[1], i), dim_add_int(corner.at[2], j),
                       channel.i);
      columns[j][i] = at_edge ? element_or(w->l, x, at, (Scalar){0}) : element(w->l, x, at);
    }
    transform_input_line(b, &w->m, columns[j]);
  }
  for (int i = 0; i < w->m.span; i++) {
    Line row;
    for (int j = 0; j < w->m.span; j++) row[j] = columns[j][i];
    transform_input_line(b, &w->m, row);
    for (int j = 0; j < w->m.span; j++)
      store(b, row[j], w->inputs,
            SHAPE(scratch_offset(w, number(b, i * w->m.span + j), patch, w->channels, channel.i)));
  }
  end_for(b, channel, NO_VALUES);
}

static void transform_inputs(Winograd *w) {
  Builder *b = &w->l->b;
  For patch = begin_count(b, LOOP_SERIAL, w->patch_count);
  Index corner = patch_corner(w, patch.i);
  Dims margins = {0};
  for (int axis = 1; axis <= 2; axis++) {
    corner.at[axis] = dim_sub(corner.at[axis], w->op->dims.items[axis - 1]);
    PUSH(b->ctx->arena, margins, corner.at[axis]);
    PUSH(b->ctx->arena, margins,
         dim_add_int(dim_sub(size_of(operand(w->op, 0), axis), corner.at[axis]), -w->m.span));
  }
  Op *branch = begin_if(b, holds(b, margins));
  transform_patch(w, patch.i, corner, false);
  begin_else(b, branch, NO_VALUES);
  transform_patch(w, patch.i, corner, true);
  end_if(b, branch, NO_VALUES);
  end_for(b, patch, NO_VALUES);
}

static void emit_pixel(Winograd *w, Index point, Value *sum) {
  Builder *b = &w->l->b;
  Value *y = result(w->op, 0);
  Op *inside = begin_if(b, holds(b, DIMS(dim_add_int(dim_sub(size_of(y, 1), point.at[1]), -1),
                                         dim_add_int(dim_sub(size_of(y, 2), point.at[2]), -1))));
  hold(w->l, y, sum);
  emit_point(w->l, w->stage, point);
  end_if(b, inside, NO_VALUES);
}

static void transform_outputs(Winograd *w, const Dim *panel) {
  Builder *b = &w->l->b;
  const Dim *width = number(b, w->tile.width);
  For patch = begin_count(b, LOOP_SERIAL, w->patch_count);
  Index corner = patch_corner(w, patch.i);
  For filter = begin_count(b, LOOP_INDEPENDENT, piece_size(w->filters, w->tile.width, panel));
  Line columns[WINOGRAD_LARGEST];
  for (int j = 0; j < w->m.span; j++) {
    for (int i = 0; i < w->m.span; i++)
      columns[j][i] =
          load(b, w->products,
               SHAPE(scratch_offset(w, number(b, i * w->m.span + j), patch.i, width, filter.i)));
    transform_output_line(b, &w->m, columns[j]);
  }
  for (int i = 0; i < w->m.tile; i++) {
    Line row;
    for (int j = 0; j < w->m.span; j++) row[j] = columns[j][i];
    transform_output_line(b, &w->m, row);
    for (int j = 0; j < w->m.tile; j++)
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
  store(b, sum, w->products,
        SHAPE(scratch_offset(w, w->plane, dim_add(w->first_row, row), number(b, w->tile.width),
                             column)));
}

static void multiply_planes(Winograd *w, const Dim *panel) {
  Builder *b = &w->l->b;
  Tile *t = &w->tile;
  int64_t planes = (int64_t)w->m.span * w->m.span;
  const Dim *weights = dim_mul_int(w->channels, t->width);
  For plane = begin_count(b, LOOP_SERIAL, number(b, planes));
  For tile = begin_count(b, LOOP_SERIAL, w->split.tiles);
  w->plane = plane.i;
  w->first_row = take_rows(b, t, w->split, tile.i);
  t->left_offset = scratch_offset(w, plane.i, w->first_row, w->channels, number(b, 0));
  t->right_offset = dim_mul(dim_add(dim_mul_int(panel, planes), plane.i), weights);
  if (w->streams_weights)
    t->prefetch.position = dim_add(dim_add(t->right_offset, weights),
                                   dim_mul(dim_mul(tile.i, w->channels), t->prefetch.step));
  emit_tile(w->l, t);
  end_for(b, tile, NO_VALUES);
  end_for(b, plane, NO_VALUES);
}

// --- Tasks

static Value *alloc_planes(const Winograd *w, const Dim *depth) {
  Builder *b = &w->l->b;
  const Dim *planes = number(b, (int64_t)w->m.span * w->m.span), *zero = number(b, 0);
  return alloc_buffer(b, F32, SHAPE(scratch_offset(w, planes, zero, depth, zero)));
}

static void describe(Winograd *w) {
  Builder *b = &w->l->b;
  Value *y = result(w->op, 0), *weights = operand(w->op, 1);
  w->m = winograd_matrices((int)get_int(w->op, "tile", 2));
  w->patches = SHAPE(size_of(y, 0), dim_ceildiv_int(size_of(y, 1), w->m.tile),
                     dim_ceildiv_int(size_of(y, 2), w->m.tile));
  w->channels = size_of(weights, 2);
  w->filters = size_of(y, 3);
  int width = (int)size_of(weights, 3)->constant;
  w->tile = (Tile){.height = hinted_tile_height(w->op, w->l->target, width, worker_count(b)),
                   .width = width,
                   .depth = SHAPE(w->channels),
                   .row_stride = w->channels,
                   .depth_strides = SHAPE(number(b, 1)),
                   .right = strided_operand(b, weights).buffer,
                   .columns = number(b, width),
                   .sink = {put_product, w, true}};
  // Weights that do not stay in the cache are worth reading less often, for larger blocks.
  int64_t bytes = 4 * typical_size(w->l->module, shape_product(b->ctx, shape_of(weights)));
  w->streams_weights = bytes > w->l->target.l2_bytes / 2;
  w->block_size = (int64_t)w->tile.height * (w->streams_weights ? LARGE_BLOCK_TILES : 1);
}

void emit_winograd(Lowering *l, const Stage *stage) {
  Builder *b = &l->b;
  Winograd w = {.l = l, .stage = stage, .op = stage->domain.root};
  describe(&w);
  if (!w.tile.right || !defined_by(operand(w.op, 1), OP_READ)) {
    refuse(b, "the weights of graph.winograd must be in memory");
    return;
  }
  const Dim *one = number(b, 1), *workers = worker_count(b), *panels = size_of(operand(w.op, 1), 0);
  const Dim *total = shape_product(b->ctx, w.patches);
  const Dim *blocks =
      name_dim(b, "blocks", dim_ceildiv_int(total, w.block_size), number(b, 0), NULL);
  // With fewer blocks than threads, the threads divide the filters, each with its own planes.
  const Dim *shares = dim_min(dim_ceildiv(workers, dim_max(blocks, one)), dim_max(panels, one));
  shares = name_dim(b, "shares", shares, one, NULL);

  For task = begin_count(b, LOOP_PARALLEL, dim_mul(blocks, shares));
  Index at = name_position(b, task.i, SHAPE(blocks, shares));
  w.first_patch = name_dim(b, "first", share_begin(total, blocks, at.at[0]), number(b, 0), NULL);
  w.patch_count = name_dim(
      b, "count", dim_sub(share_begin(total, blocks, dim_add(at.at[0], one)), w.first_patch), one,
      number(b, w.block_size));
  w.tile.left = w.inputs = alloc_planes(&w, w.channels);
  w.products = alloc_planes(&w, number(b, w.tile.width));
  w.split = split_rows(b, &w.tile, w.patch_count);
  if (w.streams_weights)
    w.tile.prefetch =
        plan_prefetch(l, &w.tile, w.split.tiles, dim_mul_int(w.channels, w.tile.width));
  transform_inputs(&w);
  For panel = begin_share(b, panels, shares, at.at[1]);
  multiply_planes(&w, panel.i);
  transform_outputs(&w, panel.i);
  end_for(b, panel, NO_VALUES);
  end_for(b, task, NO_VALUES);
}
