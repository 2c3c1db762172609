// split-batch: takes the images of a batch one at a time through the first layers of a network.
//
//   %a = graph.conv %x, %v : [n, ...]          %b = loop [n] (%i) {
//   %b = graph.conv %a, %w : [n, ...]    =>      %a = graph.conv (image i of %x), %v : [1, ...]
//                                                yield graph.conv %a, %w : [1, ...]
//                                              }
//
// Those layers have large activations and small weights. One image's activations stay in the cache,
// and the arena holds no more than them. Later layers keep the batch, to read their weights once.
#include "dialect/access.h"
#include "dialect/target.h"
#include "ir/clone.h"
#include "passes/passes.h"

typedef struct Splitter {
  Op *module;
  const Dim *batch;
  Ops ops;    // that go into the loop
  Map inside; // the same
} Splitter;

static bool is_split(const Splitter *s, const Value *value) {
  return value->op && map_get(&s->inside, value->op);
}

static bool has_batch(const Splitter *s, const Value *value) {
  return is_tensor(value->type) && rank_of(value) && size_of(value, 0) == s->batch;
}

static bool reads_own_image(const Splitter *s, const Op *generate) {
  FOR_NESTED (op, generate)
    FOR_EACH (value, op->operands)
      if (is_split(s, value) &&
          (op->kind != OP_EXTRACT || dim_as_symbol(op->dims.items[0]) != arg(body_of(generate), 0)))
        return false;
  return true;
}

static bool keeps_images_apart(const Splitter *s, const Op *op) {
  if (op->results.count != 1 || !has_batch(s, result(op, 0))) return false;
  if (op->kind == OP_GENERATE) return reads_own_image(s, op);
  if (!op->operands.count || !has_batch(s, operand(op, 0))) return false;
  const Dim *image = dim_axis(op->ctx, 0);
  switch (op->kind) {
  case OP_CONV: return !is_split(s, operand(op, 1));
  case OP_CONCAT: return get_int(op, "axis") != 0;
  case OP_REDUCE: return !get_ints(op, "axes").count || get_ints(op, "axes").items[0] != 0;
  case OP_VIEW:
    return op->dims.items[0] == image &&
           !shape_uses(shape_slice(shape_of_dims(op->dims), 1, op->dims.count), image);
  default: return op->kind == OP_RESHAPE || has_trait(op, ELEMENTWISE);
  }
}

static int64_t bytes_from(const Splitter *s, const Value *x, int axis) {
  const Dim *count = shape_product(s->module->ctx, shape_slice(shape_of(x), axis, rank_of(x)));
  return typical_size(s->module, dim_mul_int(count, element_bytes(element_of(x))));
}

static bool gains_from_splitting(const Splitter *s, const Op *conv_op) {
  enum { PIXELS_TO_HIDE_WEIGHTS = 128 };
  const Value *y = result(conv_op, 0);
  int64_t bytes = bytes_from(s, y, 1), least = target_of(s->module).l2_bytes / 2;
  return bytes / bytes_from(s, y, rank_of(y) - 1) >= PIXELS_TO_HIDE_WEIGHTS &&
         bytes >= least - bytes_from(s, operand(conv_op, 0), 1);
}

/// From the first convolution to the last that gains, with the other ops that follow it.
static bool find_layers(Splitter *s, Op *first) {
  int kept = 0, gaining = 0;
  bool last_gained = true;
  for (Op *op = first; op; op = op->next) {
    bool follows = op == first;
    Values inputs = inputs_of(op);
    FOR_EACH (value, inputs) follows = follows || is_split(s, value);
    if (!follows) continue;
    if (!keeps_images_apart(s, op)) break;
    if (op->kind == OP_CONV) gaining += last_gained = gains_from_splitting(s, op);
    PUSH(op->ctx->arena, s->ops, op);
    map_put(op->ctx->arena, &s->inside, op, op);
    if (last_gained) kept = s->ops.count;
  }
  while (s->ops.count > kept)
    map_put(first->ctx->arena, &s->inside, s->ops.items[--s->ops.count], NULL);
  return gaining > 1;
}

