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

/// Bytes are laid out before they are widened, which the kernel does as it reads them.
static Value *dense_samples(Builder *b, Value *x) {
  const Op *op = source_tensor(x)->op;
  if (!op || (op->kind != OP_CAST && op->kind != OP_SUB)) return with_dense_channels(b, x);
  Values operands = {0};
  FOR_EACH (value, op->operands) PUSH(b->ctx->arena, operands, moved_like(b, x, value));
  operands.items[0] =
      (op->kind == OP_SUB ? dense_samples : with_dense_channels)(b, operands.items[0]);
  return elementwise_like(b, op, operands);
}

static Value *pack(Builder *b, const Site *site, const Schedule *schedule) {
  (void)schedule;
  Op *op = site->op;
  bool is_narrow = has_attr(op, "centered_bytes");
  set_operand(op, 0, (is_narrow ? dense_samples : with_dense_channels)(b, operand(op, 0)));
  set_operand(op, 1, with_dense_channels(b, operand(op, 1)));
  return NULL;
}

const ScheduleKind depthwise_schedule = {"depthwise", objection, propose, .pack = pack};
