// Gives `index` a width, and spells every dim out as integer arithmetic.
//
//   loop.for [0, n] (%i) {                  loop.for [0, n] (%i: i64) {
//     loop.for [0, m] (%j) {                  %row = mul %i, %m {exact} : i64
//       loop.load %x [i*m + j + 1]     ->     loop.for [0, m] (%j: i64) {
//                                               %at = add %row, %j {exact} : i64
//                                               loop.load %x [at + 1]
//
// `dim`, `bind` and `holds` vanish. Any other op keeps its dims, each now a constant or one value
// plus a constant. The arithmetic itself is built in index/; see docs/indices.md.
#include <inttypes.h>

#include "dialect/loop.h"
#include "dialect/target.h"
#include "passes/legalize/index/expr.h"
#include "passes/passes.h"

enum { OPTION_WIDTH };

typedef struct Legalizer {
  ExprGraph graph;
  Map conditions; // the expression behind each bool that replaced a `holds`
} Legalizer;

static void replace_with(ExprGraph *graph, Op *op, Expr *x) {
  replace_op(op, expr_emit(graph, x, op, USE_ANY));
}

static void define_and_erase(ExprGraph *graph, Op *op, Expr *x) {
  define_symbol(graph, result(op, 0), x);
  if (x->kind != OP_CONSTANT) {
    Value *value = expr_emit(graph, x, op, USE_ANY);
    if (!value->name && x->kind != OP_BIND) value->name = result(op, 0)->name;
  }
  op_erase(op);
}

static void legalize_dim_op(ExprGraph *graph, Op *op) {
  const Dim *d = op->dims.items[0];
  Element element = element_of(result(op, 0));
  if (element == INDEX) {
    define_and_erase(graph, op, expand_dim(graph, d, graph->index));
    return;
  }
  Expr *x = expand_dim(graph, d, element_bytes(element) == 8 ? I64 : graph->index);
  replace_with(graph, op, expr_cast(graph, x, element));
}

static void check_fits(ExprGraph *graph, Op *op, Expr *source) {
  Expr *wide = expr_cast(graph, source, I64);
  Expr *back = expr_cast(graph, expr_cast(graph, source, graph->index), I64);
  Value *fits = expr_emit(graph, expr_binary(graph, OP_EQ, back, wide), op, USE_ANY);
  const Dim *value = dim_symbol(expr_emit(graph, wide, op, USE_ANY));
  Builder b = builder_before(op);
  Op *check = emit(&b, OP_ASSERT, VALUES(fits), DIMS(value));
  set_text(check, "message", "the size or position {} does not fit this target's 32-bit index");
  set_text(check, "where", location_text(graph->ctx, op->location));
}

static void legalize_bind(ExprGraph *graph, Op *op) {
  Value *source = operand(op, 0);
  Expr *x = expr_leaf(graph, source, element_of(source), op->parent);
  expr_refine(x, dim_symbol(result(op, 0))->range);
  if (!is_within(x->range, range_of_element(graph->index))) check_fits(graph, op, x);
  Expr *symbol = expr_refine(expr_cast(graph, x, graph->index), x->range);
  symbol->may_overflow = false;
  symbol->safe = true;
  define_and_erase(graph, op, symbol);
}

static void legalize_holds(Legalizer *self, Op *op) {
  Expr *test = expand_holds(&self->graph, op->dims);
  replace_with(&self->graph, op, test);
  map_put(self->graph.ctx->arena, &self->conditions, test->value, test);
}

/// The `holds` from which a bool is made.
static Exprs find_conditions(Legalizer *self, Value *condition) {
  Arena *arena = self->graph.ctx->arena;
  Exprs found = {0};
  Values pending = {0};
  Map seen = {0};
  PUSH(arena, pending, condition);
  FOR_EACH (value, pending) {
    if (element_of(value) != BOOL || map_get(&seen, value)) continue;
    map_put(arena, &seen, value, value);
    Expr *test = map_get(&self->conditions, value);
    if (test) PUSH(arena, found, test);
    if (test || !value->op || !has_trait(value->op, ELEMENTWISE)) continue;
    FOR_EACH (input, value->op->operands) PUSH(arena, pending, input);
  }
  return found;
}

