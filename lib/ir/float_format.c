// Exact conversions between double and the narrower float formats.
#include "ir/float_format.h"

#include <math.h>
#include <string.h>

enum { DOUBLE_MANTISSA_BITS = 52 };

static uint64_t mantissa_mask(const ElementInfo *format) {
  return (UINT64_C(1) << format->mantissa_bits) - 1;
}

static uint64_t magnitude_mask(const ElementInfo *format) {
  return ((UINT64_C(1) << format->bits) - 1) & ~float_sign_bit(format);
}

uint64_t float_sign_bit(const ElementInfo *format) {
  return format->style == FLOAT_EXPONENT ? 0 : UINT64_C(1) << (format->bits - 1);
}

uint64_t float_largest_code(const ElementInfo *format) {
  uint64_t all_ones = magnitude_mask(format);
  switch (format->style) {
  case FLOAT_IEEE: return all_ones - mantissa_mask(format) - 1;
  case FLOAT_FN:
  case FLOAT_EXPONENT: return all_ones - 1;
  default: return all_ones;
  }
}

uint64_t float_overflow_code(const ElementInfo *format) {
  return float_largest_code(format) + (format->style != FLOAT_FINITE);
}

uint64_t float_nan_code(const ElementInfo *format) {
  switch (format->style) {
  case FLOAT_IEEE: return float_overflow_code(format) | (mantissa_mask(format) + 1) / 2;
  case FLOAT_FINITE: return 0;
  default: return float_overflow_code(format);
  }
}

int float_least_exponent(const ElementInfo *format) {
  return (format->style != FLOAT_EXPONENT) - format->exponent_bias;
}

static uint64_t encode_nan(const ElementInfo *format, double nan) {
  uint64_t bits;
  memcpy(&bits, &nan, sizeof bits);
  uint64_t payload = bits >> (DOUBLE_MANTISSA_BITS - format->mantissa_bits) & mantissa_mask(format);
  bool fits = format->style == FLOAT_IEEE && payload;
  return fits ? float_overflow_code(format) | payload : float_nan_code(format);
}

static uint64_t encode_magnitude(const ElementInfo *format, double magnitude) {
  if (isinf(magnitude)) return float_overflow_code(format);
  int least = float_least_exponent(format);
  int exponent = magnitude < ldexp(1, least) ? least : ilogb(magnitude);
  // Counted in units of the last place, a significand that rounds up carries into the exponent.
  uint64_t units = (uint64_t)rint(ldexp(magnitude, format->mantissa_bits - exponent));
  uint64_t code = ((uint64_t)(exponent - least) << format->mantissa_bits) + units;
  if (format->style == FLOAT_EXPONENT && code) code--; // it spends no code on zero
  return code > float_largest_code(format) ? float_overflow_code(format) : code;
}

uint64_t float_encode(const ElementInfo *format, double value) {
  if (format->style == FLOAT_EXPONENT && value < 0) return float_nan_code(format);
  uint64_t code = isnan(value) ? encode_nan(format, value) : encode_magnitude(format, fabs(value));
  if (format->style == FLOAT_FNUZ && !code) return 0;
  return signbit(value) ? code | float_sign_bit(format) : code;
}

static double decode_magnitude(const ElementInfo *format, uint64_t code) {
  int least = float_least_exponent(format), exponent = (int)(code >> format->mantissa_bits);
  uint64_t mantissa = code & mantissa_mask(format);
  if (code > float_largest_code(format)) {
    if (format->style != FLOAT_IEEE) return NAN;
    uint64_t bits = UINT64_C(0x7ff) << DOUBLE_MANTISSA_BITS |
                    mantissa << (DOUBLE_MANTISSA_BITS - format->mantissa_bits);
    double special;
    memcpy(&special, &bits, sizeof special);
    return special;
  }
  exponent -= format->exponent_bias;
  if (exponent < least) return ldexp((double)mantissa, least - format->mantissa_bits);
  return ldexp((double)(mantissa + mantissa_mask(format) + 1), exponent - format->mantissa_bits);
}

double float_decode(const ElementInfo *format, uint64_t code) {
  bool negative = code & float_sign_bit(format);
  code &= magnitude_mask(format);
  if (format->style == FLOAT_FNUZ && negative && !code) return NAN;
  return copysign(decode_magnitude(format, code), negative ? -1 : 1);
}
