// What `sink-transposes` knows about storage orders, for the passes that build ops after it.
#pragma once

#include "dialect/graph.h"

/// The order in which the tensor is stored. Constants can be stored in any, so they have none.
bool has_order(Value *tensor, Ints *order);
/// What the reduction gives, computed in its operand's storage order.
Value *reduce_as_stored(Builder *b, Value *reduced);
