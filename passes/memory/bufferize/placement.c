// Where a kernel's results go: straight into an output, a region's destination or part of a
// concatenation, over an operand that dies, or else into a new buffer.
#include "dialect/access.h"
#include "ir/clone.h"
#include "passes/memory/bufferize/bufferizer.h"

typedef struct Home {
  Op *concatenation;              // the kernel whose part this is, if it is one
  const Destination *destination; // or else its destination; with neither, it is an output
  int position;                   // among those parts, or among the outputs
  const Type *type; // of what is returned or yielded, which may be a reshape of the tensor
  int pitch_axis;
  Value *buffer; // once it exists
} Home;

Value *output_buffer(Builder *b, int position, const Type *tensor, int pitch_axis) {
  Op *op = emit(b, OP_OUTPUT, NO_VALUES, dims_of_shape(b->ctx, tensor->shape));
  set_int(op, "position", position);
  if (pitch_axis < 0) return add_result(op, buffer_for(tensor));
  set_int(op, "pitch_axis", pitch_axis);
  return add_result(op,
                    pitched_type(tensor, pitch_axis, add_symbol_result(op, number(b, 0), NULL)));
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

static void set_home(Bufferizer *z, const Value *tensor, Home home) {
  Home *stored = NEW(z->ctx->arena, Home);
  *stored = home;
  map_put(z->ctx->arena, &z->homes, tensor, stored);
}

/// Whether the op that gives the tensor can put it wherever it is told to.
static bool goes_anywhere(const Value *tensor) {
  const Op *op = tensor->op;
  if (defined_by(tensor, OP_LOOP)) // only a stack
    return tensor->position - count_symbols(op->results) >= op->operands.count - 1;
  return op && (op->kind == OP_KERNEL || op->kind == OP_PROCEDURE || op->kind == OP_IF ||
                op->kind == OP_GRAPH_CALL);
}

static void find_exit_homes(Bufferizer *z, const Op *exit, Destination *destinations) {
  for (int k = 0; k < exit->operands.count; k++) {
    Value *value = operand(exit, k), *source = source_tensor(value);
    bool is_free = is_tensor(source->type) && goes_anywhere(source) &&
                   source->op->parent == exit->parent && !map_get(&z->homes, source) &&
                   !map_get(&z->growing, source) && is_known_before(z, value, source->op) &&
                   is_known_before(z, source, source->op);
    Home home = {.position = k, .type = value->type};
    if (destinations) {
      is_free = destinations[k].is_written = is_free && z->shares && destinations[k].place;
      home.destination = &destinations[k];
    } else if (is_free) {
      home.pitch_axis = make_cache(z, source->op, k);
    }
    if (is_free) set_home(z, source, home);
  }
}

void find_homes(Bufferizer *z, Region *region, Destination *destinations) {
  find_exit_homes(z, region->last, destinations);
  FOR_OPS (kernel, region) {
    const Op *op = plain_concat(kernel);
    if (op && map_get(&z->growing, result(kernel, 0))) continue;
    for (int k = 0; op && k < op->operands.count; k++) {
      Value *part = operand(op, k);
      const Home *home = map_get(&z->homes, result(kernel, 0));
      if (can_write_part(z, kernel, part) && !plain_concat(part->op) &&
          is_known_before(z, result(kernel, 0), part->op) &&
          (!home || home->type == result(kernel, 0)->type))
        set_home(z, part, (Home){.concatenation = kernel, .position = k});
    }
  }
}

Value *home_buffer(Bufferizer *z, Builder *b, Value *tensor) {
  Value *slot = map_get(&z->growing, tensor);
  if (slot) return open_destination(b, &(Destination){.place = slot, .grows = true}, tensor->type);
  if (!map_get(&z->homes, tensor))
    set_home(z, tensor, (Home){.buffer = alloc_buffer(b, element_of(tensor), shape_of(tensor))});
  Home *home = map_get(&z->homes, tensor);
  if (home->buffer) return home->buffer;
  if (home->concatenation) {
    Value *whole = home_buffer(z, b, result(home->concatenation, 0));
    home->buffer = part_of(b, whole, plain_concat(home->concatenation), home->position);
    map_put(z->ctx->arena, &z->written_parts, home->buffer, home->concatenation);
  } else if (home->destination) {
    home->buffer = open_destination(b, home->destination, tensor->type);
  } else {
    home->buffer = output_buffer(b, home->position, home->type, home->pitch_axis);
    if (home->pitch_axis < 0)
      home->buffer = subview(b, home->buffer, number(b, 0), buffer_for(tensor->type));
  }
  return home->buffer;
}

// --- In place

bool is_needed_after(const Bufferizer *z, const Value *buffer, const Op *kernel) {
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

/// After a transpose, an element could be written before another output or a sum has read it.
static bool writes_in_step(const Op *kernel) {
  bool reads_elsewhere = kernel->results.count > 1;
  FOR_OPS (op, body_of(kernel)) reads_elsewhere = reads_elsewhere || op->kind == OP_REDUCE;
  FOR_OPS (op, body_of(kernel))
    if (op->kind == OP_VIEW && reads_elsewhere &&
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
    bool is_placed = map_get(&z->homes, tensor) || map_get(&z->growing, tensor);
    Value *place = is_placed ? NULL : find_dying_operand(z, kernel, places.count, places);
    if (!place) place = home_buffer(z, &b, tensor);
    if (!place->name) place->name = tensor->name;
    PUSH(z->ctx->arena, places, place);
  }
  return places;
}
