#include "dialect/multiply.h"

#include <string.h>

#include "dialect/graph.h"
#include "ir/clone.h"

const Multiply FMA = {.name = "fma"};

static const Multiply NARROW[] = {
#define MULTIPLY(id, left, right, sum, at_128, at_256, at_512, ...)                                \
  {#id, left, right, sum, .features = {at_128, at_256, at_512}, __VA_ARGS__},
#include "dialect/multiply.def"
#undef MULTIPLY
};

const Multiply *multiply_named(const char *name) {
  for (const Multiply *m = NARROW; m < NARROW + COUNT_OF(NARROW); m++)
    if (!strcmp(m->name, name)) return m;
  return strcmp(name, FMA.name) == 0 ? &FMA : NULL;
}

bool target_has_multiply(Target target, const Multiply *m) {
  const char *feature = target.vector_bits >= 128 ? m->features[target.vector_bits / 256] : NULL;
  return m == &FMA || (feature && target_has_feature(target, feature));
}

const Multiply *find_multiply(Target target, Element left, bool has_small_weights) {
  for (const Multiply *m = NARROW; m < NARROW + COUNT_OF(NARROW); m++)
    if (m->left == left && (has_small_weights || !m->needs_small_weights) &&
        target_has_multiply(target, m))
      return m;
  return NULL;
}

const Multiply *narrow_multiply(Element left) {
  for (const Multiply *m = NARROW; m < NARROW + COUNT_OF(NARROW); m++)
    if (m->left == left && !m->needs_small_weights) return m;
  return NULL;
}

bool multiplies_codes(const Multiply *m) {
  return m->right == I8 && multiply_depth(m) == 4 && m->needs_small_weights == m->sums_in_halves;
}

const Multiply *find_code_multiply(Target target) {
  for (const Multiply *m = NARROW; m < NARROW + COUNT_OF(NARROW); m++)
    if (multiplies_codes(m) && target_has_multiply(target, m)) return m;
  return NULL;
}

Value *multiply_with(Builder *b, const Multiply *m, Value *left, Value *right, Value *sum) {
  if (m == &FMA) return multiply_add(b, left, right, sum);
  Value *next = emit_value(b, OP_DOT, VALUES(left, right, sum), NO_DIMS, sum->type);
  set_text(next->op, "instruction", m->name);
  return next;
}

const Multiply *multiply_of(const Op *dot) { return multiply_named(get_text(dot, "instruction")); }

static Value *with_whole_lanes(Builder *b, Value *x, int axis) {
  int packed = element_bytes(I32) / element_bytes(element_of(x));
  Shape shape = shape_of(x);
  shape.at[axis] = dim_mul_int(dim_ceildiv_int(shape.at[axis], packed), packed);
  return view_filled(b, x, shape, identity_index(b->ctx, shape.rank), (Scalar){0});
}

Value *narrow_product(Builder *b, const Op *like, Value *left, Value *right) {
  left = with_whole_lanes(b, left, rank_of(left) - 1);
  right = with_whole_lanes(b, right, rank_of(right) - 2);
  Op *copy = clone_op(b, like, &(Mapping){.ctx = b->ctx});
  set_operands(copy, VALUES(left, right));
  Value *sums = result(copy, 0);
  sums->type = type_with_element(sums->type, is_float(element_of(left)) ? F32 : I32);
  sums->name = NULL;
  return sums;
}
