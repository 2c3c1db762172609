// Arithmetic, with none of C's undefined cases: integers wrap by way of an unsigned type, and
// earlier passes have guarded divisions, shifts and casts.

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "dialect/loop.h"
#include "target/c/writer.h"

static const char *const operators[OP_KIND_COUNT] = {
    [OP_ADD] = "+", [OP_SUB] = "-", [OP_MUL] = "*", [OP_DIV] = "/",  [OP_REM] = "%",
    [OP_AND] = "&", [OP_OR] = "|",  [OP_XOR] = "^", [OP_SHL] = "<<", [OP_SHR] = ">>",
    [OP_EQ] = "==", [OP_NE] = "!=", [OP_LT] = "<",  [OP_LE] = "<=",
};

/// The other functions of libm have the names of their ops.
static const char *const functions[OP_KIND_COUNT] = {
    [OP_ABS] = "fabs", [OP_ROUND] = "rint", [OP_REM] = "fmod"};

static const char *wrapping(Writer *w, Element element, const char *x, int kind, const char *y) {
  const char *wide = element_bytes(element) == 8 ? "uint64_t" : "uint32_t";
  return format(w, "(%s)((%s)%s %s (%s)%s)", c_element(element), wide, x, operators[kind], wide, y);
}

static const char *extremum(Writer *w, const Op *op, const char *x, const char *y) {
  const char *first_wins = format(w, "%s %c %s", x, op->kind == OP_MIN ? '<' : '>', y);
  if (is_float(element_of(operand(op, 0))) && !has_attr(op, "ignores_nan"))
    first_wins = format(w, "%s || isnan(%s)", first_wins, x);
  return format(w, "%s ? %s : %s", first_wins, x, y);
}

static const char *reinterpret(Writer *w, Element from, Element to, const char *x) {
  if (is_float(from) == is_float(to)) return format(w, "(%s)%s", c_element(to), x);
  if (is_float(to)) return format(w, "%s(%s)", routine(w, to == F32 ? "f32_of" : "f64_of"), x);
  return format(w, "(%s)%s(%s)", c_element(to),
                routine(w, from == F32 ? "bits_of_f32" : "bits_of_f64"), x);
}

static const char *convert(Writer *w, const Op *op, const char *x) {
  Element from = element_of(operand(op, 0)), to = element_of(result(op, 0));
  if (to == BOOL) return format(w, "%s != 0", x);
  if (op->kind == OP_BITCAST) return reinterpret(w, from, to, x);
  const char *cast = format(w, "(%s)%s", c_element(to), x);
  // A NaN may get here if the result then goes unused.
  return is_float(from) && !is_float(to) ? format(w, "isnan(%s) ? 0 : %s", x, cast) : cast;
}

static const char *on_reals(Writer *w, const Op *op, Texts operands) {
  const char **x = operands.items;
  if (op->kind == OP_NEG) return format(w, "-%s", x[0]);
  if (op->kind == OP_FMA) return format(w, "%s * %s + %s", x[0], x[1], x[2]);
  if (operators[op->kind] && !functions[op->kind])
    return format(w, "%s %s %s", x[0], operators[op->kind], x[1]);
  return format(w, "%s%s(%s)", functions[op->kind] ? functions[op->kind] : op->info->name,
                element_of(operand(op, 0)) == F32 ? "f" : "", join(w, operands));
}

static const char *on_integers(Writer *w, const Op *op, const char **x) {
  Element element = element_of(operand(op, 0));
  switch (op->kind) {
  case OP_NOT: return format(w, element == BOOL ? "!%s" : "~%s", x[0]);
  case OP_NEG: return wrapping(w, element, "0", OP_SUB, x[0]);
  case OP_ABS:
    if (!is_signed(element)) return x[0];
    return format(w, "%s < 0 ? %s : %s", x[0], wrapping(w, element, "0", OP_SUB, x[0]), x[0]);
  case OP_FMA: return wrapping(w, element, wrapping(w, element, x[0], OP_MUL, x[1]), OP_ADD, x[2]);
  case OP_SHL: return wrapping(w, element, x[0], OP_SHL, x[1]);
  case OP_SHR: return format(w, "(%s)%s >> %s", c_element(element), x[0], x[1]);
  case OP_ADD:
  case OP_SUB:
  case OP_MUL:
    if (!has_attr(op, "exact")) return wrapping(w, element, x[0], op->kind, x[1]);
    break;
  default: break;
  }
  return format(w, "%s %s %s", x[0], operators[op->kind], x[1]);
}

