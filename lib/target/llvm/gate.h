// The unit that holds what an artifact exports: its two functions, its description and its weights.
#pragma once

#include <llvm-c/Core.h>

#include "target/artifact.h"

/// LLVM IR, to follow the prelude.
const char *gate_source(const Artifact *artifact);
/// Names the functions of a module that was read from that source.
void name_exports(const Artifact *artifact, LLVMModuleRef module);
/// Adds the description and, unless they are apart, a place for the weights.
void add_data(const Artifact *artifact, LLVMModuleRef module);