// --- The loop

static Shape of_one_image(const Value *x) {
  Shape shape = shape_of(x);
  shape.at[0] = dim_constant(x->type->ctx, 1);
  return shape;
}

static Value *generate_image(const Splitter *s, Builder *b, const Op *op, const Dim *image,
                             Mapping *mapping) {
  Generate g = begin_generate(b, element_of(result(op, 0)), of_one_image(result(op, 0)));
  g.index.at[0] = image;
  map_flow(mapping, body_of(op)->args, dims_of_shape(b->ctx, g.index), NO_VALUES);
  clone_body(b, body_of(op), mapping);
  Op *copy = next_nested(g.op, g.op);
  for (const Op *old = next_nested(op, op); copy;
       old = next_nested(old, op), copy = next_nested(copy, g.op))
    if (old->kind == OP_EXTRACT && is_split(s, operand(old, 0))) copy->dims.items[0] = number(b, 0);
  return end_generate(b, g, mapped_value(mapping, operand(body_of(op)->last, 0)));
}

static void clone_for_image(const Splitter *s, Builder *b, const Op *op, const Dim *image,
                            Mapping *mapping) {
  Value *old = result(op, 0);
  b->location = op->location;
  if (op->kind == OP_GENERATE) {
    map_value(mapping, old, generate_image(s, b, op, image, mapping));
    return;
  }
  Values operands = mapped_values(mapping, op->operands);
  FOR_EACH (value, op->operands)
    if (!is_split(s, value) && (op->kind != OP_CONV || !value_at))
      operands.items[value_at] = slice(b, value, 0, image, number(b, 1));
  Op *copy = clone_op(b, op, mapping);
  set_operands(copy, operands);
  result(copy, 0)->type = tensor_type(b->ctx, element_of(old), of_one_image(old));
  Value *simpler = rebuild_movement(b, copy);
  if (simpler) map_value(mapping, old, simpler);
}

static bool is_movement(const Op *op) { return op->kind == OP_VIEW || op->kind == OP_RESHAPE; }

static bool is_needed_later(const Splitter *s, const Value *value) {
  FOR_EACH (user, value->users) {
    const Op *outer = user;
    while (parent_op(outer)->kind != OP_FUNC) outer = parent_op(outer);
    if (!map_get(&s->inside, outer) || (is_movement(outer) && is_needed_later(s, result(outer, 0))))
      return true;
  }
  return false;
}

static void build_loop(const Splitter *s) {
  Values later = {0};
  FOR_EACH (op, s->ops)
    if (!is_movement(op) && is_needed_later(s, result(op, 0)))
      PUSH(op->ctx->arena, later, result(op, 0));
  Builder b = builder_after(s->ops.items[s->ops.count - 1]);
  Mapping mapping = {.ctx = b.ctx};
  Value *go = constant_bool(&b, true);
  While loop = begin_while(&b, s->batch, go, NO_VALUES, (Ints){0});
  FOR_EACH (op, s->ops) clone_for_image(s, &b, op, loop.iteration, &mapping);
  Values stacked = end_while(&b, &loop, go, NO_VALUES, mapped_values(&mapping, later));
  FOR_EACH (value, later)
    replace_uses(value,
                 emit_value(&b, OP_RESHAPE, VALUES(stacked.items[value_at]), NO_DIMS, value->type));
  // The views are still needed, now of the stacked results. The rest is dead.
  FOR_EACH (op, s->ops) op_insert(op, b.region, b.before);
}

static void split_batch(PassRun *run) {
  FOR_OPS (function, body_of(run->module)) {
    Op *first = body_of(function)->first;
    while (first && first->kind != OP_CONV) first = first->next;
    if (!first || size_of(result(first, 0), 0)->range.high <= 1) continue;
    Splitter s = {.module = run->module, .batch = size_of(result(first, 0), 0)};
    if (find_layers(&s, first)) build_loop(&s);
  }
}

const Pass split_batch_pass = {
    .name = "split-batch",
    .summary = "Take a batch one image at a time through the layers with large activations",
    .takes = AT(GRAPH),
    .run = split_batch,
};
