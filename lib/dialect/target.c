#include "dialect/target.h"

#include <string.h>

#include "support/integer.h"

/// A text file can say anything, and passes divide by these.
static int get_within(const Op *module, const char *name, int fallback, int least, int most) {
  return (int)min_int(max_int(get_int(module, name, fallback), least), most);
}

Target target_of(const Op *module) {
  return (Target){
      .triple = get_text(module, "triple", "x86_64-unknown-linux-gnu"),
      .cpu = get_text(module, "cpu", "x86-64-v3"),
      .features = get_text(module, "features", ""),
      .vector_bits = get_within(module, "vector_bits", 256, 0, 512),
      .registers = get_within(module, "registers", 16, 8, 32),
      .l1_bytes = get_within(module, "l1_bytes", 32 << 10, 1 << 10, 1 << 20),
      .l2_bytes = get_within(module, "l2_bytes", 512 << 10, 1 << 14, 1 << 26),
      .index_bits = get_within(module, "index_bits", 64, 8, 64),
  };
}

void set_target(Op *module, Target target) {
  set_text(module, "triple", target.triple);
  set_text(module, "cpu", target.cpu);
  set_text(module, "features", target.features);
  set_int(module, "vector_bits", target.vector_bits);
  set_int(module, "registers", target.registers);
  set_int(module, "l1_bytes", target.l1_bytes);
  set_int(module, "l2_bytes", target.l2_bytes);
  set_int(module, "index_bits", target.index_bits);
}

int target_lanes(Target target, Element element) {
  return (int)max_int(target.vector_bits / (8 * max_int(element_bytes(element), 1)), 1);
}

bool target_has_dot(Target target, Element part) {
  if (part == BF16) return strstr(target.features, "+avx512bf16") && target.vector_bits == 512;
  if (part == U8)
    return strstr(target.features, target.vector_bits == 512 ? "+avx512vnni" : "+avxvnni");
  bool has_only_avx = strstr(target.features, "+avx") && !strstr(target.features, "+avx2");
  return !strncmp(target.triple, "x86_64", 6) && target.vector_bits && !has_only_avx;
}

bool target_has_half(Target target) {
  return strstr(target.features, "+f16c") || strstr(target.features, "+neon");
}

static const Dim *typical_symbol(const Atom *leaf, void *data) {
  enum { MIDDLING = 256 };
  const Op *module = data;
  Texts names = get_texts(module, "typical_names");
  Ints sizes = get_ints(module, "typical_sizes");
  int64_t size = MIDDLING;
  for (int k = 0; k < names.count && k < sizes.count; k++)
    if (leaf->symbol && leaf->symbol->name && !strcmp(leaf->symbol->name, names.items[k]))
      size = sizes.items[k];
  return dim_constant(module->ctx, min_int(max_int(size, leaf->range.low), leaf->range.high));
}

int64_t typical_size(const Op *module, const Dim *size) {
  return max_int(dim_replace(size, typical_symbol, (void *)module)->constant, 1);
}
