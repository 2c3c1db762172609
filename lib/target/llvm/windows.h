// What Windows needs beyond LLVM's own support for it.
#pragma once

#include <llvm-c/Types.h>

#include "target/artifact.h"

/// The function that code calls before it takes more than a page of stack.
const char *stack_probe_symbol(const Artifact *artifact);
void add_stack_probe(const Artifact *artifact, LLVMModuleRef module);

/// NULL on failure.
const Blob *link_dll(const Artifact *artifact, Blobs objects);
