// Attributes of the abi dialect.
#pragma once

#include "dialect/ops.h"

/// What `abi.field` reads of a `cairn_value`: its name in the IR, and the structure and member of
/// cairn/abi.h that hold it. An array is read along {axis}, and a pointer as a number.
#define ABI_FIELDS(X)                                                                              \
  X(KIND, "kind", value, kind)                                                                     \
  X(DTYPE, "dtype", tensor, dtype)                                                                 \
  X(RANK, "rank", tensor, rank)                                                                    \
  X(STRIDED, "strided", tensor, strided)                                                           \
  X(CAPACITY, "capacity", tensor, capacity)                                                        \
  X(ADDRESS, "address", tensor, data)                                                              \
  X(SIZE, "size", tensor, shape)                                                                   \
  X(STRIDE, "stride", tensor, strides)

#define ENUMERATOR(id, ...) FIELD_##id,
typedef enum AbiField { ABI_FIELDS(ENUMERATOR) FIELD_COUNT } AbiField;
#undef ENUMERATOR

static inline bool abi_field_has_axis(AbiField field) {
  return field == FIELD_SIZE || field == FIELD_STRIDE;
}
const char *abi_field_name(AbiField field);
/// FIELD_COUNT if the attribute names no field.
AbiField abi_field(const Op *op);
/// Whether the op is about the call's outputs, rather than its inputs.
bool abi_reads_outputs(const Op *op);
