// Checks that IR keeps the rules of op.h, and each op those of its dialect.
#pragma once

#include "ir/op.h"

/// Records the first broken rule as a FAULT_INPUT.
bool verify_module(Op *module);

// For the dialects' verifiers.

/// Fails with the op's name and then the message. Returns false.
bool invalid(const Op *op, const char *pattern, ...) PRINTF_LIKE(2, 3);
/// Whether the op is in a module at the legal level.
bool in_legal_module(const Op *op);
