// tile: blocks a nest whose innermost loop reads with a stride, as a transpose does, so that
// each cache line is used up before it is evicted. A block is first turned in registers.
//
//   for i < m, for j < n:          for a < m / 16, for b < n / 16:
//     y[i][j] = x[j][i]      =>      t = the transpose of block (b, a) of x
//                                    for i < 16, for j < 16:
//                                      y[16a + i][16b + j] = t[i][j]
#include "dialect/target.h"
#include "passes/loop/nest.h"
#include "passes/passes.h"
#include "support/integer.h"

enum { OPTION_SIZE, WIDE_STRIDE = 8, MOST_LANES = 16, LARGEST_TURNED = 32, GROUP_SIDE = 4 };

typedef struct Tiler {
  Target target;
  int size;
} Tiler;

/// The outer loop along which an access is dense that the innermost loop takes in strides, or -1.
static int find_dense_axis(const PerfectNest *nest) {
  const Op *innermost = nest->loops[nest->depth - 1];
  FOR_OPS (op, body_of(innermost)) {
    const Dim *stride = access_stride(op, innermost);
    if (!stride || stride->range.high < WIDE_STRIDE) continue;
    for (int k = nest->depth - 2; k >= 0; k--) {
      const Dim *along = access_stride(op, nest->loops[k]);
      if (along && dim_is(along, 1) && nest->sizes.at[k]->range.high >= WIDE_STRIDE) return k;
    }
  }
  return -1;
}

// --- Turning a block in registers

/// The first or the second halves of two vectors, lane by lane in turn.
static Value *interleave(Builder *b, Value *x, Value *y, int half) {
  int count = x->type->lanes;
  int64_t lanes[MOST_LANES];
  for (int k = 0; k < count; k++) lanes[k] = (half * count + k) / 2 + k % 2 * count;
  Value *mixed = emit_value(b, OP_SHUFFLE, VALUES(x, y), NO_DIMS, x->type);
  set_ints(mixed->op, "lanes", (Ints){lanes, count, 0});
  return mixed;
}

static void transpose_square(Builder *b, Value **rows, int count) {
  for (int done = 1; done < count; done *= 2) {
    Value *next[MOST_LANES];
    for (int k = 0; k < count; k++)
      next[k] = interleave(b, rows[k / 2], rows[(k + count) / 2], k % 2);
    for (int k = 0; k < count; k++) rows[k] = next[k];
  }
}

/// A group has more rows than a processor's own prefetcher follows.
static void prefetch_next_group(const Tiler *t, Builder *b, Value *buffer, const Dim *position) {
  if (!t->target.vector_bits) return;
  const Dim *ahead = dim_add_int(position, (int64_t)GROUP_SIDE * t->size);
  set_int(emit(b, OP_PREFETCH, VALUES(buffer), DIMS(ahead)), "level", 2);
}

static int square_side(const Tiler *t, Element element) {
  return (int)min_int(target_lanes(t->target, element), MOST_LANES);
}

