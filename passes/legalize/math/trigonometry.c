// The circular functions and their inverses.
#include <math.h>

#include "passes/legalize/math/coefficients.h"
#include "passes/legalize/math/functions.h"

/// Up to here, the number of quarter turns times a part of π / 2 is exact.
static const double LARGEST_ANGLE = 0x1p24;

/// An angle is some quarter turns and a small remainder, which has this sine and cosine.
typedef struct Angle {
  Value *quarters, *sine, *cosine;
} Angle;

/// The remainder is taken in f64. `ahead` is added to the quarters.
static Angle split_angle(Builder *b, Value *x, int ahead) {
  Element element = element_of(x);
  Value *r = cast(b, x, F64);
  Whole n = nearest_whole(b, r, M_2_PI, ahead);
  Coefficients parts = FIT(half_pi, x);
  FOR_EACH (part, parts) r = add_multiple(b, r, n.real, -part);
  r = cast(b, r, element);
  Value *square = binary(b, OP_MUL, r, r), *one = constant_real(b, x->type, 1);
  Angle angle = {.quarters = cast(b, n.bits, unsigned_like(element))};
  Value *ratio = multiply_add(b, square, polynomial(b, FIT(sin, x), square, 1), one);
  angle.sine = binary(b, OP_MUL, r, ratio);
  angle.cosine = multiply_add(b, square, polynomial(b, FIT(cos, x), square, 1), one);
  return angle;
}

static Value *is_odd(Builder *b, Value *integer) {
  return binary_int(b, OP_NE, binary_int(b, OP_AND, integer, 1), 0);
}

static Value *unless_huge(Builder *b, OpKind kind, Value *x, Value *y) {
  Value *is_huge = real_binary(b, OP_LT, LARGEST_ANGLE, unary(b, OP_ABS, x));
  return library_where(b, is_huge, kind, VALUES(x), y);
}

static Value *wave(Builder *b, OpKind kind, Value *x) {
  if (element_of(x) == F32) return unless_huge(b, kind, x, short_wave(b, kind, x));
  Angle angle = split_angle(b, x, kind == OP_COS);
  Value *y = choose(b, is_odd(b, angle.quarters), angle.cosine, angle.sine);
  return unless_huge(b, kind, x, flip_sign(b, y, binary_int(b, OP_SHL, angle.quarters, 62)));
}

Value *approximate_sin(Builder *b, Value *x) { return wave(b, OP_SIN, x); }
Value *approximate_cos(Builder *b, Value *x) { return wave(b, OP_COS, x); }

Value *approximate_tan(Builder *b, Value *x) {
  Angle angle = split_angle(b, x, 0);
  Value *is_turned = is_odd(b, angle.quarters);
  Value *above = choose(b, is_turned, unary(b, OP_NEG, angle.cosine), angle.sine);
  Value *below = choose(b, is_turned, angle.sine, angle.cosine);
  return unless_huge(b, OP_TAN, x, binary(b, OP_DIV, above, below));
}

// --- Inverses

/// Where |x| < 1/2 the angle is asin(|x|), and elsewhere it is half of acos(|x|).
typedef struct Arc {
  Value *is_small, *angle;
} Arc;

static Arc arc_of(Builder *b, Value *x) {
  Value *a = unary(b, OP_ABS, x), *is_small = binary_real(b, OP_LT, a, 0.5);
  Value *rest = add_multiple(b, constant_real(b, x->type, 0.5), a, -0.5);
  Value *square = choose(b, is_small, binary(b, OP_MUL, a, a), rest);
  Value *sine = choose(b, is_small, a, unary(b, OP_SQRT, rest));
  return (Arc){is_small, series(b, FIT(asin, x), sine, square)};
}

Value *approximate_asin(Builder *b, Value *x) {
  Arc arc = arc_of(b, x);
  Value *far = add_multiple(b, constant_real(b, x->type, M_PI_2), arc.angle, -2);
  Value *magnitude = choose(b, arc.is_small, arc.angle, far);
  return flip_sign(b, magnitude, bits_of(b, x));
}

Value *approximate_acos(Builder *b, Value *x) {
  Arc arc = arc_of(b, x);
  Value *angle = flip_sign(b, arc.angle, bits_of(b, x)), *far = binary(b, OP_ADD, angle, angle);
  Value *is_negative = binary_real(b, OP_LT, x, 0);
  far = choose(b, is_negative, binary_real(b, OP_ADD, far, M_PI), far);
  return choose(b, arc.is_small, real_binary(b, OP_SUB, M_PI_2, angle), far);
}

Value *approximate_atan(Builder *b, Value *x) {
  Value *a = unary(b, OP_ABS, x), *is_steep = real_binary(b, OP_LT, 1, a);
  Value *slope = choose(b, is_steep, real_binary(b, OP_DIV, 1, a), a);
  Value *angle = series(b, FIT(atan, x), slope, binary(b, OP_MUL, slope, slope));
  angle = choose(b, is_steep, real_binary(b, OP_SUB, M_PI_2, angle), angle);
  return flip_sign(b, angle, bits_of(b, x));
}
