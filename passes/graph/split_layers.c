// split-batch and split-rows choose chains of layers that are to run piece by piece; see chain.h.
//
// split-batch takes a batch an image at a time through the first layers of a network, which have
// large activations and small weights. Later layers keep the batch, to read their weights once.
//
//   %a = graph.conv %x, %v : [n, ...]          %b = loop [n] {pieces} (%i) {
//   %b = graph.conv %a, %w : [n, ...]    =>      %a = graph.conv (image i of %x), %v : [1, ...]
//                                                yield graph.conv %a, %w : [1, ...]
//
// split-rows takes an image a strip at a time through a 1x1 convolution, the depthwise one that
// follows it, and the 1x1 convolution after that. The tensors in the middle are the wide ones.
//
//   %a = graph.conv %x, %expand : [1, 56, 56, 144]      %c = loop [4] {pieces} (%i) {
//   %b = graph.conv %a, %depthwise                =>      %a = ... : [1, 16, 56, 144]
//   %c = graph.conv %b, %project : [1, 56, 56, 24]        %b = ... : [1, 14, 56, 144]
//                                                         yield ... : [1, 14, 56, 24]
#include "dialect/target.h"
#include "ir/clone.h"
#include "ir/remark.h"
#include "passes/analysis/window.h"
#include "passes/graph/chain.h"
#include "passes/passes.h"
#include "support/integer.h"

enum { BATCH_AXIS, ROW_AXIS };
enum { OPTION_CACHES };

/// Of one position along each axis before `axis`.
static const Dim *bytes_from(const Value *x, int axis) {
  const Dim *count = shape_product(x->type->ctx, shape_slice(shape_of(x), axis, rank_of(x)));
  return dim_mul_int(count, element_bytes(element_of(x)));
}

// --- Along the batch

static bool gains_from_single_images(const Op *module, const Op *conv_op) {
  enum { PIXELS_TO_HIDE_WEIGHTS = 128 };
  const Value *y = result(conv_op, 0);
  int64_t bytes = typical_size(module, bytes_from(y, 1)), least = target_of(module).l2_bytes / 2;
  return bytes / typical_size(module, bytes_from(y, rank_of(y) - 1)) >= PIXELS_TO_HIDE_WEIGHTS &&
         bytes >= least - typical_size(module, bytes_from(operand(conv_op, 0), 1));
}

/// From the first convolution to the last that gains, with the other ops that follow it.
static bool find_early_layers(const Op *module, Chain *chain, Op *first) {
  int kept = 0, gaining = 0;
  bool last_gained = true;
  for (Op *op = first; op; op = op->next) {
    if (op != first && !follows_chain(chain, op)) continue;
    if (!keeps_pieces_apart(chain, op)) break;
    if (op->kind == OP_CONV) gaining += last_gained = gains_from_single_images(module, op);
    add_to_chain(chain, op);
    if (last_gained) kept = chain->ops.count;
  }
  cut_chain(chain, kept);
  return gaining > 1;
}

static void split_batch(PassRun *run) {
  FOR_OPS (function, body_of(run->module)) {
    Op *first = body_of(function)->first;
    while (first && first->kind != OP_CONV) first = first->next;
    Chain chain = {.axis = BATCH_AXIS};
    if (first && size_of(result(first, 0), BATCH_AXIS)->range.high > 1 &&
        find_early_layers(run->module, &chain, first))
      run_in_pieces(&chain, dim_constant(run->ctx, 1));
  }
}

// --- Along the rows

static bool is_pointwise(const Chain *chain, const Op *op) {
  return op->kind == OP_CONV && op->dims.count == 2 && !is_depthwise(op) &&
         keeps_pieces_apart(chain, op);
}

static bool reads_any_of(const Op *op, const Chain *chain, int count) {
  Values inputs = inputs_of(op);
  FOR_EACH (value, inputs)
    for (int k = 0; k < count; k++)
      if (value->op == chain->ops.items[k]) return true;
  return false;
}

/// Whether only the last op's result is needed whole.
static bool is_closed(const Chain *chain) {
  for (int k = 0; k + 1 < chain->ops.count; k++)
    if (is_needed_whole(chain, chain->ops.items[k])) return false;
  return true;
}

