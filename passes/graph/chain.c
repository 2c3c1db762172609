// All pieces have one size, so that one copy of the layers serves them. Where that does not divide
// the axis, the last piece moves back over the one before it.
#include "passes/graph/chain.h"

#include "dialect/access.h"
#include "ir/clone.h"
#include "passes/analysis/window.h"

void add_to_chain(Chain *chain, Op *op) {
  PUSH(op->ctx->arena, chain->ops, op);
  map_put(op->ctx->arena, &chain->members, op, op);
}

void cut_chain(Chain *chain, int count) {
  while (chain->ops.count > count) {
    Op *op = chain->ops.items[--chain->ops.count];
    map_put(op->ctx->arena, &chain->members, op, NULL);
    if (op == chain->stencil) chain->stencil = NULL;
  }
}

bool is_in_chain(const Chain *chain, const Op *op) { return op && map_get(&chain->members, op); }

bool follows_chain(const Chain *chain, const Op *op) {
  Values inputs = inputs_of(op);
  FOR_EACH (value, inputs)
    if (is_in_chain(chain, value->op)) return true;
  return false;
}

// --- Which ops may join

/// Whether both have the axis, and the same sizes up to it.
static bool agree_up_to(const Value *x, const Value *y, int axis) {
  return is_tensor(x->type) && is_tensor(y->type) && rank_of(x) > axis && rank_of(y) > axis &&
         shapes_equal(shape_slice(shape_of(x), 0, axis + 1), shape_slice(shape_of(y), 0, axis + 1));
}

static bool reads_own_position(const Chain *chain, const Op *generate) {
  FOR_NESTED (op, generate)
    FOR_EACH (value, op->operands)
      if (is_in_chain(chain, value->op) &&
          (op->kind != OP_EXTRACT || !agree_up_to(value, result(generate, 0), chain->axis) ||
           dim_as_symbol(op->dims.items[chain->axis]) != arg(body_of(generate), chain->axis)))
        return false;
  return true;
}

static bool passes_axis_on(const Op *view_op, int axis) {
  const Dim *position = dim_axis(view_op->ctx, axis);
  FOR_EACH (source, view_op->dims)
    if (source_at == axis ? source != position : dim_uses(source, position)) return false;
  return true;
}

static bool has_single_tap(const Op *conv_op, int axis) {
  int space = axis - 1;
  return space < conv_op->dims.count && dim_is(size_of(operand(conv_op, 1), space), 1) &&
         dim_is(conv_op->dims.items[space], 0) && get_ints(conv_op, "strides").items[space] == 1;
}

bool keeps_pieces_apart(const Chain *chain, const Op *op) {
  int axis = chain->axis;
  if (op->results.count != 1) return false;
  if (op->kind == OP_GENERATE) return reads_own_position(chain, op);
  if (!op->operands.count || !agree_up_to(operand(op, 0), result(op, 0), axis)) return false;
  switch (op->kind) {
  case OP_CONV:
    return !is_in_chain(chain, operand(op, 1)->op) && (!axis || has_single_tap(op, axis));
  case OP_CONCAT: return get_int(op, "axis") > axis;
  case OP_REDUCE: return !get_ints(op, "axes").count || get_ints(op, "axes").items[0] > axis;
  case OP_VIEW: return passes_axis_on(op, axis);
  default: return op->kind == OP_RESHAPE || has_trait(op, ELEMENTWISE);
  }
}

// --- What leaves the loop

/// A view moves no element, so it is better taken of the loop's result than stored. But an output
/// must be stored, and the loop can then fill it directly.
static bool waits_for_loop(const Op *op) {
  if (op->kind != OP_VIEW && op->kind != OP_RESHAPE) return false;
  FOR_EACH (user, result(op, 0)->users)
    if (user->kind == OP_RETURN) return false;
  return true;
}

bool is_needed_whole(const Chain *chain, const Op *op) {
  FOR_EACH (user, result(op, 0)->users) {
    const Op *outer = user;
    while (outer && outer->parent != op->parent) outer = parent_op(outer);
    if (!is_in_chain(chain, outer) || (waits_for_loop(outer) && is_needed_whole(chain, outer)))
      return true;
  }
  return false;
}

// --- The loop

typedef struct Piece {
  const Dim *start, *size;
} Piece;

static Shape shape_of_piece(const Chain *chain, const Op *op, Piece piece) {
  Shape shape = shape_of(result(op, 0));
  shape.at[chain->axis] = piece.size;
  return shape;
}

