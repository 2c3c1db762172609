// The schedule `attention`: two matmuls with work on rows between them, (f(Q Kᵀ)) V.
#include "passes/schedule/tile_shape.h"
#include "support/integer.h"

enum { TILES_TO_AMORTIZE_PACKING = 8, TILES_IN_BLOCK = 4, TASKS_PER_WORKER = 2, MOST_VECTORS = 4 };

static const char *objection(const Site *site) {
  const Op *second = site->constants ? NULL : later_anchor(site->op);
  if (!second) return NOT_ITS_WORK;
  if (site->op->kind != OP_MATMUL || second->kind != OP_MATMUL)
    return "its two products are not both matmuls; run pack-weights before fuse";
  Domain scores = follow_root(site->op);
  if (scores.row_axis != scores.shape.rank - 1 || !position_in(&scores, operand(second, 0)))
    return "the second product does not take the rows of the first";
  return NULL;
}

static void propose(const Site *site, Candidates *candidates) {
  const Schedule *given = &site->given;
  const Value *scores = result(site->op, 0), *y = result(later_anchor(site->op), 0);
  const Dim *queries = size_of(scores, -2);
  Schedule s = {.multiply = &FMA, .cache = given->cache};
  s.vectors = given_or(min_int(given->vectors, MOST_VECTORS),
                       choose_tile_vectors(site, &s, queries, size_of(scores, -1)));
  s.value_vectors =
      given_or(given->value_vectors, choose_tile_vectors(site, &s, queries, size_of(y, -1)));
  s.height = choose_tile_height(site, &s, (int)max_int(s.vectors, s.value_vectors), queries);
  s.row_block = min_int(given_or(given->row_block, TILES_IN_BLOCK * s.height), 1 << 12);
  // While the packed sides fit in the cache, a single tile's scores stay closer still.
  s.cached = given_or(given->cached, site->target.l2_bytes / 2 / element_bytes(element_of(y)));
  s.task_rows = given_or(given->task_rows, TILES_TO_AMORTIZE_PACKING * s.height);
  s.tasks = given_or(given->tasks, TASKS_PER_WORKER);
  PUSH(site->op->ctx->arena, *candidates, s);
}

const ScheduleKind attention_schedule = {"attention", objection, propose, .pack = NULL};