/// An assert also fails if its condition overflows, since the code after it would too.
static void harden_assert(Legalizer *self, Op *op) {
  Expr *sound = expr_never_overflows(&self->graph, find_conditions(self, operand(op, 0)));
  if (!sound) return;
  Value *is_sound = expr_emit(&self->graph, sound, op, USE_ANY);
  Builder b = builder_before(op);
  set_operand(op, 0, binary(&b, OP_AND, operand(op, 0), is_sound));
}

static const Dim *dim_of_expr(ExprGraph *graph, Expr *x, Op *user, ExprUse use) {
  if (x->kind == OP_CONSTANT) return dim_constant(graph->ctx, x->range.low);
  return dim_symbol(expr_emit(graph, x, user, use));
}

static void refuse_size(ExprGraph *graph, const Op *op, const char *what, int64_t size) {
  fail(graph->ctx, op->location,
       "%s %" PRId64 " does not fit this target's 32-bit index\n"
       "  use smaller sizes, or a 64-bit target",
       what, size);
}

static void check_bytes(ExprGraph *graph, const Op *op, const Type *type) {
  if (graph->index == I64 || !is_buffer(type)) return;
  int64_t least = shape_product(graph->ctx, type->shape)->range.low;
  if (least > INT32_MAX / element_bytes(type->element))
    refuse_size(graph, op, "a buffer with an element count of", least);
}

/// The bytes of a dense buffer: negative if that overflows, or if one of its sizes is negative.
static const Dim *checked_bytes(ExprGraph *graph, Op *op, const Type *type) {
  Expr *bytes = expr_constant(graph, graph->index, element_bytes(type->element));
  int64_t count = shape_static_count(type->shape), fixed;
  if (count >= 0 && !__builtin_mul_overflow(count, bytes->range.low, &fixed))
    return dim_constant(graph->ctx, fixed);
  Dims sizes = dims_of_shape(graph->ctx, type->shape), doubtful = {0};
  FOR_EACH (size, sizes) {
    bytes = expr_binary(graph, OP_MUL, bytes, expand_dim(graph, size, graph->index));
    if (sizes.count > 1 && size->range.low < 0) PUSH(graph->ctx->arena, doubtful, size);
  }
  Expr *sound = expr_never_overflows(graph, LIST_OF(Exprs, Expr *, bytes));
  Expr *invalid = expr_constant(graph, graph->index, -1);
  if (sound) bytes = expr_select(graph, sound, bytes, invalid);
  if (doubtful.count) bytes = expr_select(graph, expand_holds(graph, doubtful), bytes, invalid);
  return dim_of_expr(graph, bytes, op, USE_ANY);
}

/// The constant stays in the dim, so that neighbouring accesses share the rest.
static const Dim *legal_dim(ExprGraph *graph, const Dim *d, Op *user, ExprUse use) {
  Interval limits = range_of_element(graph->index);
  if (dim_is_constant(d)) return d;
  int64_t kept = d->constant > limits.low && d->constant <= limits.high ? d->constant : 0;
  Expr *x = expand_dim(graph, dim_add_int(d, -kept), graph->index);
  return dim_add_int(dim_of_expr(graph, x, user, use), kept);
}

/// For a dim that goes into every lane, as a vector holds twice as many 32-bit numbers. `scale` is
/// the most that a lane multiplies it by.
static const Dim *lane_dim(ExprGraph *graph, const Dim *d, Op *user, int scale) {
  if (!is_within(d->range, (Interval){INT32_MIN / scale, INT32_MAX / scale}))
    return legal_dim(graph, d, user, USE_ANY);
  Expr *x = expand_dim(graph, d, graph->index);
  return dim_of_expr(graph, expr_cast(graph, x, I32), user, USE_ANY);
}

static const Dim *legal_entry(ExprGraph *graph, Op *op, int position) {
  const Dim *d = op->dims.items[position];
  if (op->kind == OP_MASK) return lane_dim(graph, d, op, 1);
  if (op->kind == OP_GATHER && position == 1)
    return lane_dim(graph, d, op, result(op, 0)->type->lanes);
  if (op->kind == OP_SCATTER && position == 1)
    return lane_dim(graph, d, op, operand(op, 0)->type->lanes);
  // These go into 64-bit records, whatever the target.
  if (op->kind == OP_ASSERT || op->kind == OP_TRACE)
    return dim_of_expr(graph, expand_dim(graph, d, I64), op, USE_ANY);

  if (op->kind == OP_RETURN && has_attr(graph->function, "arena_size"))
    return checked_bytes(graph, op, buffer_type(graph->ctx, U8, SHAPE(d)));

  int64_t highest = range_of_element(graph->index).high;
  // A huge trip count is how a model says that only the condition ends the loop.
  if (op->kind == OP_LOOP && position == 0 && d->range.low > highest)
    return dim_constant(graph->ctx, highest);
  if (d->range.low > highest) refuse_size(graph, op, "a size or position of", d->range.low);
  return legal_dim(graph, d, op, accessed_buffer(op) ? USE_ADDRESS : USE_ANY);
}

