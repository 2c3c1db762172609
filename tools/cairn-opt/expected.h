// --verify-diagnostics.
#pragma once

#include "cairn/compiler.h"

/// Compares the outcome with the text's `expected-error` comments, and reports any difference.
bool check_expected(const char *name, const char *text, size_t size, const cairn_diagnostic *error);
