// The loop's variable is replaced by first + lane. Whatever then still depends on the lane becomes
// a vector, and the rest stays scalar. A branch that the lanes disagree on becomes a mask.
#include "dialect/access.h"
#include "dialect/multiply.h"
#include "passes/loop/widen/widener.h"

enum { MOST_UNROLLED = 40 }; // ops, in the window of a pool and the like

static void widen_ops(Widener *w, const Region *region);

Value *as_vector(Widener *w, Value *v) {
  if (is_vector(v)) return v;
  const Type *type = vector_type(w->b->ctx, element_of(v), w->lanes);
  Scalar known;
  if (known_uniform(v, &known)) return constant(w->b, type, known);
  return emit_value(w->b, OP_SPLAT, VALUES(v), NO_DIMS, type);
}

static Values mapped_vectors(Widener *w, Values values) {
  Values vectors = {0};
  FOR_EACH (value, values)
    PUSH(w->b->ctx->arena, vectors, as_vector(w, mapped_value(&w->mapping, value)));
  return vectors;
}

static bool any_varies(const Widener *w, Dims dims) {
  FOR_EACH (d, dims)
    if (dim_varies(w, mapped_dim(&w->mapping, d))) return true;
  return false;
}

static bool is_assumed(const Widener *w, const Op *op) {
  FOR_EACH (assumed, w->assumed)
    if (assumed == op) return true;
  return false;
}

static bool varies(const Widener *w, const Op *root) {
  for (const Op *op = root; op; op = next_nested(op, root)) {
    FOR_EACH (value, op->operands)
      if (is_vector(mapped_value(&w->mapping, value))) return true;
    if (any_varies(w, op->dims)) return true;
  }
  return false;
}

Value *give_up(Widener *w, const char *why) {
  if (!w->cost->obstacle) w->cost->obstacle = why;
  return NULL;
}

Value *both(Widener *w, Value *x, Value *y) {
  if (!x || !y) return x ? x : y;
  if (is_vector(x) || is_vector(y)) {
    x = as_vector(w, x);
    y = as_vector(w, y);
  }
  return binary(w->b, OP_AND, x, y);
}

Value *fold_vector(Builder *b, OpKind combiner, Value *vector) {
  Value *total =
      emit_value(b, OP_FOLD, VALUES(vector), NO_DIMS, scalar_type(b->ctx, element_of(vector)));
  set_combiner(total->op, combiner);
  return total;
}

// --- Control flow

static Values widen_region(Widener *w, const Region *region) {
  widen_ops(w, region);
  return w->cost->obstacle ? NO_VALUES : mapped_vectors(w, region->last->operands);
}

static Values zero_vectors(Widener *w, Values like) {
  Values zeros = {0};
  FOR_EACH (value, like)
    PUSH(w->b->ctx->arena, zeros,
         constant_int(w->b, vector_type(w->b->ctx, element_of(value), w->lanes), 0));
  return zeros;
}

/// Whether the arm is one load that its mask alone makes safe, as where a border is filled.
static bool is_guarded_load(const Widener *w, const Region *arm) {
  const Op *op = arm->first;
  const Region *other = &arm->owner->regions[arm == body_of(arm->owner)];
  return op->kind == OP_LOAD && op->next == arm->last && other->first == other->last &&
         any_varies(w, op->dims);
}

/// Runs an arm for the lanes in `condition`, and not at all if there are none: its scalar loads and
/// checks may be safe only when it is taken.
static Values widen_masked_arm(Widener *w, const Region *arm, Value *condition) {
  Builder *b = w->b;
  if (arm->first == arm->last) return mapped_vectors(w, arm->last->operands);
  Value *outer = w->mask;
  w->mask = both(w, outer, condition);
  Op *branch = is_guarded_load(w, arm) ? NULL : begin_if(b, fold_vector(b, OP_OR, w->mask));
  Values taken = widen_region(w, arm);
  w->mask = outer;
  if (!branch) return taken;
  begin_else(b, branch, taken);
  return end_if(b, branch, zero_vectors(w, taken));
}

static Values widen_if(Widener *w, const Op *op) {
  Builder *b = w->b;
  Value *condition = mapped_value(&w->mapping, operand(op, 0));
  if (is_uniformly(condition, 1)) return widen_region(w, &op->regions[0]);
  if (!is_vector(condition)) {
    Op *branch = begin_if(b, condition);
    Values chosen = widen_region(w, &op->regions[0]);
    begin_else(b, branch, chosen);
    Values other = widen_region(w, &op->regions[1]);
    return end_if(b, branch, w->cost->obstacle ? chosen : other);
  }
  Values chosen = widen_masked_arm(w, &op->regions[0], condition), joined = {0};
  Values other = widen_masked_arm(w, &op->regions[1], unary(b, OP_NOT, condition));
  for (int k = 0; k < chosen.count && k < other.count; k++)
    PUSH(b->ctx->arena, joined, choose(b, condition, chosen.items[k], other.items[k]));
  return joined;
}

