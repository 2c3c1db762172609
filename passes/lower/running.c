#include "passes/lower/running.h"

#include <float.h>
#include <math.h>

Running open_running(Lowering *l, const LoopBody *scores, const LoopBody *mixing) {
  Shape shape = scores->domain.shape;
  Running r = {l,
               mixing,
               scores->domain.root,
               mixing->domain.root,
               .rows = shape_slice(shape, 0, shape.rank - 1),
               .key_count = shape.at[shape.rank - 1]};
  r.key_size = size_of(operand(r.first, 0), -1)->constant;
  r.value_size = size_of(result(r.second, 0), -1)->constant;
  read_softmax_rows(&scores->domain, r.second, &r.softmax);
  return r;
}

// --- Which keys a row sees. The masks are read off the scalar code for the score of any key.

typedef struct Sight {
  Builder *b;
  const Dim *key;
  Value *first, *end; // as i64
} Sight;

static bool is_same_for_all_keys(const Sight *s, const Value *x, int depth) {
  enum { DEEPEST = 8 };
  if (x == dim_as_symbol(s->key)) return false;
  if (!x->op || x->id < dim_as_symbol(s->key)->id) return true;
  if (depth > DEEPEST || x->op->info->regions) return false;
  Values sources = {0};
  FOR_EACH (dim, x->op->dims) dim_collect_symbols(dim, &sources);
  FOR_EACH (value, x->op->operands) PUSH(s->b->ctx->arena, sources, value);
  FOR_EACH (source, sources)
    if (!is_same_for_all_keys(s, source, depth + 1)) return false;
  return true;
}

/// Notes that a key is seen only if `margin` + `extra` is not negative. `extra` may be NULL.
static void note_margin(Sight *s, const Dim *margin, Value *extra) {
  Builder *b = s->b;
  const Dim *slope = dim_slope(margin, s->key);
  if (!slope || !(dim_is(slope, 1) || dim_is(slope, -1))) return;
  Value *rest = dim_value(b, dim_sub(margin, dim_mul(slope, s->key)), I64);
  if (extra) rest = binary(b, OP_ADD, rest, extra);
  if (!is_same_for_all_keys(s, rest, 0)) return;
  if (dim_is(slope, 1))
    s->first = binary(b, OP_MAX, s->first, unary(b, OP_NEG, rest));
  else
    s->end = binary(b, OP_MIN, s->end, binary_int(b, OP_ADD, rest, 1));
}

/// low + gap <= high, where one side is the key's position and the other a number that fits i32.
static void note_order(Sight *s, Value *low, Value *high, int gap) {
  Builder *b = s->b;
  if (element_of(low) != I32) return;
  if (defined_by(low, OP_DIM) && low->op->dims.items[0] == s->key)
    note_margin(s, dim_sub(number(b, -gap), s->key), cast(b, high, I64));
  else if (defined_by(high, OP_DIM) && high->op->dims.items[0] == s->key)
    note_margin(s, dim_add_int(s->key, -gap), unary(b, OP_NEG, cast(b, low, I64)));
}

static void note_condition(Sight *s, const Value *seen) {
  const Op *op = seen->op;
  if (defined_by(seen, OP_HOLDS))
    FOR_EACH (margin, op->dims) note_margin(s, margin, NULL);
  if (defined_by(seen, OP_AND))
    FOR_EACH (part, op->operands) note_condition(s, part);
  if (defined_by(seen, OP_LT) || defined_by(seen, OP_LE))
    note_order(s, operand(op, 0), operand(op, 1), op->kind == OP_LT);
}

static void note_masks(Sight *s, const Value *score) {
  const Op *op = score->op;
  if (defined_by(score, OP_ADD) && operand(op, 0) != operand(op, 1))
    FOR_EACH (term, op->operands) note_masks(s, term);
  if (!defined_by(score, OP_SELECT) || !is_uniformly(operand(op, 2), -INFINITY)) return;
  note_condition(s, operand(op, 0));
  note_masks(s, operand(op, 1));
}

/// The code for the score itself is dead, so the key that it is for is never given a meaning.
static Sight sight_of(Running *r, Index row) {
  Builder *b = &r->l->b;
  Sight s = {b, NULL, dim_value(b, number(b, 0), I64), NULL};
  s.end = dim_value(b, r->key_count, I64);
  Op *any = emit(b, OP_DIM, NO_VALUES, DIMS(number(b, 0)));
  s.key = add_symbol_result(any, number(b, 0), dim_add_int(r->key_count, -1));
  hold(r->l, result(r->first, 0), constant_real(b, scalar_type(b->ctx, F32), NAN));
  note_masks(&s, element(r->l, r->softmax.scores, shape_join(row, SHAPE(s.key))));
  hold(r->l, result(r->first, 0), NULL);
  return s;
}

Range visible_keys(Running *r, Index row, int axis, const Dim *count) {
  Builder *b = &r->l->b;
  const Dim *zero = number(b, 0);
  Value *none = dim_value(b, zero, I64);
  For each = begin_for(b, LOOP_SERIAL, zero, count, VALUES(dim_value(b, r->key_count, I64), none));
  row.at[axis] = dim_add(row.at[axis], each.i);
  Sight s = sight_of(r, row);
  Value *first = binary(b, OP_MIN, each.carried.items[0], s.first);
  Values all = end_for(b, each, VALUES(first, binary(b, OP_MAX, each.carried.items[1], s.end)));
  Range keys = {NULL, NULL};
  Op *begin = emit(b, OP_BIND, VALUES(all.items[0]), NO_DIMS);
  keys.begin = add_symbol_result(begin, zero, r->key_count);
  Op *end = emit(b, OP_BIND, VALUES(all.items[1]), NO_DIMS);
  keys.end = add_symbol_result(end, zero, r->key_count);
  return keys;
}

