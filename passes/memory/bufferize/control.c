// Tensors that flow through `if` and `loop`. Each gets a place outside the op, which the regions
// copy to: a planned buffer if its shape is known beforehand, and else a slot.
#include "ir/clone.h"
#include "passes/memory/bufferize/bufferizer.h"

static bool is_sized_by(const Value *value, const Op *op) {
  Values symbols = {0};
  collect_value_symbols(value, &symbols);
  FOR_EACH (symbol, symbols)
    if (symbol->op == op) return true;
  return false;
}

/// A buffer or a slot for a result of `op`.
static Value *make_place(Bufferizer *z, Op *op, const Value *value) {
  Builder b = builder_before(op);
  Value *place;
  if (is_sized_by(value, op)) {
    b = builder_at_start(body_of(z->function));
    b.location = op->location;
    place = emit_value(&b, OP_SLOT, NO_VALUES, NO_DIMS, slot_type(z->ctx));
  } else {
    place = alloc_buffer(&b, element_of(value), shape_of(value));
  }
  place->name = value->name;
  return place;
}

/// The place as a buffer of this shape. It keeps its contents.
static Value *open_place(Builder *b, Value *place, const Type *type) {
  if (is_buffer(place->type)) return place;
  Value *buffer = emit_value(b, OP_RESIZE, VALUES(place), NO_DIMS, buffer_for(type));
  set_text(buffer->op, "where", location_text(b->ctx, b->location));
  return buffer;
}

static void copy_to_place(Bufferizer *z, Builder *b, Value *from, Value *place) {
  emit_copy(z, b, from, open_place(b, place, from->type));
}

static Values without_arrays(Context *ctx, Values values) {
  Values kept = {0};
  FOR_EACH (value, values)
    if (!is_tensor(value->type) && !is_buffer(value->type)) PUSH(ctx->arena, kept, value);
  return kept;
}

/// One place for each result after the symbols; NULL for a scalar.
static Values make_places(Bufferizer *z, Op *op) {
  Values places = {0}, results = values_from(op->results, count_symbols(op->results));
  FOR_EACH (value, results)
    PUSH(z->ctx->arena, places, is_tensor(value->type) ? make_place(z, op, value) : NULL);
  return places;
}

/// Leaves the op with only its scalars and symbols.
static void drop_tensors(Op *op, Values places) {
  Builder b = builder_after(op);
  Values results = values_from(op->results, count_symbols(op->results));
  for (int k = 0; k < places.count; k++)
    if (places.items[k])
      replace_uses(results.items[k], open_place(&b, places.items[k], results.items[k]->type));
  op->results = without_arrays(op->ctx, op->results);
  renumber(op->results);
  set_operands(op, without_arrays(op->ctx, op->operands));
  for (Region *region = op->regions; region < op->regions + op->info->regions; region++) {
    set_operands(region->last, without_arrays(op->ctx, region->last->operands));
    region->args = without_arrays(op->ctx, region->args);
    renumber(region->args);
  }
}

void bufferize_if(Bufferizer *z, Op *branch) {
  Values places = make_places(z, branch);
  for (Region *arm = branch->regions; arm < branch->regions + 2; arm++) {
    bufferize_region(z, arm);
    Builder b = builder_before(arm->last);
    for (int k = 0; k < places.count && !z->ctx->failed; k++)
      if (places.items[k]) copy_to_place(z, &b, operand(arm->last, k), places.items[k]);
  }
  drop_tensors(branch, places);
}

// --- loop

static void stack_row(Bufferizer *z, Builder *b, const Op *loop, Value *row, Value *place) {
  const Dim *iteration = dim_symbol(arg(body_of(loop), 0));
  Shape so_far = shape_join(SHAPE(dim_add_int(iteration, 1)), shape_of(row));
  Value *stack = open_place(b, place, tensor_type(b->ctx, element_of(row), so_far));
  const Dim *offset = dim_mul(iteration, shape_product(b->ctx, shape_of(row)));
  emit_copy(z, b, row, subview(b, stack, offset, buffer_for(row->type)));
}

/// Copies the next values over the current ones. One that is itself a current value, as in a
/// swap, is saved first.
static void advance_state(Bufferizer *z, Builder *b, Values next, Values current, Values places) {
  Values sources = {0};
  for (int k = 0; k < current.count; k++) {
    Value *source = places.items[k] && next.items[k] != current.items[k] ? next.items[k] : NULL;
    if (source && find_value(current, root_buffer(source)) >= 0) {
      source = alloc_buffer(b, element_of(source), shape_of(source));
      emit_copy(z, b, next.items[k], source);
    }
    PUSH(b->ctx->arena, sources, source);
  }
  for (int k = 0; k < current.count; k++)
    if (sources.items[k]) copy_to_place(z, b, sources.items[k], places.items[k]);
}

void bufferize_loop(Bufferizer *z, Op *loop) {
  Region *body = body_of(loop);
  Values places = make_places(z, loop), current = {0};
  Values carried = values_from(body->args, count_symbols(body->args));
  Builder before = builder_before(loop), inside = builder_at_start(body);
  for (int k = 0; k < carried.count; k++) {
    Value *value = carried.items[k], *place = places.items[k];
    if (place) copy_to_place(z, &before, operand(loop, k + 1), place);
    PUSH(z->ctx->arena, current, place ? open_place(&inside, place, value->type) : value);
    replace_uses(value, current.items[k]);
  }

  bufferize_region(z, body);
  if (z->ctx->failed) return;
  Builder end = builder_before(body->last);
  Values next = values_from(body->last->operands, 1);
  for (int k = carried.count; k < next.count; k++)
    stack_row(z, &end, loop, next.items[k], places.items[k]);
  advance_state(z, &end, next, current, places);
  drop_tensors(loop, places);
}
