// Like ONNX's files and every target of Cairn's, this takes memory to be little-endian.
#include "tensor.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "label.h"

_Static_assert(sizeof(Number) > sizeof(uint64_t), "a Number must hold any 64-bit integer");

typedef enum Category { UNSIGNED, SIGNED, FLOAT } Category;

typedef struct Format {
  Category category;
  int bits;
  // The rest is for the floats that C has no type for.
  int mantissa_bits, bias;
  unsigned largest;  // the bits of the largest finite value
  bool has_infinity; // next after the largest. Any other bits past the largest are a NaN
  bool nan_is_minus_zero;
} Format;

static const Format formats[] = {
    [CAIRN_BOOL] = {UNSIGNED, .bits = 8},
    [CAIRN_U2] = {UNSIGNED, .bits = 2},
    [CAIRN_U4] = {UNSIGNED, .bits = 4},
    [CAIRN_U8] = {UNSIGNED, .bits = 8},
    [CAIRN_U16] = {UNSIGNED, .bits = 16},
    [CAIRN_U32] = {UNSIGNED, .bits = 32},
    [CAIRN_U64] = {UNSIGNED, .bits = 64},
    [CAIRN_I2] = {SIGNED, .bits = 2},
    [CAIRN_I4] = {SIGNED, .bits = 4},
    [CAIRN_I8] = {SIGNED, .bits = 8},
    [CAIRN_I16] = {SIGNED, .bits = 16},
    [CAIRN_I32] = {SIGNED, .bits = 32},
    [CAIRN_I64] = {SIGNED, .bits = 64},
    [CAIRN_STRING] = {UNSIGNED, .bits = 64},
    [CAIRN_F32] = {FLOAT, .bits = 32},
    [CAIRN_F64] = {FLOAT, .bits = 64},
    [CAIRN_F16] = {FLOAT, 16, 10, 15, 0x7bff, .has_infinity = true},
    [CAIRN_BF16] = {FLOAT, 16, 7, 127, 0x7f7f, .has_infinity = true},
    [CAIRN_F8E5M2] = {FLOAT, 8, 2, 15, 0x7b, .has_infinity = true},
    [CAIRN_F8E5M2FNUZ] = {FLOAT, 8, 2, 16, 0x7f, .nan_is_minus_zero = true},
    [CAIRN_F8E4M3FNUZ] = {FLOAT, 8, 3, 8, 0x7f, .nan_is_minus_zero = true},
    [CAIRN_F8E4M3FN] = {FLOAT, 8, 3, 7, .largest = 0x7e},
    [CAIRN_F6E2M3] = {FLOAT, 6, 3, 1, .largest = 0x1f},
    [CAIRN_F6E3M2] = {FLOAT, 6, 2, 3, .largest = 0x1f},
    [CAIRN_F4E2M1] = {FLOAT, 4, 1, 1, .largest = 0x7},
    [CAIRN_F8E8M0] = {FLOAT, 8, 0, 127, .largest = 0xfe}, // a power of two: no sign and no zero
};

int dtype_bits(int32_t dtype) { return formats[dtype].bits; }
bool dtype_is_float(int32_t dtype) { return formats[dtype].category == FLOAT; }
bool dtype_is_signed_integer(int32_t dtype) { return formats[dtype].category == SIGNED; }

// --- Memory

void *allocate_aligned(size_t size) {
  void *block;
  return posix_memalign(&block, CAIRN_ALIGNMENT, size ? size : 1) ? NULL : block;
}

bool tensor_check_shape(const cairn_tensor *tensor, Problem *problem) {
  // Counted at the widest type, so that no conversion overflows.
  int64_t bytes = sizeof(uint64_t);
  for (int axis = 0; axis < tensor->rank; axis++) {
    if (tensor->shape[axis] < 0)
      return refuse(problem, "%s has a negative size", tensor_label(tensor).text);
    if (tensor->shape[axis] && __builtin_mul_overflow(bytes, tensor->shape[axis], &bytes))
      return refuse(problem, "%s is too large", tensor_label(tensor).text);
  }
  return true;
}

size_t tensor_count(const cairn_tensor *tensor) {
  size_t count = 1;
  for (int axis = 0; axis < tensor->rank; axis++) count *= (size_t)tensor->shape[axis];
  return count;
}

size_t tensor_bytes(const cairn_tensor *tensor) {
  return tensor_count(tensor) * cairn_dtype_size(tensor->dtype);
}

bool tensor_allocate(cairn_tensor *tensor, Problem *problem) {
  if (!tensor_check_shape(tensor, problem)) return false;
  tensor->data = allocate_aligned(tensor_bytes(tensor));
  return tensor->data || refuse(problem, "there is no memory for %s, which takes %s",
                                tensor_label(tensor).text, bytes_label(tensor_bytes(tensor)).text);
}

char *tensor_allocate_strings(cairn_tensor *tensor, size_t bytes, Problem *problem) {
  tensor->data = allocate_aligned(tensor_bytes(tensor) + bytes);
  if (!tensor->data) out_of_memory(problem);
  return tensor->data ? (char *)tensor->data + tensor_bytes(tensor) : NULL;
}

bool value_allocate_items(cairn_value *value, int32_t kind, size_t count, Problem *problem) {
  value->kind = kind;
  value->items = calloc(count + 1, sizeof *value);
  value->count = value->items ? (int32_t)count : 0;
  return value->items || out_of_memory(problem);
}

void value_free(cairn_value *value) {
  for (int k = 0; k < value->count; k++) value_free(&value->items[k]);
  free(value->items);
  free(value->tensor.data);
}

