// Attributes of the abi dialect.
#pragma once

#include "dialect/ops.h"

/// The parts of a `cairn_value`.
typedef enum AbiField {
  FIELD_KIND,
  FIELD_DTYPE,
  FIELD_RANK,
  FIELD_STRIDED,
  FIELD_CAPACITY,
  FIELD_ADDRESS, // `data` as a number
  FIELD_SIZE,    // along {axis}
  FIELD_STRIDE,  // likewise
  FIELD_COUNT
} AbiField;

const char *abi_field_name(AbiField field);
/// FIELD_COUNT if the attribute names no field.
AbiField abi_field(const Op *op);
/// Whether the op is about the call's outputs, rather than its inputs.
bool abi_reads_outputs(const Op *op);
