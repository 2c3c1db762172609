// The schedule `loops`: a plain nest, which the loop passes then tile, divide and vectorize.
#include <math.h>

#include "passes/schedule/schedule.h"

static const char *objection(const Site *site) {
  if (site->op->kind == OP_FOREST || site->op->kind == OP_BLOCK_PRODUCT) return NOT_ITS_WORK;
  bool is_packed = site->op->kind == OP_PRODUCT || site->op->kind == OP_WINOGRAD;
  return is_packed || (!site->constants && later_anchor(site->op)) ? NOT_ITS_WORK : NULL;
}

static void propose(const Site *site, Candidates *candidates) {
  PUSH(site->op->ctx->arena, *candidates, (Schedule){.cost = INFINITY});
}

const ScheduleKind loops_schedule = {"loops", objection, propose, .pack = NULL};
