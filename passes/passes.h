// Every pass. Each is defined, with its name and options, in the file named after it.
#pragma once

#include "ir/pass.h"

#define PASS(id) extern const Pass id##_pass;
#include "passes/passes.def"
#undef PASS
