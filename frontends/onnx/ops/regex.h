// Regular expressions.
#pragma once

#include "frontends/onnx/node.h"

/// Takes one of RE2's, which ONNX prescribes, and gives one that means the same to PCRE2.
const char *translate_regex(Node *node, const char *pattern);
