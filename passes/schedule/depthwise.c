// The schedule `depthwise`. There is no sum over channels to tile, so the channels become the
// lanes. A strip of neighbouring outputs shares its weights and most of its inputs.
#include "passes/schedule/operands.h"
#include "passes/schedule/schedule.h"
#include "support/integer.h"

enum { WIDEST_WINDOW = 32, LONGEST_STRIP = 8 };

static int64_t count_taps(const Op *op) { return size_of(operand(op, 1), -3)->constant; }

static const char *objection(const Site *site) {
  if (!is_depthwise(site->op)) return NOT_ITS_WORK;
  return !site->constants && count_taps(site->op) > WIDEST_WINDOW ? "its window is too wide" : NULL;
}

/// The sums, one row of weights and a sample must fit in the registers.
static void propose(const Site *site, Candidates *candidates) {
  int64_t strip =
      max_int(min_int(site->target.registers - count_taps(site->op) - 2, LONGEST_STRIP), 1);
  const Dim *size = size_of(result(site->op, 0), -2);
  if (dim_is_constant(size) && size->constant)
    strip = ceil_div(size->constant, ceil_div(size->constant, strip));
  PUSH(site->op->ctx->arena, *candidates, (Schedule){.strip = given_or(site->given.strip, strip)});
}

static Value *pack(Builder *b, const Site *site, const Schedule *schedule) {
  (void)schedule;
  for (int k = 0; k < 2; k++)
    set_operand(site->op, k, with_dense_channels(b, operand(site->op, k)));
  return NULL;
}

const ScheduleKind depthwise_schedule = {"depthwise", objection, propose, .pack = pack};
