// Tensors that flow through `if` and `loop`. Each gets a place outside the op: a planned buffer if
// its size has a good bound beforehand, and else a slot. The regions compute straight into it
// where a kernel of theirs makes the tensor, and otherwise copy.
//
// A loop's state has two halves, which take turns: an iteration reads one and writes the other, so
// no order of reads and writes can go wrong. State that changes its shape is copied instead, unless
// it is only appended to; see growth.c.
#include "ir/clone.h"
#include "passes/memory/bufferize/bufferizer.h"
#include "passes/memory/size_bound.h"

/// Up to this many elements, room for the most that may come is better than an allocation.
enum { SMALL_ROOM = 1 << 22, LINE_BYTES = 64 };

static const Dim *count_of(const Value *value) {
  return shape_product(value->type->ctx, shape_of(value));
}

static bool is_sized_by(const Value *value, const Op *op) {
  Values symbols = {0};
  collect_value_symbols(value, &symbols);
  FOR_EACH (symbol, symbols)
    if (symbol->op == op) return true;
  return false;
}

static Value *new_slot(Bufferizer *z, const Op *op, const Value *value) {
  Builder b = builder_at_start(body_of(z->function));
  b.location = op->location;
  Value *slot = emit_value(&b, OP_SLOT, NO_VALUES, NO_DIMS, slot_type(z->ctx));
  slot->name = value->name;
  return slot;
}

static Value *new_room(Op *op, const Value *value, const Dim *count) {
  Builder b = builder_before(op);
  Value *room = alloc_buffer(&b, element_of(value), SHAPE(count));
  room->name = value->name;
  return room;
}

static bool is_worth_reserving(const Bufferizer *z, const Dim *bound) {
  return bound && (bound->range.high <= SMALL_ROOM || has_attr(z->module, "no_alloc"));
}

/// For a result of `op`. `room` is its most elements, or NULL if they are not to be reserved.
static Value *make_place(Bufferizer *z, Op *op, Value *value, const Dim *room) {
  Builder b = builder_before(op);
  if (!is_sized_by(value, op)) return home_buffer(z, &b, value);
  return room ? new_room(op, value, room) : new_slot(z, op, value);
}

Value *open_destination(Builder *b, const Destination *destination, const Type *type) {
  Value *memory = destination->place;
  const Dim *offset = destination->offset ? destination->offset : number(b, 0);
  if (!is_buffer(memory->type)) {
    Shape shape = type->shape;
    if (destination->offset) shape = SHAPE(dim_add(offset, shape_product(b->ctx, shape)));
    memory = emit_value(b, OP_RESIZE, VALUES(memory), NO_DIMS,
                        buffer_type(b->ctx, type->element, shape));
    set_text(memory->op, "where", location_text(b->ctx, destination->place->op->location));
    if (destination->grows) follow_block(b, memory);
  }
  return subview(b, memory, offset, buffer_for(type));
}

static void copy_to(Bufferizer *z, Builder *b, Value *from, const Destination *destination) {
  emit_copy(z, b, from, open_destination(b, destination, from->type));
}

/// Bufferizes the region, and sees to it that each tensor that it yields ends up where it must.
static void fill_destinations(Bufferizer *z, Region *region, Destination *destinations) {
  bufferize_region(z, region, destinations);
  Builder b = builder_before(region->last);
  for (int k = 0; k < region->last->operands.count && !z->ctx->failed; k++)
    if (destinations[k].place && !destinations[k].is_written && !destinations[k].grows)
      copy_to(z, &b, operand(region->last, k), &destinations[k]);
}

static Values without_arrays(Context *ctx, Values values) {
  Values kept = {0};
  FOR_EACH (value, values)
    if (!is_tensor(value->type) && !is_buffer(value->type)) PUSH(ctx->arena, kept, value);
  return kept;
}

static Values results_after_symbols(const Op *op) {
  return values_from(op->results, count_symbols(op->results));
}

/// Leaves the op with only its scalars and symbols. `finals` says where each result lies.
static void drop_tensors(Op *op, const Destination *finals) {
  Builder b = builder_after(op);
  Values results = results_after_symbols(op);
  for (int k = 0; k < results.count; k++)
    if (finals[k].place)
      replace_uses(results.items[k], open_destination(&b, &finals[k], results.items[k]->type));
  op->results = without_arrays(op->ctx, op->results);
  renumber(op->results);
  set_operands(op, without_arrays(op->ctx, op->operands));
  for (Region *region = op->regions; region < op->regions + op->info->regions; region++) {
    set_operands(region->last, without_arrays(op->ctx, region->last->operands));
    region->args = without_arrays(op->ctx, region->args);
    renumber(region->args);
  }
}

// --- if

static const Dim *room_for_arms(Bufferizer *z, Op *branch, int position) {
  const Dim *room = dim_constant(z->ctx, 0);
  for (Region *arm = branch->regions; arm < branch->regions + 2; arm++) {
    const Dim *count = spell_out(count_of(operand(arm->last, position)), z->function);
    const Dim *bound = bound_before(count, branch);
    if (bound != count && !is_worth_reserving(z, bound)) return NULL;
    room = dim_max(room, bound);
  }
  return room;
}

