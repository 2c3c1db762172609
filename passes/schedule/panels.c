#include "passes/schedule/panels.h"

#include "dialect/access.h"

enum { LARGEST_BLOCK = 1024 };

typedef struct Cutter {
  Builder *b;
  const Constants *constants;
  Shape shape; // of the panels
  Index variables;
} Cutter;

static Value *stored_at(const Cutter *c, Access access, Shape shape) {
  Index source = index_of_axes(access.position, c->variables);
  return copy_tensor(c->b, view_filled(c->b, access.tensor, shape, source, (Scalar){0}));
}

/// How many neighbours along an axis are at one position, as those in a block share its scale.
static int64_t run_along(const Cutter *c, Index position, int axis) {
  Value *variable = dim_as_symbol(c->variables.at[axis]);
  if (!variable || !shape_uses(position, c->variables.at[axis])) return c->shape.at[axis]->constant;
  for (int64_t run = LARGEST_BLOCK; run > 1; run /= 2) {
    Index split = variable_index(c->b->ctx,
                                 SHAPE(dim_ceildiv_int(c->shape.at[axis], run), number(c->b, run)));
    const Dim *at = dim_add(dim_mul_int(split.at[0], run), split.at[1]);
    bool moves = false;
    for (int k = 0; k < position.rank; k++)
      moves = moves || dim_uses(dim_substitute(position.at[k], variable, at), split.at[1]);
    if (!moves) return run;
  }
  return 1;
}

/// Stores each run once, but for those along a panel's width, which is read as vectors.
static Value *stored_once(const Cutter *c, Access access) {
  Shape shape = c->shape;
  Index spread = identity_index(c->b->ctx, shape.rank);
  for (int axis = 0; axis < shape.rank; axis++) {
    Value *variable = dim_as_symbol(c->variables.at[axis]);
    int64_t run = run_along(c, access.position, axis);
    if (!variable || (axis == shape.rank - 1 && run < shape.at[axis]->constant)) continue;
    shape.at[axis] = dim_ceildiv_int(shape.at[axis], run);
    spread.at[axis] = dim_floordiv_int(spread.at[axis], run);
    for (int k = 0; k < access.position.rank; k++)
      access.position.at[k] =
          dim_substitute(access.position.at[k], variable, dim_mul_int(c->variables.at[axis], run));
  }
  return view(c->b, stored_at(c, access, shape), c->shape, spread);
}

static bool is_widening(const Cutter *c, const Value *tensor) {
  return stays_narrow(c->constants, tensor) && has_trait(tensor->op, ELEMENTWISE);
}

static Value *computed_at(const Cutter *c, Value *tensor, Index position) {
  Access access = trace_access(tensor, position);
  Scalar uniform;
  if (known_uniform(access.tensor, &uniform))
    return constant(c->b, tensor_type(c->b->ctx, element_of(tensor), c->shape), uniform);
  if (!is_widening(c, access.tensor)) return stored_once(c, access);
  Values operands = {0};
  FOR_EACH (value, access.tensor->op->operands)
    PUSH(c->b->ctx->arena, operands, computed_at(c, value, access.position));
  return elementwise_like(c->b, access.tensor->op, operands);
}

Value *cut_into_panels(Builder *b, const Constants *constants, Value *weights, int front, int width,
                       int packed) {
  Shape from = shape_of(weights);
  int last = from.rank - 1;
  Cutter c = {b, constants, shape_slice(from, 0, front), {0}};
  shape_push(&c.shape, dim_ceildiv_int(from.at[last], width));
  c.shape = shape_join(c.shape, shape_slice(from, front, last));
  c.shape.at[last] = dim_floordiv_int(c.shape.at[last], packed);
  shape_push(&c.shape, number(b, (int64_t)width * packed));
  c.variables = variable_index(b->ctx, c.shape);

  Index at = shape_join(shape_slice(c.variables, 0, front),
                        shape_slice(c.variables, front + 1, c.shape.rank));
  at.at[last - 1] = dim_add(dim_mul_int(at.at[last - 1], packed), dim_mod_int(at.at[last], packed));
  at.at[last] =
      dim_add(dim_floordiv_int(at.at[last], packed), dim_mul_int(c.variables.at[front], width));
  if (is_widening(&c, source_tensor(weights))) return computed_at(&c, weights, at);
  return stored_at(&c, (Access){weights, at}, c.shape);
}
