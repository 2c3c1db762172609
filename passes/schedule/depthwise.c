// The schedule `depthwise`. There is no sum over channels to tile, so the channels become the
// lanes. A strip of neighbouring outputs shares its weights and most of its inputs. Groups of a
// few channels are taken so too, with a pass over the window for each channel of a group.
#include "passes/schedule/operands.h"
#include "passes/schedule/schedule.h"
#include "support/integer.h"

enum { WIDEST_WINDOW = 32, LONGEST_STRIP = 8 };

static int64_t count_taps(const Op *op) { return size_of(operand(op, 1), -3)->constant; }

/// Whether so many groups share a vector that a tile would leave most of its lanes empty. They must
/// fill it evenly, and a shuffle must bring each lane its channels.
static bool has_small_groups(const Site *site) {
  const Op *op = site->op;
  if (op->kind != OP_CONV || !op->dims.count || get_int(op, "groups") == 1 ||
      element_of(operand(op, 0)) != F32 || shape_static_count(shape_of(operand(op, 1))) <= 0 ||
      count_taps(op) > WIDEST_WINDOW)
    return false;
  int64_t lanes = target_lanes(site->target, F32), all = size_of(operand(op, 1), -1)->constant;
  int64_t channels = size_of(operand(op, 1), -2)->constant, filters = all / get_int(op, "groups");
  if (lanes % filters) return false;
  return channels == 1 ? 2 * filters <= lanes : channels == filters && 4 * filters <= lanes;
}

static const char *objection(const Site *site) {
  if (!is_depthwise(site->op) && !has_small_groups(site)) return NOT_ITS_WORK;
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
