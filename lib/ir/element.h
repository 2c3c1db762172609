// Element types, and single values of them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/// Numbered as in ONNX and in `cairn_dtype`. In memory, BOOL and the types of under 8 bits take a
/// byte each (the signed ones sign-extended), and a STRING is a 64-bit handle.
typedef enum Element {
  NO_ELEMENT = 0,
  F32 = 1,
  U8 = 2,
  I8 = 3,
  U16 = 4,
  I16 = 5,
  I32 = 6,
  I64 = 7,
  STRING = 8,
  BOOL = 9,
  F16 = 10,
  F64 = 11,
  U32 = 12,
  U64 = 13,
  BF16 = 16,
  F8E4M3FN = 17,
  F8E4M3FNUZ = 18,
  F8E5M2 = 19,
  F8E5M2FNUZ = 20,
  U4 = 21,
  I4 = 22,
  F4E2M1 = 23,
  F8E8M0 = 24,
  U2 = 25,
  I2 = 26,
  F6E2M3 = 27,
  F6E3M2 = 28,
  INDEX = 29, // a size or a position, with no width until `legalize-index`
  ELEMENT_END
} Element;

typedef enum ElementClass { CLASS_OTHER, CLASS_SIGNED, CLASS_UNSIGNED, CLASS_FLOAT } ElementClass;

/// What a float format does with its largest exponent and its negative zero.
typedef enum FloatStyle {
  FLOAT_IEEE,     // infinities and NaNs
  FLOAT_FN,       // no infinity; all ones is NaN
  FLOAT_FNUZ,     // no infinity; what would be -0 is NaN
  FLOAT_FINITE,   // neither
  FLOAT_EXPONENT, // an unsigned power of two; all ones is NaN
} FloatStyle;

typedef struct ElementInfo {
  const char *name; // NULL for a number that names no type
  ElementClass category;
  int bits, bytes;
  /// What arithmetic on it is done in. A storage type, where this differs from the type itself,
  /// can only be moved, selected, cast and bitcast.
  Element wide;
  int mantissa_bits, exponent_bias;
  FloatStyle style;
} ElementInfo;

/// Takes any number.
const ElementInfo *element_info(Element element);
/// NO_ELEMENT for an unknown name.
Element element_named(const char *name, size_t length);

static inline const char *element_name(Element e) { return element_info(e)->name; }
static inline int element_bytes(Element e) { return element_info(e)->bytes; }
static inline bool is_float(Element e) { return element_info(e)->category == CLASS_FLOAT; }
static inline bool is_signed(Element e) { return element_info(e)->category == CLASS_SIGNED; }
static inline bool is_unsigned(Element e) { return element_info(e)->category == CLASS_UNSIGNED; }
static inline bool is_integer(Element e) { return is_signed(e) || is_unsigned(e); }
static inline bool is_storage(Element e) { return element_info(e)->wide != e; }

/// One element: `real` for a float type, else `integer` (for U64, its bits).
typedef union Scalar {
  int64_t integer;
  double real;
} Scalar;

/// What `cast` does. To a float: round to nearest, ties to even; too large a value becomes
/// infinity, or NaN where there is none, or the largest where there is neither. Float to integer:
/// truncate and saturate, NaN giving 0. Integer to integer: wrap. To BOOL: compare with zero.
Scalar scalar_cast(Scalar value, Element from, Element to);
Scalar scalar_of_real(Element element, double value);
Scalar scalar_of_integer(Element element, int64_t value);
double scalar_real(Element element, Scalar value);
/// The least and greatest values; infinities for a type that has them.
Scalar scalar_lowest(Element element);
Scalar scalar_highest(Element element);

/// To and from the bits that stand in memory.
uint64_t scalar_bits(Element element, Scalar value);
Scalar scalar_of_bits(Element element, uint64_t bits);
/// The array may be unaligned.
Scalar scalar_load(Element element, const void *array, int64_t position);
void scalar_store(Element element, void *array, int64_t position, Scalar value);
