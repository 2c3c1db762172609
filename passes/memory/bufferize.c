// bufferize: gives every tensor a buffer, and makes every kernel a function over buffers.
//
//   %y = graph.kernel {              %y = buffer.alloc : buffer<[n], f32>
//     %e = exp %x {root}       =>    call @exp %x, %y [n]
//     yield %e
//   }                                func @exp(%n: index, %x: buffer<[n], f32>, %y: ...) {
//                                      %t = buffer.read %x
//                                      %e = exp %t {root}
//                                      buffer.write %e, %y
//
// It works in place and in order: once a tensor has its buffer, its users refer to the buffer.
#include "ir/print.h"
#include "passes/memory/bufferize/bufferizer.h"
#include "passes/passes.h"

enum { OPTION_SHARE };

const Type *buffer_for(const Type *tensor) {
  return buffer_type(tensor->ctx, tensor->element, tensor->shape);
}

const Type *tensor_in(const Type *buffer) {
  return tensor_type(buffer->ctx, buffer->element, buffer->shape);
}

static void bufferize_return(Bufferizer *z, Op *exit) {
  Builder b = builder_before(exit);
  for (int k = 0; k < exit->operands.count && has_attr(z->function, "entry"); k++) {
    Value *value = operand(exit, k);
    if (!is_buffer(value->type)) {
      fail(z->ctx, exit->location, "a model returns tensors, not %s", type_text(value->type));
      return;
    }
    Value *output = root_buffer(value);
    if (!defined_by(output, OP_OUTPUT) || get_int(output->op, "position") != k) {
      output = output_buffer(&b, k, value->type, -1);
      emit_copy(z, &b, value, output);
    }
    set_operand(exit, k, output);
  }
}

static void bufferize_op(Bufferizer *z, Op *op) {
  Builder b = builder_before(op);
  switch (op->kind) {
  case OP_DATA: {
    Value *weight = emit_value(&b, OP_WEIGHT, NO_VALUES, NO_DIMS, buffer_for(result(op, 0)->type));
    set_blob(weight->op, "data", get_blob(op, "data"));
    replace_op(op, weight);
    break;
  }
  case OP_RESHAPE:
    replace_op(op, subview(&b, operand(op, 0), number(&b, 0), buffer_for(result(op, 0)->type)));
    break;
  case OP_EXTRACT: replace_op(op, load(&b, operand(op, 0), shape_of_dims(op->dims))); break;
  case OP_PROCEDURE: {
    Values places = place_results(z, op);
    answer_in_place(z, op, places);
    call_kernel(z, op, places);
    break;
  }
  case OP_KERNEL:
    if (plain_concat(op))
      copy_parts(z, op, place_results(z, op).items[0]);
    else
      call_kernel(z, op, place_results(z, op));
    break;
  case OP_GRAPH_CALL: fill_by_call(z, op, place_results(z, op)); break;
  case OP_IF: bufferize_if(z, op); break;
  case OP_LOOP: bufferize_loop(z, op); break;
  case OP_RETURN: bufferize_return(z, op); break;
  default:
    FOR_EACH (value, op->results)
      if (is_tensor(value->type))
        fail(z->ctx, op->location, "%s is in no kernel: run inline and fuse before bufferize",
             op->info->name);
  }
}

void bufferize_region(Bufferizer *z, Region *region, Destination *destinations) {
  uintptr_t order = 0;
  FOR_OPS (op, region) map_put(z->ctx->arena, &z->order, op, (const void *)++order);
  find_homes(z, region, destinations);
  FOR_OPS (op, region) {
    if (z->ctx->failed) return;
    map_put(z->ctx->arena, &z->order, op, NULL);
    bufferize_op(z, op);
  }
}

static bool is_on_tensors(const Op *function) {
  FOR_EACH (value, body_of(function)->args)
    if (is_tensor(value->type)) return true;
  bool found = false;
  FOR_OPS (op, body_of(function)) {
    if (op->kind == OP_READ || op->kind == OP_WRITE) return false; // it is a kernel already
    FOR_EACH (value, op->results) found = found || is_tensor(value->type);
  }
  return found;
}

static void bufferize(PassRun *run) {
  Bufferizer z = {.ctx = run->ctx, .module = run->module, .shares = run->options[OPTION_SHARE]};
  Ops functions = {0};
  FOR_OPS (function, body_of(run->module))
    if (is_on_tensors(function)) PUSH(z.ctx->arena, functions, function);
  FOR_EACH (function, functions) {
    if (!has_attr(function, "entry")) {
      fail(z.ctx, function->location,
           "@%s works on tensors, but is not the {entry}: run inline and dce before bufferize",
           function->symbol);
      return;
    }
    z.function = function;
    FOR_EACH (value, body_of(function)->args)
      if (is_tensor(value->type)) value->type = buffer_for(value->type);
    bufferize_region(&z, body_of(function), NULL);
  }
}

const Pass bufferize_pass = {
    .name = "bufferize",
    .summary = "Give tensors buffers, and make kernels functions",
    .takes = AT(GRAPH) | AT(KERNEL),
    .leaves = LEVEL_BUFFER,
    .options = {{"share", 1,
                 "let results overwrite operands, and parts go straight into a concat"}},
    .run = bufferize,
};