// --- Small floats

static unsigned sign_bit(const Format *format) {
  return format->mantissa_bits ? 1U << (format->bits - 1) : 0;
}

/// Of bits with no sign, taken as a finite value even past the largest.
static double magnitude_of(const Format *format, unsigned bits) {
  unsigned one = 1U << format->mantissa_bits;
  int exponent = (int)(bits / one);
  int scale = -format->bias - format->mantissa_bits;
  bool is_subnormal = !exponent && format->mantissa_bits;
  return is_subnormal ? ldexp(bits, 1 + scale) : ldexp(one + bits % one, exponent + scale);
}

static double decode_small(const Format *format, unsigned bits) {
  unsigned rest = bits & ~sign_bit(format);
  double sign = bits == rest ? 1 : -1;
  if (format->nan_is_minus_zero && bits == sign_bit(format)) return NAN;
  if (rest <= format->largest) return sign * magnitude_of(format, rest);
  return format->has_infinity && rest == format->largest + 1 ? sign * INFINITY : NAN;
}

/// Magnitudes grow with their bits, so a search finds the nearest. Ties go to even bits.
static unsigned nearest_bits(const Format *format, Number magnitude) {
  unsigned low = 0, high = format->largest + 1;
  while (low < high) {
    unsigned middle = (low + high) / 2;
    double boundary = (magnitude_of(format, middle) + magnitude_of(format, middle + 1)) / 2;
    if (magnitude > boundary || (magnitude == boundary && middle % 2))
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

static bool encode_small(const Format *format, Number number, unsigned *bits) {
  if (isnan(number)) {
    *bits = format->nan_is_minus_zero ? sign_bit(format) : (1U << format->bits) - 1;
    return isnan(decode_small(format, *bits));
  }
  unsigned rest = nearest_bits(format, fabsl(number));
  bool keeps_sign = signbit(number) && (rest || !format->nan_is_minus_zero);
  *bits = keeps_sign ? rest | sign_bit(format) : rest;
  if (number < 0 && !sign_bit(format)) return false;
  return rest <= format->largest || (isinf(number) && format->has_infinity);
}

// --- Elements

/// The low bits that the format has, extended by its sign if it is a signed integer.
static uint64_t extend(const Format *format, uint64_t bits) {
  uint64_t top = UINT64_C(1) << (format->bits - 1);
  bits &= top | (top - 1);
  return format->category == SIGNED ? (bits ^ top) - top : bits;
}

void tensor_set_bits(cairn_tensor *tensor, size_t position, uint64_t bits) {
  size_t size = cairn_dtype_size(tensor->dtype);
  bits = tensor->dtype == CAIRN_BOOL ? bits != 0 : extend(&formats[tensor->dtype], bits);
  memcpy((char *)tensor->data + position * size, &bits, size);
}

Number tensor_get(const cairn_tensor *tensor, size_t position) {
  if (tensor->dtype == CAIRN_F32) return ((const float *)tensor->data)[position];
  if (tensor->dtype == CAIRN_F64) return ((const double *)tensor->data)[position];
  const Format *format = &formats[tensor->dtype];
  size_t size = cairn_dtype_size(tensor->dtype);
  uint64_t bits = 0;
  memcpy(&bits, (const char *)tensor->data + position * size, size);
  bits = extend(format, bits);
  if (format->category == FLOAT) return decode_small(format, (unsigned)bits);
  return format->category == SIGNED ? (Number)(int64_t)bits : (Number)bits;
}

bool tensor_set(cairn_tensor *tensor, size_t position, Number number) {
  const Format *format = &formats[tensor->dtype];
  if (tensor->dtype == CAIRN_F32) {
    ((float *)tensor->data)[position] = (float)number;
    return !isinf((float)number) || isinf(number);
  }
  if (tensor->dtype == CAIRN_F64) {
    ((double *)tensor->data)[position] = (double)number;
    return true;
  }
  if (format->category == FLOAT) {
    unsigned bits;
    bool fits = encode_small(format, number, &bits);
    tensor_set_bits(tensor, position, bits);
    return fits;
  }
  tensor_set_bits(tensor, position, number < 0 ? (uint64_t)(int64_t)number : (uint64_t)number);
  return tensor_get(tensor, position) == number;
}

bool tensor_convert(cairn_tensor *tensor, int32_t dtype, Problem *problem) {
  if (tensor->dtype == CAIRN_STRING || dtype == CAIRN_STRING)
    return refuse(problem, "its type is %s, which is not converted to %s",
                  cairn_dtype_name(tensor->dtype), cairn_dtype_name(dtype));
  bool may_round = dtype_is_float(tensor->dtype);
  if (may_round && !dtype_is_float(dtype))
    return refuse(problem, "its type is %s, and floats are not converted to %s",
                  cairn_dtype_name(tensor->dtype), cairn_dtype_name(dtype));
  cairn_tensor result = *tensor;
  result.dtype = dtype;
  if (!tensor_allocate(&result, problem)) return false;
  for (size_t i = 0, count = tensor_count(tensor); i < count; i++) {
    Number number = tensor_get(tensor, i);
    if (tensor_set(&result, i, number) && (may_round || tensor_get(&result, i) == number)) continue;
    free(result.data);
    return refuse(problem, "element %zu is %.*Lg, which does not fit in %s", i, may_round ? 6 : 20,
                  number, cairn_dtype_name(dtype));
  }
  free(tensor->data);
  *tensor = result;
  return true;
}
