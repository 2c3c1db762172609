// legalize-types: turns storage types and strings into the integers that hold them in memory, and
// casts from and to them into arithmetic.
//
//   %h = loop.load %x [i] : bf16          %h = loop.load %x [i] : u16
//   %f = cast %h : f32              =>    %w = cast %h : u32
//                                         %s = shl %w, %sixteen : u32
//                                         %f = bitcast %s : f32
//
// The model's inputs and outputs keep their types, which calls check and report, and are reached
// through views.
#include "dialect/loop.h"
#include "dialect/target.h"
#include "passes/legalize/scalar_code.h"
#include "passes/passes.h"

static Element legal_element(Element element) {
  if (element != STRING && !is_storage(element)) return element;
  return is_integer(element) ? element_info(element)->wide : unsigned_like(element);
}

static const Type *legal_type(const Type *type) {
  Element legal = legal_element(type->element);
  return legal == type->element ? type : type_with_element(type, legal);
}

/// Extends a type of fewer than 8 bits over its byte.
static Value *wrap_byte(Builder *b, Value *byte, Element element) {
  int spare_bits = 8 - element_info(element)->bits;
  if (spare_bits <= 0 || element == BOOL) return byte;
  if (!is_signed(element)) return binary_int(b, OP_AND, byte, 0xff >> spare_bits);
  return binary_int(b, OP_SHR, binary_int(b, OP_SHL, byte, spare_bits), spare_bits);
}

// In these two, x and the result have the legal types of `from` and `to`.

static Value *legal_cast(Builder *b, Value *x, Element from, Element to) {
  if (from == to) return x;
  bool is_half = (from == F16 && to == F32) || (from == F32 && to == F16);
  if (is_half && target_has_half(target_of(enclosing(b->before, OP_MODULE)))) {
    Value *converted =
        emit_value(b, OP_CAST, VALUES(x), NO_DIMS, type_with_element(x->type, legal_element(to)));
    set_flag(converted->op, "half");
    return converted;
  }
  if (is_float(from) && is_storage(from)) x = decode_float(b, x, from);
  if (is_float(to) && is_storage(to)) return encode_float(b, x, to);
  if (is_float(from) && is_integer(to)) return saturating_cast(b, x, to);
  return wrap_byte(b, cast(b, x, legal_element(to)), to);
}

static Value *legal_bitcast(Builder *b, Value *x, Element to) {
  // Between integers of one size a cast keeps the bits, and unlike a bitcast it takes bool.
  bool real = is_float(element_of(x)) || is_float(legal_element(to));
  return wrap_byte(b, (real ? bitcast : cast)(b, x, legal_element(to)), to);
}

static void legalize_values(Values values) {
  FOR_EACH (value, values) value->type = legal_type(value->type);
}

static void reach_through_view(Builder b, Value *buffer) {
  if (legal_type(buffer->type) == buffer->type) return;
  Ops users = {0};
  FOR_EACH (user, buffer->users) {
    if (user->kind != OP_SUBVIEW && user->kind != OP_RETURN) PUSH(b.ctx->arena, users, user);
  }
  if (!users.count) return;
  Value *view =
      emit_value(&b, OP_SUBVIEW, VALUES(buffer), DIMS(number(&b, 0)), legal_type(buffer->type));
  FOR_EACH (user, users) {
    for (int k = 0; k < user->operands.count; k++)
      if (operand(user, k) == buffer) set_operand(user, k, view);
  }
}

static void legalize_definitions(Op *op) {
  if (op->kind == OP_FUNC && has_attr(op, "entry")) {
    FOR_EACH (input, body_of(op)->args) reach_through_view(builder_at_start(body_of(op)), input);
    return;
  }
  if (op->kind == OP_OUTPUT) {
    reach_through_view(builder_after(op), result(op, op->results.count - 1));
    return;
  }
  if (op->kind == OP_CONSTANT && is_storage(element_of(result(op, 0)))) {
    Element element = element_of(result(op, 0)), legal = legal_element(element);
    uint64_t bits = scalar_bits(element, get_scalar(op, "value", element));
    set_scalar(op, "value", legal, scalar_of_bits(legal, bits));
  }
  legalize_values(op->results);
  for (int k = 0; k < op->info->regions; k++) legalize_values(op->regions[k].args);
}

typedef struct Conversion {
  Op *op;
  Element from, to;
} Conversion;

static void run_legalize_types(PassRun *run) {
  Ops ops = nested_ops(run->module);
  VEC(Conversion) conversions = {0};
  FOR_EACH (op, ops) {
    if (op->kind != OP_CAST && op->kind != OP_BITCAST) continue;
    Element from = element_of(operand(op, 0)), to = element_of(result(op, 0));
    if (legal_element(from) != from || legal_element(to) != to)
      PUSH(run->ctx->arena, conversions, (Conversion){op, from, to});
  }
  FOR_EACH (op, ops) legalize_definitions(op);
  FOR_EACH (conversion, conversions) {
    Builder b = builder_before(conversion.op);
    Value *x = operand(conversion.op, 0);
    replace_op(conversion.op, conversion.op->kind == OP_CAST
                                  ? legal_cast(&b, x, conversion.from, conversion.to)
                                  : legal_bitcast(&b, x, conversion.to));
  }
}

const Pass legalize_types_pass = {
    .name = "legalize-types",
    .summary = "Turn storage types and strings into integers, and their casts into arithmetic",
    .takes = AT(LOOP),
    .run = run_legalize_types,
};
