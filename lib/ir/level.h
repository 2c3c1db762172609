// How far a module has come. It says so in its attribute {level}.
#pragma once

#include "ir/op.h"

typedef enum Level {
  LEVEL_GRAPH,  // tensors as values. Until the first pass that reads the target, it is portable
  LEVEL_KERNEL, // each tensor op is in a kernel
  LEVEL_BUFFER, // kernels are functions over buffers
  LEVEL_LOOP,   // no tensors are left
  LEVEL_LEGAL,  // no `index` is left, and each op is an instruction
  LEVEL_COUNT
} Level;

const char *level_name(Level level);
/// LEVEL_COUNT if the module names none.
Level level_of(const Op *module);
void set_level(Op *module, Level level);
