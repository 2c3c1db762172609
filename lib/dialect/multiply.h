// The multiply instructions, as narrowing, packing, the register tile and the translators see them.
#pragma once

#include "dialect/ops.h"
#include "dialect/target.h"

/// Adds to each lane of a sum the products of `depth` neighbours from the left and the right.
typedef struct Multiply {
  const char *name;
  Element left, right, sum;
  const char *features[3];
  int spare_registers;      // where the product is added by an instruction of its own
  bool needs_small_weights; // it is exact only if no pair on the right `may_saturate`
  bool sums_in_halves;      // each half of a lane is an i16 sum, of its own half of the products
} Multiply;

/// A plain multiply-add, of any element type, which every target has.
extern const Multiply FMA;

/// How many of its narrow elements are packed into a lane.
static inline int multiply_depth(const Multiply *m) {
  return m == &FMA ? 1 : element_bytes(m->sum) / element_bytes(m->left);
}

/// Whether the products of two neighbouring weights with any bytes may add up to more than 16 bits.
static inline bool may_saturate(int first, int second) {
  return first + second > 128 || first + second < -128;
}

/// NULL for a name that is not in the table.
const Multiply *multiply_named(const char *name);
bool target_has_multiply(Target target, const Multiply *m);
/// The best that the target has for such a left side, or NULL.
const Multiply *find_multiply(Target target, Element left, bool has_small_weights);
/// One that says what a product of such a left side means, whatever the target. NULL if none does.
const Multiply *narrow_multiply(Element left);

/// Whether it takes four codes of up to 4 bits on the left, and any signed bytes on the right.
bool multiplies_codes(const Multiply *m);
/// The best such that the target has, or NULL.
const Multiply *find_code_multiply(Target target);

/// The sum, plus the products. Both sides are packed into i32, unless it is FMA.
Value *multiply_with(Builder *b, const Multiply *m, Value *left, Value *right, Value *sum);
/// That of a loop.dot.
const Multiply *multiply_of(const Op *dot);

/// The matmul or convolution `like`, of these narrow sides, whose depth it pads to whole lanes.
Value *narrow_product(Builder *b, const Op *like, Value *left, Value *right);
