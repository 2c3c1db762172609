#include "dialect/multiply.h"

#include <string.h>

#include "dialect/arith.h"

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

Value *multiply_with(Builder *b, const Multiply *m, Value *left, Value *right, Value *sum) {
  if (m == &FMA) return multiply_add(b, left, right, sum);
  Value *next = emit_value(b, OP_DOT, VALUES(left, right, sum), NO_DIMS, sum->type);
  set_text(next->op, "instruction", m->name);
  return next;
}

const Multiply *multiply_of(const Op *dot) { return multiply_named(get_text(dot, "instruction")); }
