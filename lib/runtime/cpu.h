// The instruction sets that generated code may use, and which of them this processor has.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct CpuFeature {
  const char *architecture; // as it starts a triple
  const char *name;         // as LLVM spells it
  bool present;
} CpuFeature;

/// From position 0. False past the last.
bool cairn_cpu_feature_at(int position, CpuFeature *feature);

/// Whether the triple starts with this architecture.
bool cairn_cpu_triple_is(const char *triple, const char *architecture);
bool cairn_cpu_runs_triple(const char *triple);

/// The first item of a list such as "+avx2,+fma" that is no feature of the triple or, if `here`,
/// that this processor lacks. It ends at a comma or at the end. NULL if there is none.
const char *cairn_cpu_find_missing(const char *triple, const char *features, bool here);
