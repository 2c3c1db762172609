#include "passes/lower/walker.h"

#include "support/integer.h"

const Dim *position_up_to(Builder *b, Value *integer, const Dim *high) {
  if (b->ctx->failed) return number(b, 0);
  return add_symbol_result(emit(b, OP_BIND, VALUES(integer), NO_DIMS), number(b, 0), high);
}

Value *table_entry(Builder *b, Value *table, const Dim *row, int fields, int field) {
  return load(b, table, SHAPE(dim_add_int(dim_mul_int(row, fields), field)));
}

// --- Keys

Value *feature_key(const Walker *w, const Dim *row, Value *column) {
  Builder *b = w->b;
  Value *x = operand(w->body->domain.root, 0);
  const Dim *feature =
      position_up_to(b, binary_int(b, OP_SHR, column, 1), dim_add_int(size_of(x, 1), -1));
  Value *nan_is_high = cast(b, binary_int(b, OP_AND, column, 1), BOOL);
  return signed_key(b, element(w->l, x, SHAPE(row, feature)), nan_is_high);
}

Value *least_key(const Walker *w) {
  const Type *type = scalar_type(w->b->ctx, w->t.key == U32 ? I32 : I64);
  return constant_int(w->b, type, w->t.key == U32 ? INT32_MIN : INT64_MIN);
}

void store_key(const Walker *w, Keys keys, const Dim *column, const Dim *row, Value *key) {
  Index at = SHAPE(dim_add(keys.start, dim_add(dim_mul_int(column, w->t.column_pitch), row)));
  if (keys.walked) store(w->b, unsigned_key(w->b, key), keys.walked, at);
  if (keys.compared) store(w->b, key, keys.compared, at);
}

// --- Steps

static const Dim *record_at(const Walker *w, Value *at) {
  return position_up_to(w->b, at, number(w->b, w->t.record_count - 1));
}

static Value *key_in(const Walker *w, const Dim *record) {
  return table_entry(w->b, w->t.keys, record, w->t.record_bytes / element_bytes(w->t.key), 0);
}

/// Field 0 is the column, and field 1 the distance.
static Value *field_in(const Walker *w, const Dim *record, int field) {
  int bytes = element_bytes(element_of(w->t.fields));
  return table_entry(w->b, w->t.fields, record, w->t.record_bytes / bytes,
                     element_bytes(w->t.key) / bytes + field);
}

static Value *goes_high(const Walker *w, const Walks *walks, int way, const Dim *record) {
  Builder *b = w->b;
  Value *column = field_in(w, record, 0);
  if (walks->keys) {
    const Dim *at =
        dim_add_int(position_up_to(b, column, w->tile_keys), (int64_t)way * walks->spread);
    Value *key = load(b, walks->keys, SHAPE(at));
    return binary(b, OP_LT, key_in(w, record), key);
  }
  Value *key = unsigned_key(b, feature_key(w, walks->first, column));
  Value *is_high = binary(b, OP_LT, key_in(w, record), key);
  return binary(b, OP_AND, is_high, cast(b, field_in(w, record, 1), BOOL));
}

static Values emit_step(const Walker *w, const Walks *walks, Values places) {
  Builder *b = w->b;
  Values next = {0};
  FOR_EACH (at, places) {
    const Dim *record = record_at(w, at);
    Value *low = binary(b, OP_ADD, at, cast(b, field_in(w, record, 1), w->word));
    Value *is_high = goes_high(w, walks, at_at, record);
    PUSH(b->ctx->arena, next, binary(b, OP_ADD, low, cast(b, is_high, w->word)));
  }
  return next;
}

static Value *any_is_under_way(const Walker *w, Values places) {
  Value *distances = NULL;
  FOR_EACH (at, places) {
    Value *distance = field_in(w, record_at(w, at), 1);
    distances = distances ? binary(w->b, OP_OR, distances, distance) : distance;
  }
  return cast(w->b, distances, BOOL);
}

static void fetch_ahead(const Walker *w, const Dim *record, const Dim *step) {
  int bytes = element_bytes(w->t.key), line = 64 / bytes;
  const Dim *first = dim_add(dim_mul_int(record, w->t.record_bytes / bytes),
                             dim_mul_int(step, w->s->lines * line));
  for (int64_t k = 0; k < w->s->lines; k++)
    emit(w->b, OP_PREFETCH, VALUES(w->t.keys), DIMS(dim_add_int(first, k * line)));
}

static Values emit_steps(const Walker *w, Walks walks, Values places) {
  Builder *b = w->b;
  // With the row in the address of the keys, a step adds nothing to its column.
  if (walks.keys) {
    Shape rest = SHAPE(dim_sub(size_of(walks.keys, 0), walks.first));
    walks.keys = subview(b, walks.keys, walks.first, buffer_type(b->ctx, w->t.key, rest));
  }
  const Dim *depth = position_up_to(b, walks.depth, number(b, w->t.depth));
  const Dim *first_checked = number(b, max_int(w->s->steps, walks.level));
  For step =
      begin_for(b, LOOP_SERIAL, number(b, walks.level), dim_min(depth, first_checked), places);
  if (walks.ahead) fetch_ahead(w, walks.ahead, step.i);
  places = end_for(b, step, emit_step(w, &walks, step.carried));
  if (w->t.depth <= first_checked->constant) return places;
  While more =
      begin_while(b, dim_sub(depth, first_checked), constant_bool(b, true), places, (Ints){0});
  places = emit_step(w, &walks, more.carried);
  return end_while(b, &more, any_is_under_way(w, places), places, NO_VALUES);
}

Values emit_walks(const Walker *w, Walks walks) {
  Builder *b = w->b;
  Values places = {0}, found = {0};
  FOR_EACH (at, walks.places) PUSH(b->ctx->arena, places, cast(b, at, w->word));
  if (w->t.depth > walks.level) places = emit_steps(w, walks, places);
  FOR_EACH (at, places) PUSH(b->ctx->arena, found, key_in(w, record_at(w, at)));
  return found;
}

// --- Weights

Value *no_weight(const Walker *w) {
  return constant(w->b, scalar_type(w->b->ctx, w->real),
                  identity_of(get_combiner(w->body->domain.root), w->real));
}

Value *combined(const Walker *w, Value *sum, Value *weight) {
  return binary(w->b, get_combiner(w->body->domain.root), sum, weight);
}

void clear_sums(const Walker *w, Value *sums) {
  For k = begin_count(w->b, LOOP_INDEPENDENT, size_of(sums, 0));
  store(w->b, no_weight(w), sums, SHAPE(k.i));
  end_for(w->b, k, NO_VALUES);
}

void add_weight(const Walker *w, Value *weight, Value *sums, const Dim *at) {
  store(w->b, combined(w, load(w->b, sums, SHAPE(at)), weight), sums, SHAPE(at));
}

void add_leaf(const Walker *w, Value *found, Value *sums, const Dim *offset) {
  Builder *b = w->b;
  const Dim *leaves = dim_floordiv_int(size_of(w->t.weights, 0), w->t.width);
  const Dim *leaf = position_up_to(b, found, dim_add_int(leaves, -1));
  if (w->t.targets)
    offset = dim_add(offset, position_up_to(b, load(b, w->t.targets, SHAPE(leaf)), w->targets));
  For k = begin_count(b, LOOP_INDEPENDENT, number(b, w->t.width));
  Value *weight = load(b, w->t.weights, SHAPE(dim_add(dim_mul_int(leaf, w->t.width), k.i)));
  add_weight(w, weight, sums, dim_add(offset, k.i));
  end_for(b, k, NO_VALUES);
}
