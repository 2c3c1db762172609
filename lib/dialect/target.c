#include "dialect/target.h"

#include <string.h>

#include "support/integer.h"

// Multiplies, their latency, instructions, bytes from L2, bytes from memory, the latency of a load,
// a wrong guess. The first two are from the makers' optimisation guides, and the last two are round
// figures. The others were fitted on Zen 3 and, for WIDE, Zen 4.
static const Costs USUAL = {2, 4, 3, 28, 5, 5, 16}; // Skylake, Zen 3, Neoverse N1, and the default
static const Costs WIDE = {2, 4, 3, 28, 10, 5, 16}; // with vectors of 512 bits
static const Costs HASWELL = {2, 5, 3, 28, 5, 5, 16}; // and Zen up to 2
static const Costs NEOVERSE_V = {4, 4, 5, 28, 10, 5, 16};
static const Costs SMALL = {1, 4, 2, 8, 2, 3, 4}; // cores that run in order

const Processor PROCESSORS[] = {
#define PROCESSOR(architecture, name, features, l1, l2, costs)                                     \
  {architecture, name, features, l1, l2, &(costs)},
#include "dialect/processors.def"
#undef PROCESSOR
    {0}};

/// The first whose feature a target has describes its registers.
static const struct {
  const char *feature;
  int bits, registers;
} VECTORS[] = {{"avx512bw", 512, 32},
               {"avx", 256, 16},
               {"sse2", 128, 16},
               {"neon", 128, 32},
               {"simd128", 128, 16}};

bool target_has_feature(Target target, const char *feature) {
  size_t length = strlen(feature);
  for (const char *at = target.features; (at = strchr(at, '+')); at++)
    if (strcspn(at + 1, ",") == length && !strncmp(at + 1, feature, length)) return true;
  return false;
}

void describe_vectors(Target *target) {
  int k = 0;
  while (k < COUNT_OF(VECTORS) && !target_has_feature(*target, VECTORS[k].feature)) k++;
  target->vector_bits = k < COUNT_OF(VECTORS) ? VECTORS[k].bits : 0;
  target->registers = k < COUNT_OF(VECTORS) ? VECTORS[k].registers : 16;
}

/// A text file can say anything, and passes divide by these.
static int get_within(const Op *module, const char *name, int least, int most) {
  return (int)min_int(max_int(get_int(module, name), least), most);
}

Target target_of(const Op *module) {
  Target target = {
      .triple = get_text(module, "triple"),
      .cpu = get_text(module, "cpu"),
      .features = get_text(module, "features"),
      .vector_bits = get_within(module, "vector_bits", 0, 512),
      .registers = get_within(module, "registers", 8, 32),
      .l1_bytes = get_within(module, "l1_bytes", 1 << 10, 1 << 20),
      .l2_bytes = get_within(module, "l2_bytes", 1 << 14, 1 << 26),
      .index_bits = get_within(module, "index_bits", 8, 64),
  };
  target.costs = target.vector_bits == 512 ? &WIDE : &USUAL;
  for (const Processor *p = PROCESSORS; p->name; p++) {
    if (strcmp(p->name, target.cpu) != 0 ||
        strncmp(p->architecture, target.triple, strlen(p->architecture)) != 0)
      continue;
    target.costs = p->costs;
    if (!*target.features) target.features = p->features;
  }
  return target;
}

void remove_target(Op *module) {
  static const char *const names[] = {"triple",    "cpu",      "features", "vector_bits",
                                      "registers", "l1_bytes", "l2_bytes", "index_bits"};
  for (int k = 0; k < COUNT_OF(names); k++) remove_attr(module, names[k]);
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

bool target_has_half(Target target) {
  return target_has_feature(target, "f16c") || target_has_feature(target, "neon");
}

typedef struct Guesser {
  const Op *module;
  int64_t unnamed; // for a symbol that the module has no size for
} Guesser;

static const Dim *typical_symbol(const Atom *leaf, void *guesser) {
  const Op *module = ((const Guesser *)guesser)->module;
  Texts names = get_texts(module, "typical_names");
  Ints sizes = get_ints(module, "typical_sizes");
  int64_t size = ((const Guesser *)guesser)->unnamed;
  for (int k = 0; k < names.count && k < sizes.count; k++)
    if (leaf->symbol && leaf->symbol->name && !strcmp(leaf->symbol->name, names.items[k]))
      size = sizes.items[k];
  return dim_constant(module->ctx, min_int(max_int(size, leaf->range.low), leaf->range.high));
}

void set_typical_size(Op *module, const char *name, int64_t size) {
  Texts names = get_texts(module, "typical_names");
  Ints sizes = get_ints(module, "typical_sizes");
  FOR_EACH (known, names)
    if (!strcmp(known, name)) return;
  PUSH(module->ctx->arena, names, name);
  PUSH(module->ctx->arena, sizes, size);
  set_texts(module, "typical_names", names);
  set_ints(module, "typical_sizes", sizes);
}

int64_t typical_size(const Op *module, const Dim *size) {
  enum { MIDDLING = 256 };
  return max_int(dim_replace(size, typical_symbol, &(Guesser){module, MIDDLING})->constant, 1);
}

int64_t modest_size(const Op *module, const Dim *size) {
  return max_int(dim_replace(size, typical_symbol, &(Guesser){module, 1})->constant, 1);
}