static bool is_flat_access(const Op *op) {
  const Type *type = accessed_buffer(op)->type;
  return type->shape.rank == 1 && is_dense(type);
}

static void legalize_dims(ExprGraph *graph, Op *op) {
  if (accessed_buffer(op) && !is_flat_access(op)) {
    fail(graph->ctx, op->location,
         "legalize-index takes only accesses to dense, one-dimensional buffers\n"
         "  run flatten-buffers first");
    return;
  }
  Dims legal = {0};
  for (int k = 0; k < op->dims.count; k++)
    PUSH(graph->ctx->arena, legal, legal_entry(graph, op, k));
  if (op->kind == OP_ARENA || op->kind == OP_RESIZE || op->kind == OP_OUTPUT)
    PUSH(graph->ctx->arena, legal, checked_bytes(graph, op, result(op, 0)->type));
  op->dims = legal;
}

static void legalize_op(Legalizer *self, Op *op) {
  switch (op->kind) {
  case OP_DIM: legalize_dim_op(&self->graph, op); break;
  case OP_BIND: legalize_bind(&self->graph, op); break;
  case OP_HOLDS: legalize_holds(self, op); break;
  default:
    if (op->kind == OP_ASSERT) harden_assert(self, op);
    FOR_EACH (value, op->results) check_bytes(&self->graph, op, value->type);
    legalize_dims(&self->graph, op);
  }
}

static bool is_static(Shape shape) {
  for (int k = 0; k < shape.rank; k++)
    if (!dim_is_constant(shape.at[k])) return false;
  return true;
}

static void retype(const ExprGraph *graph, Values values) {
  FOR_EACH (value, values) {
    const Type *type = value->type;
    value->lower = value->upper = NULL;
    if (is_index(type))
      value->type = type_with_element(type, graph->index);
    else if (is_buffer(type) && !(is_static(type->shape) && is_static(type->strides)))
      value->type = buffer_type(graph->ctx, type->element, SHAPE(dim_constant(graph->ctx, 0)));
  }
}

static void retype_op(const ExprGraph *graph, const Op *op) {
  retype(graph, op->results);
  for (int k = 0; k < op->info->regions; k++) retype(graph, op->regions[k].args);
}

static void legalize_function(Op *function, Element index) {
  Context *ctx = function->ctx;
  Legalizer self = {.graph = {.ctx = ctx, .function = function, .index = index}};
  FOR_EACH (value, body_of(function)->args) check_bytes(&self.graph, function, value->type);
  Ops ops = nested_ops(function);
  FOR_EACH (op, ops) {
    if (ctx->failed) return;
    legalize_op(&self, op);
  }
  // Only now, since proofs need the bounds, and sizes the types.
  retype_op(&self.graph, function);
  FOR_NESTED (op, function) retype_op(&self.graph, op);
}

static void run(PassRun *pass) {
  int64_t width = pass->options[OPTION_WIDTH];
  if (width == 0) width = target_of(pass->module).index_bits;
  if (width != 32 && width != 64) {
    fail_as(pass->ctx, FAULT_USAGE, NULL, "an index has 32 or 64 bits, not %" PRId64, width);
    return;
  }
  if (level_of(pass->module) == LEVEL_LEGAL) return;
  FOR_OPS (function, body_of(pass->module)) legalize_function(function, width == 32 ? I32 : I64);
  if (pass->options[OPTION_WIDTH]) set_int(pass->module, "index_bits", width);
}

const Pass legalize_index_pass = {
    .name = "legalize-index",
    .summary = "Give indices a width, and turn dims into integer arithmetic",
    .takes = AT(LOOP) | AT(LEGAL),
    .leaves = LEVEL_LEGAL,
    .options = {{"width", 0, "the bits of an index, 32 or 64; 0 for the target's"}},
    .run = run,
};
