// Where a kernel's results go: straight into an output, over an operand that dies, or else into a
// new buffer.
#include "dialect/access.h"
#include "ir/clone.h"
#include "passes/memory/bufferize/bufferizer.h"

typedef struct Home {
  int output;
  const Type *type; // of the whole output, which may be a reshape of the tensor
} Home;

// --- Outputs

Value *output_buffer(Bufferizer *z, Builder *b, int position, const Type *tensor) {
  if (z->outputs[position]) return z->outputs[position];
  Value *output =
      emit_value(b, OP_OUTPUT, NO_VALUES, dims_of_shape(b->ctx, tensor->shape), buffer_for(tensor));
  set_int(output->op, "position", position);
  return z->outputs[position] = output;
}

static bool is_known_before(const Bufferizer *z, const Value *value, const Op *op) {
  Values symbols = {0};
  collect_value_symbols(value, &symbols);
  FOR_EACH (symbol, symbols)
    if (symbol->op &&
        (uintptr_t)map_get(&z->order, symbol->op) >= (uintptr_t)map_get(&z->order, op))
      return false;
  return true;
}

void find_homes(Bufferizer *z, Region *region) {
  if (region != body_of(z->function)) return;
  for (int k = 0; k < region->last->operands.count; k++) {
    Value *output = operand(region->last, k), *source = source_tensor(output);
    bool is_computed = defined_by(source, OP_KERNEL) || defined_by(source, OP_PROCEDURE);
    if (!is_computed || map_get(&z->homes, source) || !is_known_before(z, output, source->op))
      continue;
    Home *home = NEW(z->ctx->arena, Home);
    *home = (Home){k, output->type};
    map_put(z->ctx->arena, &z->homes, source, home);
  }
}

// --- In place

static bool is_needed_after(const Bufferizer *z, const Value *buffer, const Op *kernel) {
  FOR_EACH (user, buffer->users) {
    if (user->kind == OP_SUBVIEW && is_needed_after(z, result(user, 0), kernel)) return true;
    while (user && user->parent != kernel->parent) user = parent_op(user);
    if (user && map_get(&z->order, user)) return true;
  }
  return false;
}

/// Whether, inside the kernel, each element of `value` only reaches the same element of what
/// follows from it, or the totals of its row. Sets `reaches` if `output` follows from it.
static bool stays_in_step(const Op *kernel, const Value *value, const Value *output, bool *reaches,
                          Map *visited) {
  *reaches = *reaches || value == output;
  FOR_EACH (user, value->users) {
    if (!is_inside(user, kernel) || map_get(visited, user)) continue;
    map_put(kernel->ctx->arena, visited, user, user);
    if (user == body_of(kernel)->last || user->kind == OP_REDUCE) continue;
    if (!has_trait(user, ELEMENTWISE) && user->kind != OP_RESHAPE) return false;
    if (!stays_in_step(kernel, result(user, 0), output, reaches, visited)) return false;
  }
  return true;
}

/// With several outputs, a transpose between them could write one before another has read.
static bool writes_in_step(const Op *kernel) {
  FOR_OPS (op, body_of(kernel))
    if (op->kind == OP_VIEW && kernel->results.count > 1 &&
        is_defined_inside(source_tensor(operand(op, 0)), kernel) &&
        shape_product(op->ctx, shape_of(operand(op, 0))) ==
            shape_product(op->ctx, shape_of(result(op, 0))))
      return false;
  return true;
}

static Value *find_dying_operand(const Bufferizer *z, Op *kernel, int position, Values taken) {
  if (!z->shares || kernel->kind != OP_KERNEL || !writes_in_step(kernel)) return NULL;
  Value *output = operand(body_of(kernel)->last, position);
  Values inputs = inputs_of(kernel);
  FOR_EACH (input, inputs) {
    Op *source = defined_by(input, OP_ALLOC);
    if (!source || source->parent != kernel->parent || input->type != buffer_for(output->type))
      continue;
    int aliases = find_value(taken, input) >= 0;
    FOR_EACH (other, inputs) aliases += other != input && root_buffer(other) == input;
    bool reaches = false;
    if (!aliases && !is_needed_after(z, input, kernel) &&
        stays_in_step(kernel, input, output, &reaches, &(Map){0}) && reaches)
      return input;
  }
  return NULL;
}

Values place_results(Bufferizer *z, Op *kernel) {
  Builder b = builder_before(kernel);
  Values places = {0}, tensors = values_from(kernel->results, count_symbols(kernel->results));
  FOR_EACH (tensor, tensors) {
    const Home *home = map_get(&z->homes, tensor);
    Value *place = home ? subview(&b, output_buffer(z, &b, home->output, home->type), number(&b, 0),
                                  buffer_for(tensor->type))
                        : find_dying_operand(z, kernel, places.count, places);
    if (!place) place = alloc_buffer(&b, element_of(tensor), shape_of(tensor));
    if (!place->name) place->name = tensor->name;
    PUSH(z->ctx->arena, places, place);
  }
  return places;
}
