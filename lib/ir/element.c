// The table of element types, and conversions of single values.
#include "ir/element.h"

#include <math.h>
#include <string.h>

#include "ir/float_format.h"

#define PLAIN(text, class, width, size, as)                                                        \
  {.name = (text), .category = (class), .bits = (width), .bytes = (size), .wide = (as)}
#define FLOAT(text, width, as, mantissa, bias, style)                                              \
  {text, CLASS_FLOAT, width, ((width) + 7) / 8, as, mantissa, bias, style}

static const ElementInfo elements[ELEMENT_END] = {
    [BOOL] = PLAIN("bool", CLASS_OTHER, 1, 1, BOOL),
    [STRING] = PLAIN("string", CLASS_OTHER, 64, 8, STRING),
    [INDEX] = PLAIN("index", CLASS_OTHER, 64, 8, INDEX),
    [I2] = PLAIN("i2", CLASS_SIGNED, 2, 1, I8),
    [I4] = PLAIN("i4", CLASS_SIGNED, 4, 1, I8),
    [I8] = PLAIN("i8", CLASS_SIGNED, 8, 1, I8),
    [I16] = PLAIN("i16", CLASS_SIGNED, 16, 2, I16),
    [I32] = PLAIN("i32", CLASS_SIGNED, 32, 4, I32),
    [I64] = PLAIN("i64", CLASS_SIGNED, 64, 8, I64),
    [U2] = PLAIN("u2", CLASS_UNSIGNED, 2, 1, U8),
    [U4] = PLAIN("u4", CLASS_UNSIGNED, 4, 1, U8),
    [U8] = PLAIN("u8", CLASS_UNSIGNED, 8, 1, U8),
    [U16] = PLAIN("u16", CLASS_UNSIGNED, 16, 2, U16),
    [U32] = PLAIN("u32", CLASS_UNSIGNED, 32, 4, U32),
    [U64] = PLAIN("u64", CLASS_UNSIGNED, 64, 8, U64),
    [F4E2M1] = FLOAT("f4e2m1", 4, F32, 1, 1, FLOAT_FINITE),
    [F6E2M3] = FLOAT("f6e2m3", 6, F32, 3, 1, FLOAT_FINITE),
    [F6E3M2] = FLOAT("f6e3m2", 6, F32, 2, 3, FLOAT_FINITE),
    [F8E4M3FN] = FLOAT("f8e4m3fn", 8, F32, 3, 7, FLOAT_FN),
    [F8E4M3FNUZ] = FLOAT("f8e4m3fnuz", 8, F32, 3, 8, FLOAT_FNUZ),
    [F8E5M2] = FLOAT("f8e5m2", 8, F32, 2, 15, FLOAT_IEEE),
    [F8E5M2FNUZ] = FLOAT("f8e5m2fnuz", 8, F32, 2, 16, FLOAT_FNUZ),
    [F8E8M0] = FLOAT("f8e8m0", 8, F32, 0, 127, FLOAT_EXPONENT),
    [F16] = FLOAT("f16", 16, F32, 10, 15, FLOAT_IEEE),
    [BF16] = FLOAT("bf16", 16, F32, 7, 127, FLOAT_IEEE),
    [F32] = FLOAT("f32", 32, F32, 23, 127, FLOAT_IEEE),
    [F64] = FLOAT("f64", 64, F64, 52, 1023, FLOAT_IEEE),
};

const ElementInfo *element_info(Element element) {
  return &elements[(unsigned)element < ELEMENT_END ? element : NO_ELEMENT];
}

Element element_named(const char *name, size_t length) {
  for (Element element = NO_ELEMENT; element < ELEMENT_END; element++) {
    const char *known = elements[element].name;
    if (known && strlen(known) == length && !memcmp(known, name, length)) return element;
  }
  return NO_ELEMENT;
}

static uint64_t low_bits(int count) { return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX; }

static Scalar wrap(Element element, uint64_t bits) {
  if (element == BOOL) return (Scalar){.integer = bits != 0};
  uint64_t mask = low_bits(element_info(element)->bits);
  bool negative = is_signed(element) && (bits & mask) > mask / 2;
  return (Scalar){.integer = (int64_t)(negative ? bits | ~mask : bits & mask)};
}

