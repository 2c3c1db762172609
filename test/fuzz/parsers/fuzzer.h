// What libFuzzer calls, and what counts as a finding beside a crash.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "cairn/compiler.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/// Destroys the context. Any input may be refused, but none may make Cairn break its own rules.
static inline int finish(cairn_context *context) {
  const cairn_diagnostic *error = cairn_context_error(context);
  if (error && error->fault == CAIRN_FAULT_BUG) {
    (void)fprintf(stderr, "%s\n", error->text);
    abort();
  }
  cairn_context_destroy(context);
  return 0;
}