/// A local copy, transposed, of the block whose rows lie `stride` apart from `corner` on. At an
/// edge it has only `extent`, columns by rows: the last row stands in for those that are missing.
static Value *turn_block(const Tiler *t, Builder *b, Value *source, const Dim *corner,
                         const Dim *stride, Shape extent) {
  int lanes = square_side(t, element_of(source));
  const Type *type = vector_type(b->ctx, element_of(source), lanes);
  Value *block = local_buffer(b, type->element, SHAPE(number(b, (int64_t)t->size * t->size)));
  Shape squares = SHAPE(dim_ceildiv_int(extent.at[1], lanes), dim_ceildiv_int(extent.at[0], lanes));
  Nest square = begin_nest(b, LOOP_SERIAL, squares, NO_VALUES);
  const Dim *j = dim_mul_int(square.index.at[0], lanes),
            *i = dim_mul_int(square.index.at[1], lanes);
  Value *rows[MOST_LANES];
  Values operands = {0};
  PUSH(b->ctx->arena, operands, source);
  if (!dim_is(dim_mod_int(extent.at[0], lanes), 0))
    PUSH(b->ctx->arena, operands,
         emit_value(b, OP_MASK, NO_VALUES, DIMS(dim_sub(extent.at[0], i)),
                    type_with_element(type, BOOL)));
  for (int k = 0; k < lanes; k++) {
    const Dim *row = dim_min(dim_add_int(j, k), dim_add_int(extent.at[1], -1));
    const Dim *position = dim_add(dim_add(corner, i), dim_mul(row, stride));
    rows[k] = emit_value(b, OP_LOAD, operands, DIMS(position), type);
    if (dim_is(extent.at[0], t->size) && lanes == t->size)
      prefetch_next_group(t, b, source, position);
  }
  transpose_square(b, rows, lanes);
  for (int k = 0; k < lanes; k++)
    store(b, rows[k], block, SHAPE(dim_add(dim_mul_int(dim_add_int(i, k), t->size), j)));
  end_nest(b, &square, NO_VALUES);
  return block;
}

/// Whether the access's buffer and position come from outside `loop`, but for loops' variables.
static bool is_known_before(const Op *access, const Op *loop) {
  Values inputs = {0};
  collect_op_symbols(access, &inputs);
  PUSH(access->ctx->arena, inputs, accessed_buffer(access));
  FOR_EACH (value, inputs)
    if (value->op && is_inside(value->op, loop)) return false;
  return true;
}

static bool can_turn(const Tiler *t, const Op *read, const Op *rows, const Op *columns) {
  if (read->kind != OP_LOAD || access_mask(read) || result(read, 0)->type->lanes > 1) return false;
  int lanes = square_side(t, element_of(result(read, 0)));
  const Dim *along = access_stride(read, rows), *across = access_stride(read, columns);
  if (lanes < 4 || t->size % lanes || t->size > LARGEST_TURNED) return false;
  if (!along || !dim_is(along, 1) || !across || across->range.high <= 1) return false;
  if (!is_known_before(read, rows)) return false;
  FOR_NESTED (op, columns)
    if (op->kind == OP_STORE && root_buffer(operand(op, 1)) == root_buffer(operand(read, 0)))
      return false;
  return true;
}

/// Makes the strided loads of a block read a transposed copy instead.
static void turn_loads(const Tiler *t, Op *rows, Op *columns) {
  const Dim *i = dim_symbol(loop_variable(rows)), *j = dim_symbol(loop_variable(columns));
  Builder b = builder_before(rows);
  FOR_OPS (read, body_of(columns)) {
    if (!can_turn(t, read, rows, columns)) continue;
    const Dim *stride = access_stride(read, columns);
    const Dim *corner = dim_sub(dim_sub(read->dims.items[0], i), dim_mul(j, stride));
    set_operand(read, 0,
                turn_block(t, &b, operand(read, 0), corner, stride,
                           SHAPE(loop_end(rows), loop_end(columns))));
    read->dims.items[0] = dim_add(dim_mul_int(i, t->size), j);
  }
}

// --- Blocks

static void emit_block(const Tiler *t, Builder *b, const PerfectNest *nest, Index index,
                       const int axes[2], Shape sizes) {
  For inner[2];
  for (int k = 0; k < 2; k++) {
    inner[k] = begin_count(b, LOOP_INDEPENDENT, sizes.at[k]);
    index.at[axes[k]] = dim_add(dim_mul_int(index.at[axes[k]], t->size), inner[k].i);
  }
  clone_nest_body(b, nest, index, NO_VALUES);
  end_for(b, inner[1], NO_VALUES);
  end_for(b, inner[0], NO_VALUES);
  turn_loads(t, inner[0].op, inner[1].op);
  Builder row = builder_before(inner[1].op);
  FOR_OPS (op, body_of(inner[1].op)) {
    const Dim *stride = op->kind == OP_STORE ? access_stride(op, inner[1].op) : NULL;
    if (stride && dim_is(stride, 1) && dim_is(sizes.at[1], t->size) &&
        is_known_before(op, inner[1].op))
      prefetch_next_group(t, &row, operand(op, 1), dim_sub(op->dims.items[0], inner[1].i));
  }
}

