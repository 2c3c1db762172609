// Element types, and the release of outputs.

#include <stdlib.h>

#include "cairn/runtime.h"
#include "runtime/block.h"

typedef struct DtypeInfo {
  const char *name;
  size_t size;
} DtypeInfo;

// ONNX's complex types are named so that a message can say what it refuses.
enum { COMPLEX64 = 14, COMPLEX128 = 15 };

static const DtypeInfo dtypes[] = {
    [CAIRN_F32] = {"float32", 4},
    [CAIRN_U8] = {"uint8", 1},
    [CAIRN_I8] = {"int8", 1},
    [CAIRN_U16] = {"uint16", 2},
    [CAIRN_I16] = {"int16", 2},
    [CAIRN_I32] = {"int32", 4},
    [CAIRN_I64] = {"int64", 8},
    [CAIRN_STRING] = {"string", 8},
    [CAIRN_BOOL] = {"bool", 1},
    [CAIRN_F16] = {"float16", 2},
    [CAIRN_F64] = {"float64", 8},
    [CAIRN_U32] = {"uint32", 4},
    [CAIRN_U64] = {"uint64", 8},
    [COMPLEX64] = {"complex64", 8},
    [COMPLEX128] = {"complex128", 16},
    [CAIRN_BF16] = {"bfloat16", 2},
    [CAIRN_F8E4M3FN] = {"float8_e4m3fn", 1},
    [CAIRN_F8E4M3FNUZ] = {"float8_e4m3fnuz", 1},
    [CAIRN_F8E5M2] = {"float8_e5m2", 1},
    [CAIRN_F8E5M2FNUZ] = {"float8_e5m2fnuz", 1},
    [CAIRN_U4] = {"uint4", 1},
    [CAIRN_I4] = {"int4", 1},
    [CAIRN_F4E2M1] = {"float4_e2m1fn", 1},
    [CAIRN_F8E8M0] = {"float8_e8m0fnu", 1},
    [CAIRN_U2] = {"uint2", 1},
    [CAIRN_I2] = {"int2", 1},
    [CAIRN_F6E2M3] = {"float6_e2m3fn", 1},
    [CAIRN_F6E3M2] = {"float6_e3m2fn", 1},
};

static DtypeInfo dtype_info(int32_t dtype) {
  bool known = dtype >= 0 && (size_t)dtype < sizeof dtypes / sizeof dtypes[0];
  return known ? dtypes[dtype] : (DtypeInfo){0};
}

const char *cairn_dtype_name(int32_t dtype) { return dtype_info(dtype).name; }
size_t cairn_dtype_size(int32_t dtype) { return dtype_info(dtype).size; }

void cairn_value_release(cairn_value *value) {
  if (value->kind != CAIRN_TENSOR) {
    for (int k = 0; k < value->count; k++) cairn_value_release(&value->items[k]);
    free(value->items);
  }
  if (value->tensor.allocated)
    cairn_block_release(NULL, value->tensor.data, value->tensor.capacity);
  *value = (cairn_value){0};
}