static bool find_block(Chain *chain, Op *first) {
  enum { LONGEST = 64 };
  int convs = 0, seen = 0, before_stencil = 0;
  for (Op *op = first; op && seen++ < LONGEST; op = op->next) {
    if (op != first && !follows_chain(chain, op)) continue;
    if (reads_any_of(op, chain, before_stencil)) break;
    convs += op->kind == OP_CONV;
    if (op->kind == OP_CONV && convs == 2) {
      if (!is_depthwise(op) || op->dims.count != 2 || is_in_chain(chain, operand(op, 1)->op)) break;
      chain->stencil = op;
      before_stencil = chain->ops.count;
    } else if (op->kind == OP_CONV ? convs > 3 || !is_pointwise(chain, op)
                                   : !keeps_pieces_apart(chain, op)) {
      break;
    }
    add_to_chain(chain, op);
  }
  while (!is_closed(chain)) cut_chain(chain, chain->ops.count - 1);
  return chain->stencil;
}

/// With fewer rows of its result than this, a strip would compute over an eighth of its input
/// twice.
static int64_t fewest_rows(const Op *module, const Op *stencil) {
  int64_t stride = get_ints(stencil, "strides").items[0];
  int64_t taps = typical_size(module, size_of(operand(stencil, 1), 0));
  int64_t shared = (taps - 1) * get_ints(stencil, "dilations").items[0] + 1 - stride;
  return max_int(ceil_div(7 * shared, stride), 1);
}

/// As many strips as make each fit the room, unless they would be too thin. An image that fills the
/// room at most twice is one strip.
static const Dim *count_strips(const Op *module, const Op *stencil, int64_t room) {
  const Dim *rows = size_of(result(stencil, 0), ROW_AXIS);
  const Dim *rooms = dim_ceildiv_int(bytes_from(operand(stencil, 0), ROW_AXIS), room);
  const Dim *most = dim_floordiv_int(rows, fewest_rows(module, stencil));
  const Dim *count =
      dim_max_int(dim_min(dim_min(rooms, dim_add_int(dim_mul_int(rooms, 2), -3)), most), 1);
  if (!dim_is_constant(count) || !dim_is_constant(rows)) return count;
  // A few more are better if they divide the rows.
  for (int64_t more = count->constant; more <= min_int(count->constant * 3 / 2, most->constant);
       more++)
    if (rows->constant % more == 0) return dim_constant(module->ctx, more);
  return count;
}

static bool split_block(const Op *module, const Chain *chain, int64_t room) {
  enum { DOUBT = 8 }; // how much larger than typical an image of unknown size is allowed for
  Op *stencil = chain->stencil;
  const Value *x = operand(stencil, 0);
  const Dim *bytes = bytes_from(x, ROW_AXIS), *rows = size_of(result(stencil, 0), ROW_AXIS);
  if (typical_size(module, bytes) * (dim_is_constant(bytes) ? 1 : DOUBT) <= 2 * room) return false;
  const Dim *count = count_strips(module, stencil, room);
  const char *objection = !dim_is(size_of(x, BATCH_AXIS), 1) ? "it takes a whole batch at once"
                          : count->range.high <= 1           ? "they would overlap too much"
                                                             : NULL;
  if (objection) {
    if (typical_size(module, bytes) > 2 * room)
      remark(stencil, "is not computed in strips: %s", objection);
    return false;
  }
  Builder b = builder_before(stencil);
  count = name_dim(&b, "strips", count, number(&b, 1), NULL);
  run_in_pieces(chain, name_dim(&b, "rows", dim_ceildiv(rows, count), number(&b, 0), rows));
  return true;
}

static void split_rows(PassRun *run) {
  int64_t room = target_of(run->module).l2_bytes * min_int(run->options[OPTION_CACHES], 1024);
  Ops ops = room > 0 ? nested_ops(run->module) : (Ops){0};
  Map taken = {0};
  FOR_EACH (op, ops) {
    Chain chain = {.axis = ROW_AXIS};
    if (!map_get(&taken, op) && is_pointwise(&chain, op) && find_block(&chain, op) &&
        split_block(run->module, &chain, room))
      FOR_EACH (member, chain.ops) map_put(run->ctx->arena, &taken, member, member);
  }
}

const Pass split_batch_pass = {
    .name = "split-batch",
    .summary = "Take a batch one image at a time through the layers with large activations",
    .takes = AT(GRAPH),
    .run = split_batch,
};

const Pass split_rows_pass = {
    .name = "split-rows",
    .summary = "Take an image a strip at a time through the layers around a depthwise convolution",
    .takes = AT(GRAPH),
    .options = {{"caches", 1, "how many second-level caches a strip may fill"}},
    .run = split_rows,
};