static void tile_nest(const Tiler *t, const PerfectNest *nest, int dense) {
  Builder b = builder_before(nest->loops[0]);
  int axes[] = {dense, nest->depth - 1};
  Shape blocks = nest->sizes, sizes = {.rank = 2};
  for (int k = 0; k < 2; k++) blocks.at[axes[k]] = dim_ceildiv_int(blocks.at[axes[k]], t->size);
  // Blocks go in squares of their own, so that each side reads or writes several lines in a row.
  Shape groups = blocks, members = {.rank = 2};
  for (int k = 0; k < 2; k++) groups.at[axes[k]] = dim_ceildiv_int(blocks.at[axes[k]], GROUP_SIDE);
  Nest outer = begin_nest(&b, LOOP_INDEPENDENT, groups, NO_VALUES);
  for (int k = 0; k < 2; k++)
    members.at[k] = piece_size(blocks.at[axes[k]], GROUP_SIDE, outer.index.at[axes[k]]);
  Nest group = begin_nest(&b, LOOP_INDEPENDENT, members, NO_VALUES);
  for (int k = 0; k < 2; k++) {
    const Dim *block = dim_add(dim_mul_int(outer.index.at[axes[k]], GROUP_SIDE), group.index.at[k]);
    outer.index.at[axes[k]] =
        name_dim(&b, NULL, block, number(&b, 0), dim_add_int(blocks.at[axes[k]], -1));
  }
  for (int k = 0; k < 2; k++)
    sizes.at[k] = piece_size(nest->sizes.at[axes[k]], t->size, outer.index.at[axes[k]]);

  const Dim *side = number(&b, t->size);
  Value *whole = holds(&b, DIMS(dim_sub(sizes.at[0], side), dim_sub(sizes.at[1], side)));
  Op *branch = defined_by(whole, OP_CONSTANT) ? NULL : begin_if(&b, whole);
  if (!is_uniformly(whole, 0)) emit_block(t, &b, nest, outer.index, axes, SHAPE(side, side));
  if (branch) begin_else(&b, branch, NO_VALUES);
  if (!is_uniformly(whole, 1)) emit_block(t, &b, nest, outer.index, axes, sizes);
  if (branch) end_if(&b, branch, NO_VALUES);
  end_nest(&b, &group, NO_VALUES);
  end_nest(&b, &outer, NO_VALUES);
  op_erase(nest->loops[0]);
}

static void tile_region(const Tiler *t, Region *region) {
  FOR_OPS (op, region) {
    PerfectNest nest = {0};
    if (op->kind == OP_FOR && loop_kind(op) == LOOP_INDEPENDENT) nest = perfect_nest(op);
    int last = nest.depth - 1, dense = last > 0 ? find_dense_axis(&nest) : -1;
    if (dense >= 0 && nest.sizes.at[last]->range.high >= WIDE_STRIDE)
      tile_nest(t, &nest, dense);
    else
      for (int k = 0; k < op->info->regions; k++) tile_region(t, &op->regions[k]);
  }
}

static void tile(PassRun *run) {
  int64_t size = run->options[OPTION_SIZE];
  if (size < 2 || size > 4096)
    fail_as(run->ctx, FAULT_USAGE, NULL, "the size of a tile must be from 2 to 4096");
  else
    tile_region(&(Tiler){target_of(run->module), (int)size}, body_of(run->module));
}

const Pass tile_pass = {
    .name = "tile",
    .summary = "Block the loops that read memory with a stride",
    .takes = AT(LOOP),
    .options = {{"size", 16, "iterations along each side of a block"}},
    .run = tile,
};
