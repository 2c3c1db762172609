// Operators that change the type of a tensor's elements, or nothing at all.
#include "frontends/onnx/ops/cast.h"

#include <math.h>

#include "frontends/onnx/ops/text.h"

static bool is_float8(Element e) { return is_float(e) && element_info(e)->bits == 8; }

static double largest_finite(Element e) {
  Scalar highest = scalar_highest(e);
  return (isinf(highest.real) ? scalar_of_bits(e, scalar_bits(e, highest) - 1) : highest).real;
}

Value *cast_saturating(Builder *b, Value *x, Element to) {
  if (is_float8(to))
    x = clamp(b, cast(b, x, element_of(x) == F64 ? F64 : F32), -largest_finite(to),
              largest_finite(to));
  return cast(b, x, to);
}

/// F8E8M0 is the exponent of an f32, so rounding is an addition that may carry into it.
static Value *cast_to_exponent(Node *node, Value *x, bool saturates) {
  enum { MANTISSA = 23, NOT_A_NUMBER = 255 };
  static const int64_t carries[] = {(1 << MANTISSA) - 1, 0, 1 << (MANTISSA - 1)};
  Builder *b = node->b;
  int mode = choice_attribute(node, "round_mode", CHOICES("up", "down", "nearest"));
  x = unary(b, OP_ABS, cast(b, x, F32));
  Value *bits = binary_int(b, OP_ADD, bitcast(b, x, U32), carries[mode]);
  Value *code = binary_int(b, OP_SHR, bits, MANTISSA);
  code = choose(b, binary_real(b, OP_LE, x, 0x1p-127), like(b, code, 0), code);
  code = binary_int(b, OP_MIN, code, NOT_A_NUMBER - saturates);
  code = choose(b, is_nan(b, x), like(b, code, NOT_A_NUMBER), code);
  return bitcast(b, cast(b, code, U8), F8E8M0);
}

static Value *convert(Node *node, Element to) {
  Builder *b = node->b;
  Value *x = input(node, 0);
  Element from = element_of(x);
  if (from == to) return x;
  if (to == STRING) return format_numbers(b, x);
  if (from == STRING) x = parse_numbers(b, x, to);
  bool saturates = int_attribute(node, "saturate", 1);
  if (to == F8E8M0) return cast_to_exponent(node, x, saturates);

  // What does not fit into a few bits wraps, as it does from an integer.
  if (is_float(from) && is_integer(to) && is_storage(to)) x = cast(b, x, I32);
  return saturates ? cast_saturating(b, x, to) : cast(b, x, to);
}

/// Before opset 6, the type is given by its name.
static Value *import_cast(Node *node) {
  required_attribute(node, "to");
  if (node->opset >= 6) return convert(node, element_attribute(node, "to", NO_ELEMENT));
  int position =
      choice_attribute(node, "to",
                       CHOICES("FLOAT", "UINT8", "INT8", "UINT16", "INT16", "INT32", "INT64",
                               "STRING", "BOOL", "FLOAT16", "DOUBLE", "UINT32", "UINT64"));
  return convert(node, F32 + position);
}

static Value *import_cast_like(Node *node) { return convert(node, element_of(input(node, 1))); }

static Value *import_bit_cast(Node *node) {
  Builder *b = node->b;
  required_attribute(node, "to");
  Value *x = input(node, 0);
  Element from = element_of(x), to = element_attribute(node, "to", NO_ELEMENT);
  int bits = from == BOOL ? 8 : element_info(from)->bits;
  if (from == STRING || to == STRING || bits != (to == BOOL ? 8 : element_info(to)->bits))
    return reject(node, "the bits of %s cannot be read as %s", element_name(from),
                  element_name(to));
  // In memory, these keep the rest of their byte in a set form, which only a cast sees to.
  if (to == BOOL || (bits < 8 && is_integer(to))) return cast(b, bitcast(b, x, U8), to);
  return bitcast(b, bits < 8 && is_integer(from) ? cast(b, x, bits == 4 ? U4 : U2) : x, to);
}

static Value *import_identity(Node *node) {
  set_datum(node, 0, datum_input(node, 0));
  return NULL;
}

const Operator cast_operators[] = {
    OPERATOR("BitCast", 1, 1, import_bit_cast),
    OPERATOR("Cast", 1, 1, import_cast),
    OPERATOR("CastLike", 2, 2, import_cast_like),
    OPERATOR("Identity", 1, 1, import_identity, .takes_maps = true),
    // ONNX Runtime marks copies between devices with these, in the graphs that it saves.
    OPERATOR("MemcpyFromHost", 1, 1, import_identity),
    OPERATOR("MemcpyToHost", 1, 1, import_identity),
    {0},
};
