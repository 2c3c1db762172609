// What each arithmetic op takes and computes, on single values. Compiled code is tested against it.
#include <math.h>
#include <string.h>

#include "dialect/arith.h"

const char *elementwise_wants(OpKind kind, Element element) {
  bool known = element_name(element) && element != INDEX;
  bool integer = is_integer(element) && !is_storage(element);
  bool real = is_float(element) && !is_storage(element);
  bool ordered = integer || real || element == BOOL;
  switch (kind) {
  case OP_SELECT:
  case OP_BITCAST: return known ? NULL : "data";
  case OP_CAST: return known && element != STRING ? NULL : "numbers or bool";
  case OP_EQ:
  case OP_NE: return ordered || element == STRING ? NULL : "f32, f64, integers, bool or strings";
  case OP_ADD:
  case OP_MUL:
  case OP_MIN:
  case OP_MAX:
  case OP_LT:
  case OP_LE: return ordered ? NULL : "f32, f64, integers of 8 bits or more, or bool";
  case OP_SUB:
  case OP_DIV:
  case OP_REM:
  case OP_NEG:
  case OP_ABS:
  case OP_FMA: return integer || real ? NULL : "f32, f64 or integers of 8 bits or more";
  case OP_AND:
  case OP_OR:
  case OP_XOR:
  case OP_NOT: return integer || element == BOOL ? NULL : "integers of 8 bits or more, or bool";
  case OP_SHL:
  case OP_SHR: return integer ? NULL : "integers of 8 bits or more";
  default: return real ? NULL : "f32 or f64";
  }
}

static double (*const real_functions[OP_KIND_COUNT])(double) = {
    [OP_ABS] = fabs,  [OP_FLOOR] = floor, [OP_CEIL] = ceil,   [OP_ROUND] = rint,
    [OP_SQRT] = sqrt, [OP_EXP] = exp,     [OP_LOG] = log,     [OP_TANH] = tanh,
    [OP_ERF] = erf,   [OP_SIN] = sin,     [OP_COS] = cos,     [OP_TAN] = tan,
    [OP_ASIN] = asin, [OP_ACOS] = acos,   [OP_ATAN] = atan,   [OP_SINH] = sinh,
    [OP_COSH] = cosh, [OP_ASINH] = asinh, [OP_ACOSH] = acosh, [OP_ATANH] = atanh,
};

/// A double has enough bits that rounding its sum, product, quotient or root again, to f32, gives
/// what f32 arithmetic would.
static double fold_real(OpKind kind, Element element, const Scalar *operands) {
  double x = operands[0].real;
  if (real_functions[kind]) return real_functions[kind](x);
  if (kind == OP_NEG) return -x;
  double y = operands[1].real;
  switch (kind) {
  case OP_ADD: return x + y;
  case OP_SUB: return x - y;
  case OP_MUL: return x * y;
  case OP_DIV: return x / y;
  case OP_REM: return fmod(x, y);
  case OP_MIN: return isnan(x) || x < y ? x : y;
  case OP_MAX: return isnan(x) || x > y ? x : y;
  case OP_POW: return pow(x, y);
  default: break;
  }
  double addend = operands[2].real;
  return element == F32 ? fmaf((float)x, (float)y, (float)addend) : fma(x, y, addend);
}

static bool is_less(Element element, Scalar x, Scalar y) {
  if (is_float(element)) return x.real < y.real;
  return is_signed(element) ? x.integer < y.integer : (uint64_t)x.integer < (uint64_t)y.integer;
}

static bool is_equal(Element element, Scalar x, Scalar y) {
  return is_float(element) ? x.real == y.real : x.integer == y.integer;
}

static uint64_t quotient(Element element, uint64_t x, uint64_t y) {
  if (y == 0) return 0;
  if (!is_signed(element)) return x / y;
  return (int64_t)y == -1 ? -x : (uint64_t)((int64_t)x / (int64_t)y);
}

/// The result is yet to be wrapped to its type.
static uint64_t fold_integer(OpKind kind, Element element, const Scalar *operands) {
  uint64_t x = (uint64_t)operands[0].integer;
  uint64_t sign = is_signed(element) && operands[0].integer < 0 ? UINT64_MAX : 0;
  if (kind == OP_NOT) return element == BOOL ? !x : ~x;
  if (kind == OP_NEG) return -x;
  if (kind == OP_ABS) return sign ? -x : x;
  uint64_t y = (uint64_t)operands[1].integer;
  bool within_width = y < (uint64_t)element_info(element)->bits;
  switch (kind) {
  case OP_ADD: return x + y;
  case OP_SUB: return x - y;
  case OP_MUL: return x * y;
  case OP_DIV: return quotient(element, x, y);
  case OP_REM: return x - quotient(element, x, y) * y;
  case OP_MIN: return is_less(element, operands[0], operands[1]) ? x : y;
  case OP_MAX: return is_less(element, operands[0], operands[1]) ? y : x;
  case OP_AND: return x & y;
  case OP_OR: return x | y;
  case OP_XOR: return x ^ y;
  case OP_SHL: return within_width ? x << y : 0;
  case OP_SHR: return within_width ? (x ^ sign) >> y ^ sign : sign;
  default: return x * y + (uint64_t)operands[2].integer;
  }
}

static Scalar truth(bool value) { return (Scalar){.integer = value}; }

Scalar fold_scalar(OpKind kind, Element from, Element to, const Scalar *operands) {
  Scalar x = operands[0];
  switch (kind) {
  case OP_SELECT: return operands[x.integer ? 1 : 2];
  case OP_CAST: return scalar_cast(x, from, to);
  case OP_BITCAST: return scalar_of_bits(to, scalar_bits(from, x));
  case OP_EQ: return truth(is_equal(from, x, operands[1]));
  case OP_NE: return truth(!is_equal(from, x, operands[1]));
  case OP_LT: return truth(is_less(from, x, operands[1]));
  case OP_LE: return truth(is_less(from, x, operands[1]) || is_equal(from, x, operands[1]));
  default: break;
  }
  if (is_float(from)) return scalar_of_real(from, fold_real(kind, from, operands));
  return scalar_of_integer(from, (int64_t)fold_integer(kind, from, operands));
}

OpKind get_combiner(const Op *op) {
  static const OpKind combiners[] = {OP_ADD, OP_MUL, OP_MIN, OP_MAX, OP_AND, OP_OR};
  const char *name = get_text(op, "combine");
  for (int k = 0; k < COUNT_OF(combiners); k++)
    if (!strcmp(name, op_info(combiners[k])->name)) return combiners[k];
  return OP_KIND_COUNT;
}

void set_combiner(Op *op, OpKind kind) { set_text(op, "combine", op_info(kind)->name); }

Scalar identity_of(OpKind combiner, Element element) {
  switch (combiner) {
  case OP_MUL: return scalar_of_integer(element, 1);
  case OP_MIN: return scalar_highest(element);
  case OP_MAX: return scalar_lowest(element);
  case OP_AND: return scalar_of_integer(element, -1);
  default: return scalar_of_integer(element, 0);
  }
}
