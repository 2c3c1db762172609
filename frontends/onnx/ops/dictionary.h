// The search in a model's table, which other families use too.
#pragma once

#include "frontends/onnx/node.h"

/// The i64 position in a constant list of each element of x, or else the length of the list.
Value *places_in(Node *node, const Value *list, Value *x);
