// Binary floating-point formats narrower than double, all described by an ElementInfo.
//
// A code is a value's bits. Its magnitude, the code without the sign, grows with the value.
#pragma once

#include "ir/element.h"

/// The sign bit, or 0 for a format that has none.
uint64_t float_sign_bit(const ElementInfo *format);
/// The magnitude of the largest finite value.
uint64_t float_largest_code(const ElementInfo *format);
/// What stands for too large a value, and for NaN, before the sign is added.
uint64_t float_overflow_code(const ElementInfo *format);
uint64_t float_nan_code(const ElementInfo *format);
/// The exponent of the least normal value.
int float_least_exponent(const ElementInfo *format);

/// Rounds as `scalar_cast` says. NaNs keep what fits of their payload, so that every code survives
/// being decoded and encoded.
uint64_t float_encode(const ElementInfo *format, double value);
double float_decode(const ElementInfo *format, uint64_t code);
