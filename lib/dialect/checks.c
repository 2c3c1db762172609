#include "dialect/checks.h"

#include "dialect/arith.h"
#include "dialect/precision.h"

static const char *plural(int count) { return count == 1 ? "" : "s"; }

static bool wrong_type(const Op *op, const char *role, const Type *type, const char *wanted) {
  return invalid(op, "needs %s as its %s, not %s", wanted, role, type_text(type));
}

bool check_dim_count(const Op *op, int count) {
  return op->dims.count == count ||
         invalid(op, "takes %d dim%s, not %d", count, plural(count), op->dims.count);
}

bool check_kind(const Op *op, const char *role, const Type *type, TypeKind kind) {
  static const char *const names[] = {[TYPE_SCALAR] = "a scalar",
                                      [TYPE_VECTOR] = "a vector",
                                      [TYPE_TENSOR] = "a tensor",
                                      [TYPE_BUFFER] = "a buffer",
                                      [TYPE_SLOT] = "a slot"};
  return type->kind == kind || wrong_type(op, role, type, names[kind]);
}

bool check_agrees(const Op *op, const char *role, const Type *type, const Type *wanted) {
  return types_agree(type, wanted) || wrong_type(op, role, type, type_text(wanted));
}

bool check_scalar(const Op *op, const char *role, const Type *type, Element element) {
  return check_agrees(op, role, type, scalar_type(op->ctx, element));
}

bool check_integer(const Op *op, const char *role, const Type *type) {
  return (type->kind == TYPE_SCALAR && is_integer(type->element)) ||
         wrong_type(op, role, type, "an integer scalar");
}

bool check_dense(const Op *op, const char *role, const Type *type) {
  return (is_buffer(type) && is_dense(type)) || wrong_type(op, role, type, "a dense buffer");
}

bool check_data(const Op *op) {
  const Type *type = result_type(op, 0);
  int64_t count = shape_static_count(type->shape);
  if (count < 0) return wrong_type(op, "result", type, "a static shape");
  size_t size = get_blob(op, "data")->size, each = (size_t)element_bytes(type->element);
  return (size % each == 0 && size / each == (uint64_t)count) ||
         invalid(op, "has %zu bytes of data, which is not the size of %s", size, type_text(type));
}

bool check_computes(const Op *op, OpKind kind, Element element) {
  const char *wanted = elementwise_wants(kind, element);
  return !wanted || invalid(op, "takes %s, not %s", wanted, element_name(element));
}

bool check_combiner(const Op *op, Element element) {
  OpKind combiner = get_combiner(op);
  if (combiner == OP_KIND_COUNT)
    return invalid(op, "needs the attribute {combine}, as add, mul, min, max, and or or");
  return check_computes(op, combiner, element);
}

const Op *check_terminator(const Region *region, OpKind kind) {
  if (region->last && region->last->kind == (int)kind) return region->last;
  invalid(region->owner, "must end with %s", op_info(kind)->name);
  return NULL;
}

bool is_symbol_type(const Op *op, const Type *type) {
  if (!in_legal_module(op)) return is_index(type);
  return type == scalar_type(op->ctx, I64) || type == scalar_type(op->ctx, I32);
}

static bool check_symbol_flow(const Op *op, const char *what, const Value *target, const Dim *dim) {
  if (!is_symbol_type(op, target->type))
    return invalid(op, "passes the dim %s where %s have %s", dim_text(dim), what,
                   type_text(target->type));
  const Value *source = dim->count == 1 ? dim->terms[0].factors[0]->symbol : NULL;
  return !source || source->type == target->type ||
         invalid(op, "mixes widths: it passes %s where %s have %s", type_text(source->type), what,
                 type_text(target->type));
}

/// In a legal module, the sizes of buffers mean nothing.
static bool flows_into(const Op *op, const Type *type, const Type *wanted) {
  if (types_agree(type, wanted)) return true;
  return is_buffer(type) && is_buffer(wanted) && type->element == wanted->element &&
         in_legal_module(op);
}

bool check_flow(const Op *op, const char *what, Mapping *mapping, Values targets, Dims dims,
                Values values) {
  if (dims.count + values.count != targets.count)
    return invalid(op, "passes %d dim%s and %d operand%s, but %s number %d", dims.count,
                   plural(dims.count), values.count, plural(values.count), what, targets.count);
  for (int k = 0; k < dims.count; k++) {
    if (!check_symbol_flow(op, what, targets.items[k], dims.items[k])) return false;
    map_symbol(mapping, targets.items[k], dims.items[k]);
  }
  for (int k = 0; k < values.count; k++) {
    const Type *type = values.items[k]->type;
    const Type *wanted = mapped_type(mapping, targets.items[dims.count + k]->type);
    if (!flows_into(op, type, wanted))
      return invalid(op, "passes %s where %s have %s", type_text(type), what, type_text(wanted));
  }
  return true;
}

bool check_call(const Op *op, Values operands, Values results) {
  if (!op->symbol) return invalid(op, "needs a function, as in %s @f", op->info->name);
  const Op *callee = find_function(enclosing(op, OP_MODULE), op->symbol);
  if (!callee) return invalid(op, "names @%s, which is not defined", op->symbol);
  const Op *end = check_terminator(body_of(callee), OP_RETURN);
  if (!end) return false;
  Arena *arena = op->ctx->arena;
  Mapping inward = {.ctx = op->ctx}, outward = {.ctx = op->ctx};
  if (!check_flow(op, arena_printf(arena, "the arguments of @%s", op->symbol), &inward,
                  body_of(callee)->args, op->dims, operands))
    return false;
  // What the callee returns, in the caller's terms.
  Values returned = {0};
  FOR_EACH (value, end->operands)
    PUSH(arena, returned, value_create(mapped_type(&inward, value->type)));
  Dims symbols = in_legal_module(op) ? end->dims : mapped_dims(&inward, end->dims);
  return check_flow(op, "its results", &outward, results, symbols, returned);
}

bool check_precision(const Op *op) {
  if (op->kind == OP_NODE || precision_of(op, op) != PRECISION_COUNT) return true;
  return invalid(op, "has the unknown precision '%s'; there are f32, int16, bf16 and int8",
                 get_text(op, "precision"));
}
