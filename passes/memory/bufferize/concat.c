// A kernel that only concatenates becomes one copy per part, into a view of the whole. Three kinds
// of part need no copy: one that its producer has written there, the start of a tensor that grows
// in a loop, and a cache.
//
// A cache is an input that an output extends, as a decoder's keys and values are. Both get a pitch,
// so that they may have spare capacity, and if the caller passes the same memory for both, the past
// stays where it is. A procedure may extend or update one too, and asks with `graph.in_place`.
#include "dialect/access.h"
#include "dialect/target.h"
#include "ir/clone.h"
#include "passes/memory/bufferize/bufferizer.h"

const Op *plain_concat(const Op *kernel) {
  if (kernel->kind != OP_KERNEL || kernel->results.count != 1) return NULL;
  const Op *op = defined_by(operand(body_of(kernel)->last, 0), OP_CONCAT);
  return op && has_attr(op, "root") ? op : NULL;
}

static int axis_of(const Op *concat_op) { return (int)get_int(concat_op, "axis"); }

Value *part_of(Builder *b, Value *whole, const Op *concat_op, int part) {
  int axis = axis_of(concat_op);
  const Dim *start = number(b, 0);
  for (int k = 0; k < part; k++) start = dim_add(start, size_of(operand(concat_op, k), axis));
  Shape strides = whole->type->strides;
  const Type *type =
      strided_buffer_type(b->ctx, element_of(whole), shape_of(operand(concat_op, part)), strides);
  return subview(b, whole, dim_mul(start, strides.at[axis]), type);
}

// --- Parts that are written in place

static int64_t typical_count(const Bufferizer *z, const Value *value) {
  return typical_size(z->module, shape_product(z->ctx, shape_of(value)));
}

/// The whole then exists from the producer on, but never beside all its parts. That lowers the peak
/// unless something in between is large.
static bool is_small_between(const Bufferizer *z, const Op *producer, const Op *kernel) {
  enum { FURTHEST = 64 };
  int distance = 0;
  for (const Op *op = producer->next; op != kernel; op = op->next) {
    if (++distance > FURTHEST || has_trait(op, TRANSPARENT)) return false;
    FOR_EACH (value, op->results)
      if (find_value(plain_concat(kernel)->operands, value) < 0 &&
          2 * typical_count(z, value) > typical_count(z, result(kernel, 0)))
        return false;
  }
  return true;
}

bool can_write_part(const Bufferizer *z, const Op *kernel, const Value *part) {
  const Op *producer = defined_by(part, OP_KERNEL);
  return z->shares && producer && producer->parent == kernel->parent && part->users.count == 1 &&
         is_small_between(z, producer, kernel);
}

// --- Caches

/// Reshapes outside kernels and packed products rely on dense operands.
static bool takes_any_strides(const Value *value) {
  int returns = 0;
  FOR_EACH (user, value->users) {
    const Op *kernel = enclosing(user, OP_KERNEL);
    if (!kernel) kernel = enclosing(user, OP_PROCEDURE);
    if (!kernel && (user->kind != OP_RETURN || returns++)) return false;
    for (const Op *op = kernel; op; op = next_nested(op, kernel))
      if (op->kind == OP_PRODUCT || op->kind == OP_WINOGRAD) return false;
  }
  return true;
}

const Type *pitched_type(const Type *type, int axis, const Dim *pitch) {
  Shape strides = dense_strides(type->ctx, type->shape);
  for (int k = axis; k >= 0; k--) {
    strides.at[k] = pitch;
    pitch = dim_mul(pitch, type->shape.at[k]);
  }
  return strided_buffer_type(type->ctx, type->element, type->shape, strides);
}

static bool extends_input(const Bufferizer *z, const Op *concat_op) {
  return operand(concat_op, 0)->region == body_of(z->function);
}

static Op *question_of(const Op *kernel) {
  if (kernel->kind != OP_PROCEDURE) return NULL;
  FOR_OPS (op, body_of(kernel))
    if (op->kind == OP_IN_PLACE) return op;
  return NULL;
}

/// Tells callers, in the metadata, which input an output may share its memory with.
static void declare_cache(Bufferizer *z, int output, const Value *past) {
  Texts outputs = get_texts(z->function, "outputs"), old = get_texts(z->module, "metadata"),
        all = {0};
  if (output >= outputs.count || !past->name) return;
  FOR_EACH (text, old) PUSH(z->ctx->arena, all, text);
  PUSH(z->ctx->arena, all, arena_printf(z->ctx->arena, "cairn.cache:%s", outputs.items[output]));
  PUSH(z->ctx->arena, all, past->name);
  set_texts(z->module, "metadata", all);
}

