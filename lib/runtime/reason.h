// Writing down why something failed.
#pragma once

#include "cairn/runtime.h"

/// Sets the text, unless `why` is NULL. Returns NULL, for `return cairn_explain(...)`.
void *cairn_explain(cairn_reason *why, const char *pattern, ...)
    __attribute__((format(printf, 2, 3)));
void cairn_append(cairn_reason *why, const char *pattern, ...)
    __attribute__((format(printf, 2, 3)));
