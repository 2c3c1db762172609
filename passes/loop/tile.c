// tile: blocks a nest whose innermost loop reads across the grain, as a transpose does, so that
// each cache line is used up before it is evicted.
//
//   for i < m, for j < n:          for a < m / 32, for b < n / 32:
//     y[i][j] = x[j][i]      =>      for i in block a, for j in block b:
//                                      y[i][j] = x[j][i]
#include "passes/loop/nest.h"
#include "passes/passes.h"

enum { OPTION_SIZE, WIDE_STRIDE = 16 };

/// The outer loop along which an access is dense that the innermost loop takes in strides, or -1.
static int find_grain(const PerfectNest *nest) {
  const Op *innermost = nest->loops[nest->depth - 1];
  FOR_OPS (op, body_of(innermost)) {
    const Dim *stride = access_stride(op, innermost);
    if (!stride || stride->range.high < WIDE_STRIDE) continue;
    for (int k = nest->depth - 2; k >= 0; k--) {
      const Dim *along = access_stride(op, nest->loops[k]);
      if (along && dim_is(along, 1)) return k;
    }
  }
  return -1;
}

static void tile_nest(const PerfectNest *nest, int grain, int64_t size) {
  Builder b = builder_before(nest->loops[0]);
  int tiled[] = {grain, nest->depth - 1};
  Shape blocks = nest->sizes;
  for (int k = 0; k < 2; k++) blocks.at[tiled[k]] = dim_ceildiv_int(blocks.at[tiled[k]], size);
  Nest outer = begin_nest(&b, LOOP_INDEPENDENT, blocks, NO_VALUES);
  Index index = outer.index;
  For inner[2];
  for (int k = 0; k < 2; k++) {
    const Dim *block = index.at[tiled[k]];
    inner[k] = begin_count(&b, LOOP_INDEPENDENT, piece_size(nest->sizes.at[tiled[k]], size, block));
    index.at[tiled[k]] = dim_add(dim_mul_int(block, size), inner[k].i);
  }
  clone_nest_body(&b, nest, index, NO_VALUES);
  end_for(&b, inner[1], NO_VALUES);
  end_for(&b, inner[0], NO_VALUES);
  end_nest(&b, &outer, NO_VALUES);
  op_erase(nest->loops[0]);
}

static void tile_region(Region *region, int64_t size) {
  FOR_OPS (op, region) {
    PerfectNest nest = {0};
    if (op->kind == OP_FOR && loop_kind(op) == LOOP_INDEPENDENT) nest = perfect_nest(op);
    int last = nest.depth - 1, grain = last > 0 ? find_grain(&nest) : -1;
    if (grain >= 0 && (grain < last - 1 || nest.sizes.at[last]->range.high > 2 * size))
      tile_nest(&nest, grain, size);
    else
      for (int k = 0; k < op->info->regions; k++) tile_region(&op->regions[k], size);
  }
}

static void tile(PassRun *run) {
  int64_t size = run->options[OPTION_SIZE];
  if (size < 1 || size > 4096)
    fail_as(run->ctx, FAULT_USAGE, NULL, "the size of a tile must be from 1 to 4096");
  else
    tile_region(body_of(run->module), size);
}

const Pass tile_pass = {
    .name = "tile",
    .summary = "Block the loops that read across the grain of memory",
    .refuses = DIALECT_GRAPH,
    .options = {{"size", 32, "iterations along each side of a block"}},
    .run = tile,
};
