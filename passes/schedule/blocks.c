// The schedule `blocks`, for a graph.block_product. A few rows are bound by memory, and read the
// weights as they are packed. Many rows are bound by arithmetic, and unpack each panel once.
#include "passes/schedule/blocks.h"

#include "dialect/blocks.h"
#include "ir/remark.h"
#include "passes/schedule/tile_shape.h"
#include "support/integer.h"

enum {
  VECTORS = 2,
  TALLEST = 6,
  ROWS_TO_AMORTIZE_UNPACKING = 12,
  ROWS_TO_AMORTIZE_F32 = 8,
  MOST_ROWS_IN_BLOCK = 256,
  TASKS_PER_WORKER = 8,
};

int block_panel_width(Target target) { return VECTORS * target_lanes(target, F32); }

static const char *objection(const Site *site) {
  return site->op->kind == OP_BLOCK_PRODUCT ? NULL : NOT_ITS_WORK;
}

static const Multiply *multiply_for(const Site *site) {
  if (!has_attr(site->op, "rounds_left") || site->given.multiply == &FMA) return &FMA;
  const Multiply *given = site->given.multiply, *best = find_code_multiply(site->target);
  if (given && multiplies_codes(given)) return given;
  if (given) remark(site->op, "cannot multiply with %s", given->name);
  if (!best) remark(site->op, "multiplies in f32: the target has no instruction for bytes");
  return best ? best : &FMA;
}

static void propose(const Site *site, Candidates *candidates) {
  const Schedule *given = &site->given;
  Schedule s = {.multiply = multiply_for(site), .vectors = VECTORS, .cache = given->cache};
  // Only a block's integer sums need registers. The totals are touched once for each block.
  int64_t fit = (site->target.registers - s.multiply->spare_registers - 2 * VECTORS - 2) / VECTORS;
  s.height = s.multiply == &FMA ? choose_tile_height(site, &s, VECTORS, NULL)
                                : given_or(given->height, max_int(min_int(fit, TALLEST), 1));
  s.few_rows = given_or(given->few_rows,
                        s.multiply == &FMA ? ROWS_TO_AMORTIZE_F32 : ROWS_TO_AMORTIZE_UNPACKING);
  int64_t row_bytes =
      size_of(operand(site->op, BLOCK_LEFT), 1)->constant * (s.multiply == &FMA ? 4 : 1);
  s.row_block =
      given_or(given->row_block,
               min_int(max_int(site->target.l2_bytes / 2 / max_int(row_bytes, 1), 8 * s.height),
                       MOST_ROWS_IN_BLOCK));
  s.tasks = given_or(given->tasks, TASKS_PER_WORKER);
  PUSH(site->op->ctx->arena, *candidates, s);
}

const ScheduleKind blocks_schedule = {"blocks", objection, .propose = propose};
