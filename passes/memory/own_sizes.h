// A kernel's sizes in its own terms, rather than in those of the model's inputs.
#pragma once

#include "ir/op.h"

/// An expression in `symbol` alone, an argument of the kernel, from which all that the kernel uses
/// of the symbol follows. It is the least size of a buffer that will do, or else the symbol.
const Dim *own_size(const Op *kernel, Value *symbol);

/// What takes the symbol's place in the kernel, given a `variable` that has the value of `size`.
const Dim *symbol_from_size(const Dim *size, const Dim *variable);
