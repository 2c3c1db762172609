// Keeps LLVM's strength reduction to the arithmetic that is inside a loop.
#pragma once

#include <llvm-c/Types.h>

/// Comes after LLVM's own passes on the IR, which would undo it.
void hide_invariants(LLVMModuleRef module);
