// split-rows: takes an image a strip of rows at a time through a 1x1 convolution, the depthwise one
// that follows it, and the 1x1 convolution after that.
//
//   %a = graph.conv %x, %expand : [1, 56, 56, 144]      %c = loop [4] (%i) {
//   %b = graph.conv %a, %depthwise                =>      %a = ... : [1, 16, 56, 144]
//   %c = graph.conv %b, %project : [1, 56, 56, 24]        %b = ... : [1, 14, 56, 144]
//                                                         yield ... : [1, 14, 56, 24]
//
// The wide tensors in the middle then stay in the cache, and never exist whole. The rows that two
// strips share are computed twice.
#include "dialect/target.h"
#include "ir/clone.h"
#include "passes/analysis/domain.h"
#include "passes/passes.h"
#include "support/integer.h"

enum { OPTION_CACHES };

typedef struct Block {
  Ops ops;
  Map inside;
  Op *depthwise;
  int64_t rows, window; // of a strip's result, and of what its depthwise convolution reads
} Block;

static bool is_pointwise(const Op *op) {
  if (op->kind != OP_CONV || op->dims.count != 2 || is_depthwise(op)) return false;
  for (int k = 0; k < 2; k++)
    if (!dim_is(size_of(operand(op, 1), k), 1) || !dim_is(op->dims.items[k], 0) ||
        size_of(result(op, 0), k + 1) != size_of(operand(op, 0), k + 1) ||
        get_ints(op, "strides").items[k] != 1)
      return false;
  return true;
}

static bool is_member(const Block *block, const Op *op) {
  return op && map_get(&block->inside, op);
}

/// Whether only the last op's result is needed outside.
static bool is_closed(const Block *block) {
  for (int k = 0; k + 1 < block->ops.count; k++)
    FOR_EACH (user, result(block->ops.items[k], 0)->users)
      if (!is_member(block, user)) return false;
  return true;
}

static bool find_block(Block *block, Op *first) {
  enum { LONGEST = 64 };
  Map narrow = {0}; // the ops from the depthwise one on, which have the rows of the result
  int convs = 0, seen = 0;
  for (Op *op = first; op && seen++ < LONGEST; op = op->next) {
    bool follows = op == first, mixes = false;
    FOR_EACH (value, op->operands) {
      follows |= is_member(block, value->op);
      mixes |= block->depthwise && is_member(block, value->op) && !map_get(&narrow, value->op);
    }
    if (!follows) continue;
    bool is_next_conv = op->kind == OP_CONV && convs < 3 && !is_member(block, operand(op, 1)->op) &&
                        (convs == 1 ? is_depthwise(op) : is_pointwise(op));
    if (mixes || (!is_next_conv && !has_trait(op, ELEMENTWISE))) break;
    if (is_next_conv && ++convs == 2) block->depthwise = op;
    if (block->depthwise) map_put(op->ctx->arena, &narrow, op, op);
    map_put(op->ctx->arena, &block->inside, op, op);
    PUSH(op->ctx->arena, block->ops, op);
  }
  while (!is_closed(block))
    map_put(first->ctx->arena, &block->inside, block->ops.items[--block->ops.count], NULL);
  return is_member(block, block->depthwise);
}

/// The tallest strip that divides the rows and fits, unless it would repeat too much work.
static bool choose_rows(Block *block, int64_t room) {
  const Op *op = block->depthwise;
  const Value *x = operand(op, 0);
  int64_t bytes = shape_static_count(shape_of(x)) * element_bytes(element_of(x));
  if (bytes <= 2 * room || !dim_is(size_of(x, 0), 1) || !dim_is_constant(op->dims.items[0]) ||
      shape_static_count(shape_of(result(op, 0))) <= 0)
    return false;
  int64_t height = size_of(x, 1)->constant, total = size_of(result(op, 0), 1)->constant;
  int64_t stride = get_ints(op, "strides").items[0];
  int64_t reach = (size_of(operand(op, 1), 0)->constant - 1) * get_ints(op, "dilations").items[0];
  for (block->rows = total / 2; block->rows > 0; block->rows--) {
    block->window = (block->rows - 1) * stride + reach + 1;
    if (total % block->rows == 0 && block->window < height &&
        block->window * (bytes / height) <= room)
      return 7 * block->window <= 8 * block->rows * stride;
  }
  return false;
}

static void build_loop(const Block *block) {
  Op *last = block->ops.items[block->ops.count - 1], *middle = block->depthwise;
  Builder b = builder_after(last);
  Value *go = constant_bool(&b, true);
  While loop = begin_while(&b, dim_floordiv_int(size_of(result(last, 0), 1), block->rows), go,
                           NO_VALUES, (Ints){0});
  // At the edges the window slides inside the image, and the padding makes up for it.
  const Dim *first_row = dim_mul_int(loop.iteration, block->rows);
  const Dim *wanted = tap_position(middle, 0, first_row, number(&b, 0));
  const Dim *latest = dim_add_int(size_of(operand(middle, 0), 1), -block->window);
  const Dim *start =
      name_dim(&b, "top", dim_min(dim_max_int(wanted, 0), latest), number(&b, 0), latest);
  const Dim *rows = number(&b, block->window), *padding = dim_sub(start, wanted);

  Mapping mapping = {.ctx = b.ctx};
  FOR_EACH (op, block->ops) {
    b.location = op->location;
    Values operands = mapped_values(&mapping, op->operands);
    FOR_EACH (value, op->operands)
      if (!is_member(block, value->op) && (op->kind != OP_CONV || !value_at))
        operands.items[value_at] = slice(&b, value, 1, start, rows);
    Op *copy = clone_op(&b, op, &mapping);
    set_operands(copy, operands);
    if (op == middle) {
      copy->dims.items[0] = padding;
      start = first_row;
      rows = number(&b, block->rows);
    }
    Shape shape = shape_of(result(op, 0));
    shape.at[1] = rows;
    result(copy, 0)->type = tensor_type(b.ctx, element_of(result(op, 0)), shape);
  }
  Values strips =
      end_while(&b, &loop, go, NO_VALUES, VALUES(mapped_value(&mapping, result(last, 0))));
  replace_uses(result(last, 0), emit_value(&b, OP_RESHAPE, strips, NO_DIMS, result(last, 0)->type));
}

static void split_rows(PassRun *run) {
  int64_t room = target_of(run->module).l2_bytes * min_int(run->options[OPTION_CACHES], 1024);
  Ops ops = nested_ops(run->module);
  Map taken = {0};
  FOR_EACH (op, ops) {
    Block block = {0};
    if (map_get(&taken, op) || !is_pointwise(op) || !find_block(&block, op) ||
        !choose_rows(&block, room))
      continue;
    FOR_EACH (member, block.ops) map_put(run->ctx->arena, &taken, member, member);
    build_loop(&block);
  }
}

const Pass split_rows_pass = {
    .name = "split-rows",
    .summary = "Take an image a strip at a time through the layers around a depthwise convolution",
    .takes = AT(GRAPH),
    .options = {{"caches", 1, "how many second-level caches a strip may fill"}},
    .run = split_rows,
};
