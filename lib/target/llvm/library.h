// LLVM is loaded when it is first needed. So a program that only runs artifacts, or finds them in
// the cache, neither needs it nor pays for its start, and its symbols never meet another LLVM's.
#pragma once

#include "ir/context.h"

/// NULL once it is loaded, or else why it cannot be.
const char *load_llvm(void);
/// The same, with the failure recorded.
bool need_llvm(Context *ctx);

/// The path of the linker that goes with it.
const char *linker_path(void);
