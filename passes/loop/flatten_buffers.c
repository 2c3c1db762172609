// flatten-buffers: makes every buffer one-dimensional, and every position an offset.
//
//   loop.load %x [i, j] : f32    =>    loop.load %x [8 * i + j] : f32
//
// It runs before the loop passes, which then see how accesses move through memory. The entry's
// arguments keep their shapes, which callers are checked against, and are used through a view.
#include "dialect/loop.h"
#include "passes/passes.h"

static void flatten_values(Values values) {
  FOR_EACH (value, values)
    if (is_buffer(value->type)) value->type = flat_type(value->type);
}

static void view_inputs(Op *entry) {
  Builder b = builder_at_start(body_of(entry));
  FOR_EACH (input, body_of(entry)->args) {
    if (!is_buffer(input->type) || input->type == flat_type(input->type) || !input->users.count)
      continue;
    Value *flat =
        emit_value(&b, OP_SUBVIEW, NO_VALUES, DIMS(number(&b, 0)), flat_type(input->type));
    flat->name = input->name;
    replace_uses(input, flat);
    add_operand(flat->op, input);
  }
}

static void flatten_buffers(PassRun *run) {
  FOR_NESTED (op, run->module) {
    const Value *buffer = accessed_buffer(op);
    if (!buffer || op->kind == OP_GATHER || op->kind == OP_SCATTER) continue;
    const Dim *offset = linear_offset(run->ctx, shape_of_dims(op->dims), buffer->type->strides);
    op->dims.count = 0;
    add_dim(op, dim_recombine(offset));
  }
  FOR_NESTED (op, run->module) {
    flatten_values(op->results);
    if (op->kind == OP_FUNC && has_attr(op, "entry"))
      view_inputs(op);
    else
      for (int k = 0; k < op->info->regions; k++) flatten_values(op->regions[k].args);
  }
}

const Pass flatten_buffers_pass = {
    .name = "flatten-buffers",
    .summary = "Make buffers one-dimensional and positions offsets",
    .takes = AT(LOOP),
    .run = flatten_buffers,
};