void bufferize_if(Bufferizer *z, Op *branch) {
  Values results = results_after_symbols(branch);
  Destination *destinations = NEW_ARRAY(z->ctx->arena, Destination, results.count);
  FOR_EACH (value, results) {
    Value *slot = map_get(&z->growing, value);
    destinations[value_at] = (Destination){.place = slot, .grows = slot};
    if (!slot && is_tensor(value->type))
      destinations[value_at].place =
          make_place(z, branch, value, room_for_arms(z, branch, value_at));
  }
  fill_destinations(z, &branch->regions[0], destinations);
  fill_destinations(z, &branch->regions[1], destinations);
  drop_tensors(branch, destinations);
}

// --- loop

/// Where a carried tensor is before the loop, during an iteration, after it, and after the loop.
typedef struct State {
  Destination first, current, next, last;
} State;

static State place_state(Bufferizer *z, Op *loop, int k) {
  Region *body = body_of(loop);
  Value *value = results_after_symbols(loop).items[k];
  if (operand(body->last, k + 1) == arg(body, count_symbols(body->args) + k)) {
    Destination unchanged = {.place = operand(loop, k + 1)};
    return (State){.current = unchanged, .last = unchanged};
  }
  if (z->shares && only_appends(loop, k)) {
    Value *outer = map_get(&z->growing, value);
    Destination slot = {.place = outer ? outer : new_slot(z, loop, value), .grows = true};
    grow_in(z, body, operand(body->last, k + 1), slot.place);
    return (State){{.place = outer ? NULL : slot.place}, slot, slot, slot};
  }
  if (is_sized_by(value, loop)) {
    Destination slot = {.place = new_slot(z, loop, value)};
    return (State){.first = slot, .current = slot, .last = slot};
  }
  int per_line = LINE_BYTES / element_bytes(element_of(value));
  const Dim *half = dim_mul_int(dim_ceildiv_int(count_of(value), per_line), per_line);
  Value *both = new_room(loop, value, dim_mul_int(half, 2));
  const Dim *offset = dim_mul(dim_mod_int(dim_symbol(arg(body_of(loop), 0)), 2), half);
  return (State){
      .first = {.place = both},
      .current = {.place = both, .offset = offset},
      .next = {.place = both, .offset = dim_sub(half, offset)},
      .last = {.place = both, .offset = dim_mul(dim_mod_int(dim_symbol(result(loop, 0)), 2), half)},
  };
}

static Value *place_stack(Bufferizer *z, Op *loop, Value *stack) {
  const Dim *room = bound_over(count_of(stack), result(loop, 0));
  return make_place(z, loop, stack, is_worth_reserving(z, room) ? room : NULL);
}

/// Copies the next values over the current ones in their slots. One that is itself in a slot, as in
/// a swap, is saved first.
static void advance_slots(Bufferizer *z, Op *exit, const State *states, Values current) {
  Builder b = builder_before(exit);
  Value **sources = NEW_ARRAY(z->ctx->arena, Value *, current.count);
  for (int k = 0; k < current.count; k++) {
    Value *next = operand(exit, k + 1);
    if (!states[k].first.place || states[k].next.place) continue;
    sources[k] = next;
    if (find_value(current, root_buffer(next)) < 0) continue;
    sources[k] = alloc_buffer(&b, element_of(next), shape_of(next));
    emit_copy(z, &b, next, sources[k]);
  }
  for (int k = 0; k < current.count; k++)
    if (sources[k]) copy_to(z, &b, sources[k], &states[k].current);
}

void bufferize_loop(Bufferizer *z, Op *loop) {
  Arena *arena = z->ctx->arena;
  Region *body = body_of(loop);
  Values results = results_after_symbols(loop), current = {0};
  Values carried = values_from(body->args, count_symbols(body->args));
  State *states = NEW_ARRAY(arena, State, carried.count);
  Destination *finals = NEW_ARRAY(arena, Destination, results.count);
  Destination *yielded =
      NEW_ARRAY(arena, Destination, 1 + results.count); // the condition comes first
  Builder before = builder_before(loop), inside = builder_at_start(body);
  for (int k = 0; k < carried.count; k++) {
    Value *value = carried.items[k];
    if (is_tensor(value->type)) {
      states[k] = place_state(z, loop, k);
      if (states[k].first.place) copy_to(z, &before, operand(loop, k + 1), &states[k].first);
      value = open_destination(&inside, &states[k].current, value->type);
      replace_uses(carried.items[k], value);
    }
    PUSH(arena, current, value);
    yielded[k + 1] = states[k].next;
    finals[k] = states[k].last;
  }
  for (int k = carried.count; k < results.count; k++) {
    finals[k].place = place_stack(z, loop, results.items[k]);
    const Dim *row = count_of(operand(body->last, k + 1));
    const Dim *offset = dim_mul(dim_symbol(arg(body, 0)), row);
    if (has_attr(loop, "pieces"))
      offset = dim_min(offset, dim_sub(count_of(results.items[k]), row));
    yielded[k + 1] = (Destination){.place = finals[k].place, .offset = offset};
  }
  remove_attr(loop, "pieces");
  fill_destinations(z, body, yielded);
  if (z->ctx->failed) return;
  advance_slots(z, body->last, states, current);
  drop_tensors(loop, finals);
}
