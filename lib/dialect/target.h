// What passes know about the machine. It is stored in the module's attributes, under these
// fields' names, so that no pass looks at the host.
#pragma once

#include "ir/op.h"

typedef struct Target {
  const char *triple, *cpu, *features; // as LLVM spells them
  int vector_bits;                     // 0 if there are no vectors
  int registers;                       // vector registers
  int l1_bytes, l2_bytes;              // per core
  int index_bits;
} Target;

/// An absent attribute has its value for x86-64-v3.
Target target_of(const Op *module);
void set_target(Op *module, Target target);

/// At least 1.
int target_lanes(Target target, Element element);

/// Whether `loop.dot` on such parts is an instruction, for whole vectors.
bool target_has_dot(Target target, Element part);
/// The same for a {loose} one of bytes.
static inline bool target_has_loose_dot(Target target) {
  return target_has_dot(target, I16) && target.vector_bits > 128;
}
/// Whether instructions convert between f16 and f32.
bool target_has_half(Target target);

/// A guess at a size, for choosing between algorithms that are all right at any size. It takes
/// each symbol from the module's {typical_names, typical_sizes}, or else as middling.
int64_t typical_size(const Op *module, const Dim *size);
