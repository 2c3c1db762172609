// Names for code that was compiled in memory, in the file where `perf report` looks for them.
#pragma once

#include <llvm-c/LLJIT.h>

#include "ir/blob.h"
#include "target/artifact.h"

/// Appends the functions of the linked objects to /tmp/perf-PID.map.
void write_perf_map(Context *ctx, LLVMOrcLLJITRef linker, Blobs objects);
