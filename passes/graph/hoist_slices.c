// hoist-slices: multiplies only the rows that are used, as for the logits of a last position.
//
//   %y = graph.matmul %x, %w : tensor<[n, 9], f32>        %r = graph.view %x [n - 1, $1]
//   %t = tanh %y                                    =>    %y = graph.matmul %r, %w
//   %l = graph.view %t [n - 1, $1]                        %l = tanh %y : tensor<[1, 9], f32>
//
// It goes back through the elementwise ops whose results nothing else needs.
#include "dialect/access.h"
#include "ir/clone.h"
#include "passes/passes.h"

enum { MOST_OPS = 8 };

/// The elements of a tensor that a slice takes, in terms of the slice's variables.
typedef struct Slice {
  Builder b;
  Shape shape;
  Index variables;
} Slice;

static bool has_one_use(const Value *tensor) {
  while (tensor->users.count == 1 && is_plain_movement(tensor->op)) tensor = operand(tensor->op, 0);
  return tensor->users.count == 1;
}

/// Whether the slice takes whole rows of a matmul, and so few that they are surely no more.
static bool takes_rows(const Slice *s, Access y) {
  if (!defined_by(y.tensor, OP_MATMUL) || rank_of(y.tensor) != 2) return false;
  const Dim *column = s->variables.at[s->shape.rank - 1], *all = size_of(y.tensor, 0);
  const Dim *rows = shape_product(s->b.ctx, shape_slice(s->shape, 0, s->shape.rank - 1));
  if (dim_is_constant(column) || y.position.at[1] != column || dim_uses(y.position.at[0], column) ||
      size_of(y.tensor, 1) != s->shape.at[s->shape.rank - 1])
    return false;
  return rows != all && (dim_proves_le(rows, all) || dim_exact_div(all, rows));
}

static bool reaches_rows(const Slice *s, Value *tensor, Index position, int ops) {
  if (!has_one_use(tensor)) return false;
  Access x = trace_access(tensor, position);
  if (!x.tensor->op || !has_trait(x.tensor->op, ELEMENTWISE) || !ops) return takes_rows(s, x);
  FOR_EACH (value, x.tensor->op->operands)
    if (reaches_rows(s, value, x.position, ops - 1)) return true;
  return false;
}

static Value *multiply_rows(Slice *s, Access y) {
  Builder *b = &s->b;
  const Op *op = y.tensor->op;
  int last = s->shape.rank - 1;
  Shape front = shape_slice(s->shape, 0, last);
  const Dim *depth = size_of(operand(op, 0), 1), *count = shape_product(b->ctx, front);
  Index source = SHAPE(index_of_axes(y.position, s->variables).at[0], dim_axis(b->ctx, last));
  Value *rows = view(b, operand(op, 0), shape_join(front, SHAPE(depth)), source);
  rows = reshape(b, rows, SHAPE(count, depth));
  Op *product = clone_op(b, op, &(Mapping){.ctx = b->ctx});
  set_operand(product, 0, rows);
  result(product, 0)->type =
      tensor_type(b->ctx, element_of(y.tensor), SHAPE(count, s->shape.at[last]));
  return reshape(b, result(product, 0), s->shape);
}

static Value *sliced(Slice *s, Value *tensor, Index position, int ops) {
  if (!reaches_rows(s, tensor, position, ops))
    return view(&s->b, tensor, s->shape, index_of_axes(position, s->variables));
  Access x = trace_access(tensor, position);
  if (defined_by(x.tensor, OP_MATMUL)) return multiply_rows(s, x);
  Values operands = {0};
  FOR_EACH (value, x.tensor->op->operands)
    PUSH(s->b.ctx->arena, operands, sliced(s, value, x.position, ops - 1));
  return elementwise_like(&s->b, x.tensor->op, operands);
}

static void hoist_slices(PassRun *run) {
  Ops ops = nested_ops(run->module);
  FOR_EACH (op, ops) {
    if (op->kind != OP_VIEW || !is_plain_movement(op) || !rank_of(result(op, 0))) continue;
    const Op *source = source_tensor(operand(op, 0))->op;
    if (!source || (source->kind != OP_MATMUL && !has_trait(source, ELEMENTWISE)) ||
        !has_one_use(operand(op, 0)))
      continue;
    Slice s = {builder_before(op), shape_of(result(op, 0)), {0}};
    s.variables = variable_index(run->ctx, s.shape);
    Index position = source_index(op, s.variables);
    if (reaches_rows(&s, operand(op, 0), position, MOST_OPS))
      replace_op(op, sliced(&s, operand(op, 0), position, MOST_OPS));
  }
}

const Pass hoist_slices_pass = {
    .name = "hoist-slices",
    .summary = "Multiply only the rows that a slice of the result takes",
    .takes = AT(GRAPH),
    .run = hoist_slices,
};