int make_cache(Bufferizer *z, const Op *kernel, int output) {
  const Op *op = question_of(kernel) ? question_of(kernel) : plain_concat(kernel);
  if (!op || !extends_input(z, op) || !axis_of(op)) return -1;
  Value *past = operand(op, 0);
  if (!is_dense(past->type) || !takes_any_strides(past) || !takes_any_strides(result(kernel, 0)))
    return -1;

  declare_cache(z, output, past);
  Values *args = &body_of(z->function)->args;
  int symbols = count_symbols(*args);
  const char *name = arena_printf(z->ctx->arena, "%s.pitch", past->name ? past->name : "input");
  const Dim *pitch = add_symbol_arg(body_of(z->function), name, dim_constant(z->ctx, 0), NULL);
  for (int k = args->count - 1; k > symbols; k--) args->items[k] = args->items[k - 1];
  args->items[symbols] = dim_as_symbol(pitch);
  renumber(*args);
  past->type = pitched_type(past->type, axis_of(op) - 1, pitch);
  return axis_of(op) - 1;
}

/// Whether the past is not in the output already.
static Value *are_apart(Builder *b, Value *past, Value *present, int axis) {
  Value *same = emit_value(b, OP_SAME, VALUES(past, present), NO_DIMS, scalar_type(b->ctx, BOOL));
  Value *apart = unary(b, OP_NOT, same);
  if (axis) {
    const Dim *from = past->type->strides.at[axis - 1], *to = present->type->strides.at[axis - 1];
    Value *fine = binary(b, OP_OR, apart, holds_equal(b, from, to));
    fine = binary(b, OP_OR, fine, holds_equal(b, size_of(past, axis), number(b, 0)));
    const Dim *rows = shape_product(b->ctx, shape_slice(shape_of(past), 0, axis));
    fine = binary(b, OP_OR, fine, holds_le(b, rows, number(b, 1))); // which no stride lies between
    require(b, fine, "an input and an output share their memory, but have the strides {} and {}",
            DIMS(from, to));
  }
  return apart;
}

void answer_in_place(Bufferizer *z, Op *procedure, Values places) {
  Builder b = builder_before(procedure);
  for (Op *op; (op = question_of(procedure));) {
    Value *past = operand(op, 0), *present = places.items[0];
    bool may_share = extends_input(z, op) && defined_by(root_buffer(present), OP_OUTPUT);
    Value *apart = may_share ? are_apart(&b, past, present, axis_of(op)) : constant_bool(&b, true);
    if (may_share && is_needed_after(z, past, procedure))
      require(&b, apart, "an output cannot share the memory of an input that later nodes read",
              NO_DIMS);
    replace_op(op, unary(&b, OP_NOT, apart));
  }
}

// --- Copies

static void bring(Builder *b, const Op *kernel, Value *value, Mapping *mapping) {
  if (!is_defined_inside(value, kernel) || mapped_value(mapping, value) != value) return;
  Values inputs = inputs_of(value->op);
  FOR_EACH (input, inputs) bring(b, kernel, input, mapping);
  clone_op(b, value->op, mapping);
}

void emit_copy(Bufferizer *z, Builder *b, Value *from, Value *to) {
  Op *kernel = emit(b, OP_KERNEL, NO_VALUES, NO_DIMS);
  Builder inside = builder_at_end(body_of(kernel));
  Mapping mapping = {.ctx = z->ctx};
  if (is_tensor(from->type)) bring(&inside, parent_op(from->op), from, &mapping);
  Value *copy = emit_value(&inside, OP_COPY, VALUES(mapped_value(&mapping, from)), NO_DIMS,
                           tensor_in(to->type));
  set_flag(copy->op, "root");
  emit(&inside, OP_YIELD, VALUES(copy), NO_DIMS);
  add_result(kernel, copy->type);
  call_kernel(z, kernel, VALUES(to));
}

void copy_parts(Bufferizer *z, Op *kernel, Value *whole) {
  const Op *op = plain_concat(kernel);
  Builder b = builder_before(kernel);
  bool grows = map_get(&z->growing, result(kernel, 0));
  for (int k = grows ? 1 : 0; k < op->operands.count; k++) {
    Value *part = operand(op, k);
    if (map_get(&z->written_parts, part) == kernel) continue;
    bool is_past = !k && extends_input(z, op) && defined_by(whole, OP_OUTPUT);
    Op *branch = is_past ? begin_if(&b, are_apart(&b, part, whole, axis_of(op))) : NULL;
    emit_copy(z, &b, part, part_of(&b, whole, op, k));
    if (branch) end_if(&b, branch, NO_VALUES);
  }
  replace_op(kernel, whole);
}
