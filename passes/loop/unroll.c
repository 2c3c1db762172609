// unroll: writes out the loops marked {kind = unrolled}, and those that run once or never.
//
//   for i < 2 {unrolled}: y[i] = x[i]    =>    y[0] = x[0], y[1] = x[1]
#include "passes/loop/nest.h"
#include "passes/passes.h"

enum { MOST_COPIES = 256 };

static void write_out(Op *loop, int64_t trips) {
  Builder b = builder_before(loop);
  PerfectNest nest = {.depth = 1, .loops = {loop}};
  Values carried = values_from(loop->operands, 0);
  for (int64_t k = 0; k < trips; k++)
    carried = clone_nest_body(&b, &nest, SHAPE(dim_add_int(loop_begin(loop), k)), carried);
  replace_loop(loop, carried);
}

static void unroll_region(Region *region) {
  FOR_OPS (op, region) {
    for (int k = 0; k < op->info->regions; k++) unroll_region(&op->regions[k]);
    if (op->kind != OP_FOR) continue;
    const Dim *trips = dim_sub(loop_end(op), loop_begin(op));
    if (dim_is_constant(trips) &&
        trips->constant <= (loop_kind(op) == LOOP_UNROLLED ? MOST_COPIES : 1))
      write_out(op, trips->constant);
  }
}

static void unroll(PassRun *run) { unroll_region(body_of(run->module)); }

const Pass unroll_pass = {
    .name = "unroll",
    .summary = "Write out the loops marked for it, and those that run once",
    .takes = AT(LOOP),
    .run = unroll,
};
