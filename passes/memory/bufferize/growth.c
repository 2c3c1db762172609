// A tensor that a loop only appends to grows in its slot, so an iteration copies just what is new.
//
// From the loop's argument to what it yields runs a chain of tensors, each of which starts with the
// one before: concatenations, and the results of ifs and inner loops that hold such chains. All of
// them lie at the start of the one slot, and none overwrites another. But to grow may move the
// block, so the ops that are still to come are then pointed at the new one.
#include "dialect/access.h"
#include "passes/memory/bufferize/bufferizer.h"

static Value *prefix_of(const Value *tensor);

/// Follows the chain back until it leaves the region's ops. NULL if it breaks first.
static Value *origin_in(const Region *region, Value *tensor) {
  while (tensor && tensor->op && tensor->op->parent == region) tensor = prefix_of(tensor);
  return tensor;
}

static Value *carried_arg(const Op *loop, int k) {
  return arg(body_of(loop), count_symbols(body_of(loop)->args) + k);
}

bool only_appends(const Op *loop, int k) {
  const Region *body = body_of(loop);
  return origin_in(body, operand(body->last, k + 1)) == carried_arg(loop, k);
}

/// What a loop carries unchanged stays where it is, which might be in a block that moves.
static bool carries_any_unchanged(const Op *loop) {
  for (int k = 0; k + 1 < loop->operands.count; k++)
    if (operand(body_of(loop)->last, k + 1) == carried_arg(loop, k)) return true;
  return false;
}

/// The tensor whose elements this one starts with, or NULL.
static Value *prefix_of(const Value *tensor) {
  const Op *op = tensor->op, *concat_op = plain_concat(op);
  int k = tensor->position - count_symbols(op->results);
  if (concat_op) {
    Shape outer = shape_slice(shape_of(tensor), 0, (int)get_int(concat_op, "axis"));
    Value *first = operand(concat_op, 0);
    return shape_static_count(outer) == 1 && !is_defined_inside(first, op) ? first : NULL;
  }
  if (op->kind == OP_IF) {
    Value *origin = origin_in(&op->regions[0], operand(op->regions[0].last, k));
    return origin == origin_in(&op->regions[1], operand(op->regions[1].last, k)) ? origin : NULL;
  }
  bool is_carried = op->kind == OP_LOOP && k + 1 < op->operands.count;
  return is_carried && !carries_any_unchanged(op) && only_appends(op, k) ? operand(op, k + 1)
                                                                         : NULL;
}

void grow_in(Bufferizer *z, const Region *region, Value *tensor, Value *slot) {
  for (; tensor->op && tensor->op->parent == region; tensor = prefix_of(tensor)) {
    const Op *op = tensor->op;
    map_put(z->ctx->arena, &z->growing, tensor, slot);
    for (const Region *arm = op->regions; op->kind == OP_IF && arm < op->regions + 2; arm++)
      grow_in(z, arm, operand(arm->last, tensor->position - count_symbols(op->results)), slot);
  }
}

static Value *seen_in(Builder *b, const Value *buffer, Value *block) {
  const Op *view_op = defined_by(buffer, OP_SUBVIEW);
  if (!view_op) return subview(b, block, number(b, 0), buffer->type);
  return subview(b, seen_in(b, operand(view_op, 0), block), view_op->dims.items[0], buffer->type);
}

static void follow_block_in(Builder *b, Op *op, Value *block) {
  FOR_EACH (value, op->operands) {
    const Op *resize = is_buffer(value->type) ? defined_by(root_buffer(value), OP_RESIZE) : NULL;
    if (resize && resize != block->op && operand(resize, 0) == operand(block->op, 0))
      set_operand(op, value_at, seen_in(b, value, block));
  }
}

void follow_block(Builder *b, Value *block) {
  for (Op *op = b->before; op; op = op->next) {
    follow_block_in(b, op, block);
    FOR_NESTED (inner, op) follow_block_in(b, inner, block);
  }
}
