// --verify-diagnostics.
#pragma once

#include "cairn/compiler.h"

typedef struct Outcome {
  const cairn_diagnostic *error; // NULL if there was none
  const char *log;               // what the passes wrote, with their remarks
  bool wants_every_remark;       // so that one without a comment is a difference
} Outcome;

/// Compares the outcome with the text's `expected-error` and `expected-remark` comments, and
/// reports any difference. The log's other lines go to standard error.
bool check_expected(const char *name, const char *text, size_t size, Outcome outcome);
