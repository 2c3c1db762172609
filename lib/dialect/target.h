// What passes know about the machine. It is stored in the module's attributes, under these
// fields' names, so that no pass looks at the host.
#pragma once

#include "ir/op.h"

/// What a core does in one cycle, as the cost models see it.
typedef struct Costs {
  int multiplies;       // vector multiply-adds that it starts
  int multiply_latency; // cycles until the next may use the sum
  int instructions;     // that it takes in, when it shares them with another thread
  int l2_bytes;         // that it reads from its second cache
  int memory_bytes;     // and from memory
  int load_latency;     // cycles until a load from the first cache may be used
  int misprediction;    // cycles that a wrong guess at a branch loses
} Costs;

typedef struct Processor {
  const char *architecture, *name, *features;
  int l1_kb, l2_kb;
  const Costs *costs;
} Processor;
/// The rows of processors.def, and then one without a name.
extern const Processor PROCESSORS[];

typedef struct Target {
  const char *triple, *cpu, *features; // as LLVM spells them
  int vector_bits;                     // 0 if there are no vectors
  int registers;                       // vector registers
  int l1_bytes, l2_bytes;              // per core
  int index_bits;
  const Costs *costs; // follows from the others
} Target;

/// An absent attribute has its value for x86-64-v3, or for the features that of the {cpu}.
Target target_of(const Op *module);
void set_target(Op *module, Target target);
void remove_target(Op *module);
/// Sets `vector_bits` and `registers` by the features.
void describe_vectors(Target *target);

/// At least 1.
int target_lanes(Target target, Element element);
/// For the tables of what needs which feature. A pass asks those.
bool target_has_feature(Target target, const char *feature);
/// Whether instructions convert between f16 and f32.
bool target_has_half(Target target);

/// A guess at a size, for choosing between algorithms that are all right at any size. It takes
/// each symbol from the module's {typical_names, typical_sizes}, or else as middling.
int64_t typical_size(const Op *module, const Dim *size);
/// The same for an algorithm that loses much at a small size: other symbols count as 1.
int64_t modest_size(const Op *module, const Dim *size);
/// For the symbols of this name.
void set_typical_size(Op *module, const char *name, int64_t size);
