// Text to IR, exactly as written: no op is folded, and none is verified. See docs/ir.md.
#pragma once

#include "ir/op.h"

/// A module, or NULL with the failure recorded. `path` names the text in locations, and the files
/// that constants refer to by a relative name are looked for beside it. Text that states no
/// version is taken to be of `version`, where 0 allows the old names but no undeclared ones.
Op *parse_module(Context *ctx, const char *path, const char *text, size_t size, int version);
