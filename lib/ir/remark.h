// A pass that holds back says why. `--remarks` prints that, and a profile shows it by its kernel.
#pragma once

#include "ir/op.h"

/// The text follows the name of the op's node: remark(op, "is not vectorized: %s", reason).
void remark(const Op *op, const char *pattern, ...) PRINTF_LIKE(2, 3);
/// As a line of the log.
void print_remark(Text *out, Context *ctx, const Remark *remark);
