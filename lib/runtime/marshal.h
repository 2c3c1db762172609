// Compiled code takes and gives only tensors of numbers. These are the tensors that stand for a
// call's sequences, optionals and strings; see "Values" in docs/abi.md.
#pragma once

#include "runtime/strings.h"

typedef struct Marshaller {
  const cairn_description *description;
  cairn_reason *why;
  StringPool **strings; // where a pool waits from one call to the next, or else NULL does
  cairn_helpers helpers;
  cairn_value *inputs, *outputs;
  int32_t input_count, output_count;
} Marshaller;

/// False if the caller's values can go to the code as they are.
bool cairn_needs_marshalling(const cairn_description *description);

/// Set `description`, `why` and `strings` first, and close it whatever the status. With NULL
/// `outputs`, only the inputs' shapes are read.
cairn_status cairn_marshal_open(Marshaller *m, const cairn_value *inputs, int32_t input_count,
                                cairn_value *outputs, int32_t output_count);
/// Gives the caller what the code has written.
cairn_status cairn_marshal_deliver(Marshaller *m, cairn_value *outputs);
void cairn_marshal_close(Marshaller *m);