static void generate_piece(const Chain *chain, Builder *b, const Op *op, Piece piece,
                           Mapping *mapping) {
  Generate g = begin_generate(b, element_of(result(op, 0)), shape_of_piece(chain, op, piece));
  const Dim *within = dim_is(piece.size, 1) ? number(b, 0) : g.index.at[chain->axis];
  g.index.at[chain->axis] = dim_add(piece.start, within);
  map_flow(mapping, body_of(op)->args, dims_of_shape(b->ctx, g.index), NO_VALUES);
  clone_body(b, body_of(op), mapping);
  Op *copy = next_nested(g.op, g.op);
  for (const Op *old = next_nested(op, op); copy;
       old = next_nested(old, op), copy = next_nested(copy, g.op))
    if (old->kind == OP_EXTRACT && is_in_chain(chain, operand(old, 0)->op))
      copy->dims.items[chain->axis] = within;
  map_value(mapping, result(op, 0),
            end_generate(b, g, mapped_value(mapping, operand(body_of(op)->last, 0))));
}

/// Computes the piece `to` of the op's result from the piece `from` of its operands.
static void clone_piece(const Chain *chain, Builder *b, const Op *op, Piece from, Piece to,
                        Mapping *mapping) {
  Values operands = mapped_values(mapping, op->operands);
  FOR_EACH (value, op->operands)
    if (!is_in_chain(chain, value->op) && (op->kind != OP_CONV || !value_at))
      operands.items[value_at] = slice(b, value, chain->axis, from.start, from.size);
  Op *copy = clone_op(b, op, mapping);
  set_operands(copy, operands);
  result(copy, 0)->type =
      tensor_type(b->ctx, element_of(result(op, 0)), shape_of_piece(chain, op, to));
  if (op == chain->stencil)
    copy->dims.items[chain->axis - 1] =
        dim_sub(from.start, tap_position(op, chain->axis - 1, to.start, number(b, 0)));
  Value *simpler = rebuild_movement(b, copy);
  if (simpler) map_value(mapping, result(op, 0), simpler);
}

/// What the stencil reads for this piece of its result. At the edges that slides inside its input,
/// and the padding makes up for it.
static Piece piece_under(const Chain *chain, Builder *outside, Builder *b, Piece piece) {
  const Op *op = chain->stencil;
  int space = chain->axis - 1;
  const Dim *zero = number(b, 0), *all = size_of(operand(op, 0), chain->axis);
  const Dim *last = tap_position(op, space, dim_add_int(piece.size, -1),
                                 dim_add_int(size_of(operand(op, 1), space), -1));
  const Dim *span = dim_add_int(dim_sub(last, tap_position(op, space, zero, zero)), 1);
  const Dim *size = name_dim(outside, "window", dim_min(dim_max(span, zero), all), zero, all);
  const Dim *wanted = tap_position(op, space, piece.start, zero), *latest = dim_sub(all, size);
  return (Piece){name_dim(b, "top", dim_min(dim_max(wanted, zero), latest), zero, latest), size};
}

void run_in_pieces(const Chain *chain, const Dim *size) {
  Op *last = chain->ops.items[chain->ops.count - 1];
  Builder b = builder_after(last);
  const Dim *all = size_of(result(last, 0), chain->axis), *latest = dim_sub(all, size);
  Value *go = constant_bool(&b, true);
  While loop = begin_while(&b, dim_ceildiv(all, dim_max_int(size, 1)), go, NO_VALUES, (Ints){0});
  Builder outside = builder_before(loop.op);
  Piece final = {dim_mul(loop.iteration, size), size};
  if (!dim_is_constant(size) || !dim_is(dim_mod(all, size), 0))
    final.start = name_dim(&b, "first", dim_min(final.start, latest), number(&b, 0), latest);
  Piece piece = chain->stencil ? piece_under(chain, &outside, &b, final) : final;

  Mapping mapping = {.ctx = b.ctx};
  Values wholes = {0};
  FOR_EACH (op, chain->ops)
    if (!waits_for_loop(op) && is_needed_whole(chain, op))
      PUSH(b.ctx->arena, wholes, result(op, 0));
  FOR_EACH (op, chain->ops) {
    Piece next = op == chain->stencil ? final : piece;
    b.location = op->location;
    if (op->kind == OP_GENERATE)
      generate_piece(chain, &b, op, piece, &mapping);
    else
      clone_piece(chain, &b, op, piece, next, &mapping);
    piece = next;
  }
  Values joined = end_while(&b, &loop, go, NO_VALUES, mapped_values(&mapping, wholes));
  set_flag(loop.op, "pieces");
  FOR_EACH (whole, wholes) {
    joined.items[whole_at]->type = whole->type;
    joined.items[whole_at]->name = whole->name;
    replace_uses(whole, joined.items[whole_at]);
  }
  // The views are still needed, now of the loop's results. The rest is dead.
  FOR_EACH (op, chain->ops) op_insert(op, b.region, b.before);
}
