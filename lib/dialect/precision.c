#include "dialect/precision.h"

#include <string.h>

static const char *const NAMES[PRECISION_COUNT] = {"f32", "int16", "bf16", "int8"};

const char *precision_name(Precision precision) { return NAMES[precision]; }

Precision precision_named(const char *name) {
  Precision precision = PRECISION_F32;
  while (precision < PRECISION_COUNT && strcmp(NAMES[precision], name) != 0) precision++;
  return precision;
}

Precision precision_of(const Op *module, const Op *product) {
  const Op *holder = has_attr(product, "precision") ? product : module;
  return has_attr(holder, "precision") ? precision_named(get_text(holder, "precision"))
                                       : PRECISION_F32;
}

Precision precision_of_multiply(const Multiply *m) {
  if (m == &FMA) return PRECISION_F32;
  return m->left == BF16 ? PRECISION_BF16 : m->left == I16 ? PRECISION_INT16 : PRECISION_INT8;
}

bool precision_allows(Precision precision, const Multiply *m) {
  Precision needed = precision_of_multiply(m);
  return needed == PRECISION_F32 || needed == precision ||
         (needed == PRECISION_INT16 && precision == PRECISION_INT8);
}

void inherit_choices(Op *product, const Op *original) {
  static const char schedule[] = "schedule.";
  if (!product || product->kind != original->kind) return; // it has been folded
  FOR_EACH (attr, original->attrs)
    if (!strcmp(attr.name, "precision") || !strncmp(attr.name, schedule, strlen(schedule)))
      set_attr(product, attr);
}