static double round_real(Element element, double value) {
  if (isnan(value)) value = copysign(NAN, value);
  if (element == F64) return value;
  if (element == F32) return (float)value;
  return float_decode(element_info(element), float_encode(element_info(element), value));
}

static Scalar saturate(Element element, double value) {
  Scalar lowest = scalar_lowest(element), highest = scalar_highest(element);
  if (isnan(value)) return (Scalar){.integer = 0};
  if (value <= scalar_real(element, lowest)) return lowest;
  if (value >= scalar_real(element, highest)) return highest;
  return (Scalar){.integer = element == U64 ? (int64_t)(uint64_t)value : (int64_t)value};
}

/// A double that rounds to every narrower format as the integer itself would: the bits that may
/// not fit are replaced by one that says whether any was set.
static double sticky_real(Element element, Scalar value) {
  double nearest = scalar_real(element, value);
  if (fabs(nearest) < 0x1p53) return nearest;
  if (value.integer & 0x7ff) value.integer = (value.integer & ~INT64_C(0x7ff)) | 0x800;
  return scalar_real(element, value);
}

Scalar scalar_cast(Scalar value, Element from, Element to) {
  if (from == to) return value;
  if (is_float(from)) return scalar_of_real(to, value.real);
  if (!is_float(to)) return wrap(to, (uint64_t)value.integer);
  return scalar_of_real(to, to == F64 ? scalar_real(from, value) : sticky_real(from, value));
}

Scalar scalar_of_real(Element element, double value) {
  if (is_float(element)) return (Scalar){.real = round_real(element, value)};
  if (element == BOOL) return (Scalar){.integer = value != 0};
  return saturate(is_integer(element) ? element : I64, value);
}

Scalar scalar_of_integer(Element element, int64_t value) {
  return scalar_cast((Scalar){.integer = value}, I64, element);
}

double scalar_real(Element element, Scalar value) {
  if (is_float(element)) return value.real;
  return element == U64 ? (double)(uint64_t)value.integer : (double)value.integer;
}

Scalar scalar_lowest(Element element) {
  const ElementInfo *info = element_info(element);
  if (is_signed(element)) return (Scalar){.integer = -scalar_highest(element).integer - 1};
  if (!is_float(element)) return (Scalar){.integer = 0};
  if (info->style == FLOAT_EXPONENT) return (Scalar){.real = float_decode(info, 0)};
  return (Scalar){.real = -scalar_highest(element).real};
}

Scalar scalar_highest(Element element) {
  const ElementInfo *info = element_info(element);
  if (!is_float(element))
    return (Scalar){.integer = (int64_t)low_bits(info->bits - is_signed(element))};
  if (info->style == FLOAT_IEEE) return (Scalar){.real = INFINITY};
  return (Scalar){.real = float_decode(info, float_largest_code(info))};
}

typedef union Single {
  float real;
  uint32_t bits;
} Single;

// For f32, the machine's conversion is much the faster, but would alter a signalling NaN.

uint64_t scalar_bits(Element element, Scalar value) {
  if (!is_float(element) || element == F64)
    return (uint64_t)value.integer & low_bits(8 * element_bytes(element));
  if (element == F32 && !isnan(value.real)) return (Single){.real = (float)value.real}.bits;
  return float_encode(element_info(element), value.real);
}

Scalar scalar_of_bits(Element element, uint64_t bits) {
  bits &= low_bits(8 * element_bytes(element));
  if (!is_float(element) || element == F64) return wrap(element, bits);
  Single single = {.bits = (uint32_t)bits};
  if (element == F32 && !isnan(single.real)) return (Scalar){.real = single.real};
  return (Scalar){.real = float_decode(element_info(element), bits)};
}

// Arrays are little-endian, as they are in ONNX and on every target.

Scalar scalar_load(Element element, const void *array, int64_t position) {
  int size = element_bytes(element);
  const uint8_t *bytes = (const uint8_t *)array + position * size;
  uint64_t bits = 0;
  for (int k = 0; k < size; k++) bits |= (uint64_t)bytes[k] << 8 * k;
  return scalar_of_bits(element, bits);
}

void scalar_store(Element element, void *array, int64_t position, Scalar value) {
  int size = element_bytes(element);
  uint8_t *bytes = (uint8_t *)array + position * size;
  uint64_t bits = scalar_bits(element, value);
  for (int k = 0; k < size; k++) bytes[k] = (uint8_t)(bits >> 8 * k);
}