/// Compilers warn of an integer that is compared with itself.
static const char *with_itself(const Op *op, const char *x) {
  if (op->kind == OP_MIN || op->kind == OP_MAX) return x;
  if (op->kind == OP_EQ || op->kind == OP_LE) return "true";
  return op->kind == OP_NE || op->kind == OP_LT ? "false" : NULL;
}

static const char *on_elements(Writer *w, const Op *op) {
  Texts operands = c_flow(w, op, 0, 0);
  const char **x = operands.items;
  bool is_real = is_float(element_of(operand(op, 0)));
  if (!is_real && operands.count == 2 && !strcmp(x[0], x[1]) && with_itself(op, x[0]))
    return format(w, "((void)%s, %s)", x[0], with_itself(op, x[0]));
  switch (op->kind) {
  case OP_SELECT: return format(w, "%s ? %s : %s", x[0], x[1], x[2]);
  case OP_CAST:
  case OP_BITCAST: return convert(w, op, x[0]);
  case OP_MIN:
  case OP_MAX: return extremum(w, op, x[0], x[1]);
  default: return is_real ? on_reals(w, op, operands) : on_integers(w, op, x);
  }
}

static const char *real_literal(Writer *w, Element element, Scalar value) {
  if (isinf(value.real)) return value.real < 0 ? "(-INFINITY)" : "INFINITY";
  if (isnan(value.real))
    return reinterpret(w, U64, element, format(w, "0x%" PRIx64 "u", scalar_bits(element, value)));
  char *digits = (char *)format(w, "%.*g", element == F32 ? 9 : 17, value.real);
  for (char *at = digits; (at = strchr(at, ','));) *at = '.'; // whatever the locale
  const char *literal =
      format(w, "%s%s%s", digits, strpbrk(digits, ".e") ? "" : ".0", element == F32 ? "f" : "");
  return signbit(value.real) ? format(w, "(%s)", literal) : literal;
}

/// Most constants stand in for their names. Narrow and extreme ones would bring warnings of
/// comparisons that are always true.
static void write_constant(Writer *w, const Op *op) {
  const Value *value = result(op, 0);
  Element element = element_of(value);
  Scalar scalar = get_scalar(op, "value", element);
  const char *literal =
      is_float(element) ? real_literal(w, element, scalar) : c_integer(w, element, scalar.integer);
  bool is_plain = is_float(element) ? isfinite(scalar.real)
                                    : (element == I32 || element == I64) &&
                                          scalar.integer > INT16_MIN && scalar.integer < INT16_MAX;

  if (!is_plain) {
    define(w, value, literal);
    return;
  }
  c_type(w, value->type);
  map_put(w->arena, &w->names, value, literal);
}

static const char *all_nonnegative(Writer *w, const Op *op) {
  Text all = {.arena = w->arena};
  FOR_EACH (dim, op->dims) text_printf(&all, "%s%s >= 0", all.length ? " && " : "", c_dim(w, dim));
  return all.length ? text_string(&all) : "true";
}

static const char *expression(Writer *w, const Op *op) {
  if (has_trait(op, ELEMENTWISE)) return on_elements(w, op);
  switch (op->kind) {
  case OP_DIM:
    return format(w, "(%s)%s", c_type(w, result(op, 0)->type), c_dim(w, op->dims.items[0]));
  case OP_BIND: return convert(w, op, c_operand(w, op, 0));
  case OP_HOLDS: return all_nonnegative(w, op);
  // What is left of vectors with one lane.
  case OP_SPLAT:
  case OP_FOLD: return c_operand(w, op, 0);
  case OP_IOTA: return "0";
  case OP_MASK: return format(w, "%s > 0", c_dim(w, op->dims.items[0]));
  default: return NULL;
  }
}

bool write_arithmetic(Writer *w, const Op *op) {
  if (op->kind == OP_CONSTANT) {
    write_constant(w, op);
    return true;
  }
  const char *text = op->results.count == 1 ? expression(w, op) : NULL;
  if (text) define(w, result(op, 0), text);
  return text;
}
