// hoist-products: takes all the steps of a sequence through a matmul at once, before the loop that
// would take them one by one, as an exported recurrent cell does with its input.
//
//   loop [n] (%i) {                          %all = graph.matmul %xs, %w : [n * batch, 1600]
//     %x = graph.view %xs [i, $0, $1]   =>   loop [n] (%i) {
//     %y = graph.matmul %x, %w                 %y = graph.view %all [i, $0, $1]
//
// The weights are then read once, and not in every step.
#include "dialect/access.h"
#include "dialect/target.h"
#include "ir/remark.h"
#include "passes/passes.h"

static bool is_outside(const Value *value, const Op *loop) {
  return home_of(value) != body_of(loop);
}

/// Whether the symbol is the loop's iteration, or a carried value that steps by one.
static bool is_counter(const Value *symbol, const Op *loop) {
  const Region *body = body_of(loop);
  if (symbol == arg(body, 0)) return true;
  const Op *binding = defined_by(symbol, OP_BIND);
  const Op *read = binding ? defined_by(operand(binding, 0), OP_EXTRACT) : NULL;
  if (!read) return false;
  Value *counter = source_tensor(operand(read, 0));
  int symbols = count_symbols(body->args);
  for (int k = symbols; k < body->args.count; k++) {
    const Op *next = source_tensor(operand(body->last, 1 + k - symbols))->op;
    if (arg(body, k) != counter || !next || (next->kind != OP_ADD && next->kind != OP_SUB))
      continue;
    return source_tensor(operand(next, 0)) == counter &&
           (is_uniformly(operand(next, 1), 1) || is_uniformly(operand(next, 1), -1));
  }
  return false;
}

typedef enum Course { INVARIANT, COUNTED, COMPUTED } Course;

static Course course_of(const Dim *d, const Op *loop) {
  Values symbols = {0};
  dim_collect_symbols(d, &symbols);
  Course course = INVARIANT;
  FOR_EACH (symbol, symbols) {
    if (!is_defined_inside(symbol, loop)) continue;
    if (!is_counter(symbol, loop)) return COMPUTED;
    course = COUNTED;
  }
  return course;
}

/// The axis of its source along which the left side steps through a sequence, or -1.
static int find_sequence_axis(Access left, Index variables, const Op *loop) {
  int found = -1;
  for (int axis = 0; axis < left.position.rank; axis++) {
    Course course = course_of(left.position.at[axis], loop);
    if (course == INVARIANT) continue;
    if (course == COMPUTED || found >= 0) return -1;
    for (int k = 0; k < variables.rank; k++)
      if (!dim_is_constant(variables.at[k]) && dim_uses(left.position.at[axis], variables.at[k]))
        return -1;
    found = axis;
  }
  return found;
}

/// The weights as they are seen before the loop, or NULL if they may change in it.
static Value *weights_before(Builder *b, Value *weights, const Op *loop) {
  if (is_outside(weights, loop)) return weights;
  Op *op = weights->op;
  if (op && op->kind == OP_DATA)
    return tensor_of_blob(b, element_of(weights), shape_of(weights), get_blob(op, "data"));
  if (!is_plain_movement(op) || shape_static_count(shape_of(weights)) < 0) return NULL;
  FOR_EACH (d, op->dims)
    if (course_of(d, loop) != INVARIANT) return NULL;
  Value *source = weights_before(b, operand(op, 0), loop);
  if (!source) return NULL;
  return op->kind == OP_VIEW ? view(b, source, shape_of(weights), shape_of_dims(op->dims))
                             : reshape(b, source, shape_of(weights));
}

static void hoist_product(const Op *module, Op *op, Op *loop) {
  Value *x = operand(op, 0);
  Shape shape = shape_of(x);
  if (shape.rank != 2 || course_of(shape_product(op->ctx, shape), loop) != INVARIANT) return;
  Index variables = variable_index(op->ctx, shape);
  Access left = trace_access(x, variables);
  int axis = is_outside(left.tensor, loop) ? find_sequence_axis(left, variables, loop) : -1;
  if (axis < 0) return;
  const Dim *steps = size_of(left.tensor, axis), *step = left.position.at[axis];
  if (2 * typical_size(module, dim_min(loop->dims.items[0], steps)) < typical_size(module, steps)) {
    remark(op, "stays in its loop, which takes only some of the steps of its sequence");
    return;
  }
  Builder b = builder_before(loop);
  b.location = op->location;
  Value *weights = weights_before(&b, operand(op, 1), loop);
  if (!weights) return;

  Index source = index_of_axes(left.position, shape_join(SHAPE(number(&b, 0)), variables));
  source.at[axis] = dim_axis(b.ctx, 0);
  Value *all = view(&b, left.tensor, shape_join(SHAPE(steps), shape), source);
  all = matmul(&b, reshape(&b, all, SHAPE(dim_mul(steps, shape.at[0]), shape.at[1])), weights);
  if (defined_by(all, OP_MATMUL))
    FOR_EACH (attr, op->attrs) set_attr(all->op, attr);
  shape = shape_of(result(op, 0));
  all = reshape(&b, all, shape_join(SHAPE(steps), shape));
  b = builder_before(op);
  replace_op(op, view(&b, all, shape, shape_join(SHAPE(step), identity_index(b.ctx, 2))));
}

static void hoist_products(PassRun *run) {
  Ops ops = nested_ops(run->module);
  FOR_EACH (op, ops)
    if (op->kind == OP_MATMUL && parent_op(op)->kind == OP_LOOP &&
        element_of(operand(op, 0)) == element_of(result(op, 0)))
      hoist_product(run->module, op, parent_op(op));
}

const Pass hoist_products_pass = {
    .name = "hoist-products",
    .summary = "Multiply all the steps of a sequence at once, before the loop over them",
    .takes = AT(GRAPH),
    .run = hoist_products,
};