/// How many ops the loop has when it is written out, for a reduction of a fixed length.
static int64_t unrolled_size(const Op *loop) {
  const Dim *trips = dim_sub(loop_end(loop), loop_begin(loop));
  if (loop_kind(loop) != LOOP_REDUCTION || !dim_is_constant(trips) ||
      trips->constant > MOST_UNROLLED)
    return MOST_UNROLLED + 1;
  int64_t size = 0;
  FOR_OPS (op, body_of(loop)) size += op->kind == OP_FOR ? unrolled_size(op) : scalar_cost(op);
  return size * trips->constant;
}

static Values widen_for(Widener *w, const Op *op) {
  Dims bounds = mapped_dims(&w->mapping, op->dims);
  LoopKind kind = loop_kind(op) == LOOP_UNROLLED || unrolled_size(op) <= MOST_UNROLLED
                      ? LOOP_UNROLLED
                      : LOOP_SERIAL;
  For loop =
      begin_for(w->b, kind, bounds.items[0], bounds.items[1], mapped_vectors(w, op->operands));
  map_flow(&w->mapping, body_of(op)->args, DIMS(loop.i), loop.carried);
  return end_for(w->b, loop, widen_region(w, body_of(op)));
}

static void widen_control(Widener *w, const Op *op) {
  if (count_symbols(op->results) || any_varies(w, op->dims)) {
    give_up(w, "the bounds of an inner loop differ from lane to lane");
    return;
  }
  Values results = op->kind == OP_IF ? widen_if(w, op) : widen_for(w, op);
  map_flow(&w->mapping, op->results, NO_DIMS, results);
}

// --- Ops

static Value *widen_arithmetic(Widener *w, const Op *op) {
  w->cost->arithmetic += scalar_cost(op);
  return elementwise_like(w->b, op, mapped_vectors(w, op->operands));
}

static Value *widen_simple(Widener *w, const Op *op) {
  if (has_trait(op, ELEMENTWISE)) return widen_arithmetic(w, op);
  switch (op->kind) {
  case OP_LOAD:
  case OP_STORE: return widen_access(w, op);
  case OP_DOT: {
    Values wide = mapped_vectors(w, op->operands);
    return multiply_with(w->b, multiply_of(op), wide.items[0], wide.items[1], wide.items[2]);
  }
  case OP_HOLDS: return widen_holds(w, op);
  case OP_DIM: return widen_dim(w, op);
  case OP_BIND: widen_bind(w, op); return NULL;
  case OP_ASSERT: widen_assert(w, op); return NULL;
  default:
    return give_up(w, arena_printf(w->b->ctx->arena, "%s has no vector form", op->info->name));
  }
}

static void widen_ops(Widener *w, const Region *region) {
  for (const Op *op = region->first; op != region->last && !w->cost->obstacle; op = op->next) {
    w->b->location = op->location;
    if (is_assumed(w, op)) {
      map_value(&w->mapping, result(op, 0), constant_bool(w->b, true));
    } else if (!varies(w, op)) {
      w->cost->shared += scalar_cost(op);
      clone_op(w->b, op, &w->mapping);
    } else if (op->kind == OP_IF || op->kind == OP_FOR) {
      widen_control(w, op);
    } else if (op->kind == OP_DIM && is_index(result(op, 0)->type)) {
      map_symbol(&w->mapping, result(op, 0), mapped_dim(&w->mapping, op->dims.items[0]));
    } else {
      Value *wide = widen_simple(w, op);
      if (wide) map_value(&w->mapping, result(op, 0), wide);
    }
  }
}

/// Each iteration has its own buffers, and code that has vectors already cannot be widened.
static bool is_scalar_code(const Op *loop) {
  FOR_NESTED (op, loop) {
    if (has_trait(op, ALLOCATES) || op->kind == OP_CALL) return false;
    FOR_EACH (value, op->operands)
      if (is_vector(value)) return false;
  }
  return true;
}

Values widen_body(Builder *b, Target target, const Op *loop, Lanes lanes, Values carried,
                  WideningCost *cost) {
  Widener w = {b,           target, {.ctx = b->ctx}, .lanes = lanes.count, .assumed = lanes.assumed,
               .cost = cost};
  if (!is_scalar_code(loop)) give_up(&w, "it allocates, calls or has vectors");
  w.lane = variable_index(b->ctx, SHAPE(number(b, lanes.count))).at[0];
  Value *mask = w.mask = lanes.active ? first_lanes(b, lanes.count, lanes.active) : NULL;
  map_flow(&w.mapping, body_of(loop)->args, DIMS(dim_add(lanes.first, w.lane)), carried);
  Values next = widen_region(&w, body_of(loop));
  if (cost->obstacle) return carried;
  for (int k = 0; k < next.count && mask; k++)
    next.items[k] = choose(b, mask, next.items[k], carried.items[k]);
  return next;
}