// --- Blocks

For begin_key_blocks(Running *r, Range keys) {
  return begin_count(&r->l->b, LOOP_SERIAL,
                     dim_ceildiv_int(dim_sub(keys.end, keys.begin), r->l->schedule.key_block));
}

Range block_of_keys(Running *r, Range keys, const Dim *k) {
  Builder *b = &r->l->b;
  int64_t size = r->l->schedule.key_block;
  const Dim *begin = name_dim(b, "first_key", dim_add(keys.begin, dim_mul_int(k, size)),
                              number(b, 0), r->key_count);
  const Dim *count = name_dim(b, "keys", dim_min_int(dim_sub(keys.end, begin), size), number(b, 1),
                              number(b, size));
  return (Range){begin, dim_add(begin, count)};
}

QueryLanes begin_query_lanes(Running *r, const Dim *queries) {
  Builder *b = &r->l->b;
  int count = target_lanes(r->l->target, F32);
  QueryLanes l = {.vector = begin_count(b, LOOP_SERIAL, dim_ceildiv_int(queries, count))};
  l.lane = begin_count(b, LOOP_VECTOR, number(b, count));
  l.i = dim_add(dim_mul_int(l.vector.i, count), l.lane.i);
  return l;
}

void end_query_lanes(Builder *b, QueryLanes l) {
  end_for(b, l.lane, NO_VALUES);
  end_for(b, l.vector, NO_VALUES);
}

Totals no_totals(Builder *b) {
  const Type *real = scalar_type(b->ctx, F32);
  Value *largest = constant_real(b, real, -FLT_MAX);
  return (Totals){largest, constant_real(b, real, 0)};
}

Value *weight_under(Builder *b, Value *x, Value *largest) {
  Value *weight = unary(b, OP_EXP, binary(b, OP_SUB, x, largest));
  if (defined_by(weight, OP_EXP)) set_flag(weight->op, "nonpositive");
  return weight;
}

static Index place_of(RowBlock block, const Dim *k) {
  return SHAPE(dim_add(block.offset, dim_mul_int(k, block.stride)));
}

Value *weigh_block(Running *r, RowBlock block, LoopKind kind, Totals *totals) {
  Builder *b = &r->l->b;
  const Dim *zero = number(b, 0), *count = dim_sub(block.keys.end, block.keys.begin);
  For k = begin_for(b, kind, zero, count, VALUES(totals->largest));
  hold(r->l, result(r->first, 0), load(b, block.buffer, place_of(block, k.i)));
  Value *score = element(r->l, r->softmax.scores,
                         shape_join(block.row, SHAPE(dim_add(block.keys.begin, k.i))));
  hold(r->l, result(r->first, 0), NULL);
  store(b, score, block.buffer, place_of(block, k.i));
  Value *largest = emit_value(b, OP_MAX, VALUES(score, k.carried.items[0]), NO_DIMS, score->type);
  set_flag(largest->op, "ignores_nan"); // which reaches the results through the sum
  largest = end_for(b, k, VALUES(largest)).items[0];

  Value *fading = weight_under(b, totals->largest, largest);
  k = begin_for(b, kind, zero, count, VALUES(binary(b, OP_MUL, totals->sum, fading)));
  Value *weight = weight_under(b, load(b, block.buffer, place_of(block, k.i)), largest);
  store(b, weight, block.buffer, place_of(block, k.i));
  *totals = (Totals){largest,
                     end_for(b, k, VALUES(binary(b, OP_ADD, weight, k.carried.items[0]))).items[0]};
  return fading;
}

// --- Results

Value *final_factor(Running *r, Index row, Totals totals) {
  Lowering *l = r->l;
  Builder *b = &l->b;
  const SoftmaxRows *s = &r->softmax;
  Index any = shape_join(row, SHAPE(number(b, 0)));
  hold(l, result(s->largest, 0), totals.largest);
  Value *top = element(l, s->top, any);
  Value *shift = top == totals.largest ? constant_real(b, top->type, 1)
                                       : unary(b, OP_EXP, binary(b, OP_SUB, totals.largest, top));
  hold(l, result(s->total, 0), binary(b, OP_MUL, totals.sum, shift));
  Value *factor = binary(b, s->divides ? OP_DIV : OP_MUL, shift, element(l, s->factor, any));
  hold(l, result(s->largest, 0), NULL);
  hold(l, result(s->total, 0), NULL);
  // The weights of a row are NaN together, and then so is their sum.
  Value *all = binary(b, OP_MUL, totals.sum, factor);
  return choose(b, binary(b, OP_EQ, all, all), factor, all);
}

void put_result(Running *r, Index row, const Dim *column, Value *mixed, Value *factor) {
  Builder *b = &r->l->b;
  Value *y = binary(b, OP_MUL, mixed, factor);
  if (r->softmax.clears_nan) {
    Value *is_number = binary(b, OP_EQ, factor, factor);
    y = choose(b, is_number, y, constant_real(b, y->type, 0));
  }
  hold(r->l, result(r->second, 0), y);
  emit_point(r->l, r->mixing, shape_join(row, SHAPE(column)));
  hold(r->l, result(r->second, 0), NULL);
}
