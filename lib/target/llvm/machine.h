// LLVM's code generator for a target.
#pragma once

#include <llvm-c/TargetMachine.h>

#include "dialect/target.h"

typedef enum Family { FAMILY_X86, FAMILY_AARCH64, FAMILY_WASM, FAMILY_CORTEX_M } Family;

/// Whether LLVM can be trusted with the module's target, as it aborts on some that it does not
/// know. A module that lists no features gets those of its CPU.
bool settle_target(Op *module);

// These take a settled target.

Family family_of(Target target);
/// One thread at a time may use a machine.
LLVMTargetMachineRef create_machine(Target target, LLVMCodeGenOptLevel level);
/// The name under which LLVM knows how to schedule for the target's CPU.
const char *tuning_of(Arena *arena, Target target);
/// The target's features, and those that only work around a processor's faults.
const char *code_features(Arena *arena, Target target);
/// Whether a model can ask what its processor has, and so choose among variants.
bool can_probe(Target target);
