// Dense tensors that this program owns, and their elements as numbers.
#pragma once

#include "cairn/runtime.h"
#include "message.h"

/// Aligned for vector loads, and released with `free`. NULL if there is no memory.
void *allocate_aligned(size_t size);

/// Checks a shape that a file states: no negative size, and bytes that can be counted.
bool tensor_check_shape(const cairn_tensor *tensor, Problem *problem);
/// Of a tensor with a sound shape.
size_t tensor_count(const cairn_tensor *tensor);
size_t tensor_bytes(const cairn_tensor *tensor);

/// Checks the shape, and sets `data`, which the caller frees.
bool tensor_allocate(cairn_tensor *tensor, Problem *problem);

/// The same for strings, whose texts take `bytes` with their NULs. Returns where the texts go.
char *tensor_allocate_strings(cairn_tensor *tensor, size_t bytes, Problem *problem);
static inline const char **tensor_strings(const cairn_tensor *tensor) { return tensor->data; }

/// Makes the value a sequence or an optional of zeroed items.
bool value_allocate_items(cairn_value *value, int32_t kind, size_t count, Problem *problem);
/// Frees a value that this program has made.
void value_free(cairn_value *value);

/// How many bits an element has in an ONNX file.
int dtype_bits(int32_t dtype);
bool dtype_is_float(int32_t dtype);
bool dtype_is_signed_integer(int32_t dtype);

/// Holds any element exactly, 64-bit integers too.
typedef long double Number;

Number tensor_get(const cairn_tensor *tensor, size_t position);
/// Rounds to the nearest float. False if the number is beyond the type's range.
bool tensor_set(cairn_tensor *tensor, size_t position, Number number);
/// Stores the low bits, as many as the element has. A bool is set if any of its bits is.
void tensor_set_bits(cairn_tensor *tensor, size_t position, uint64_t bits);

/// Floats become floats of another width, and integers become any type that holds them exactly.
bool tensor_convert(cairn_tensor *tensor, int32_t dtype, Problem *problem);
