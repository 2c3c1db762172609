// A TensorProto holds its elements either as little-endian bytes in `raw_data` or as numbers in the
// field for its type. In both, elements of under a byte are packed, the first in the lowest bits.
#include <stdlib.h>
#include <string.h>

#include "formats/formats.h"
#include "label.h"
#include "onnx.pb-c.h"
#include "tensor.h"

enum { COMPLEX64 = 14, COMPLEX128 = 15 };

/// A unit is what one number of a typed field holds: an element, or a byte of packed ones.
static size_t elements_per_unit(int32_t dtype) {
  return dtype_bits(dtype) < 8 ? (size_t)(8 / dtype_bits(dtype)) : 1;
}

static size_t unit_count(const cairn_tensor *tensor) {
  size_t per_unit = elements_per_unit(tensor->dtype);
  return (tensor_count(tensor) + per_unit - 1) / per_unit;
}

static bool too_large(Problem *problem) {
  return refuse(problem, "a TensorProto cannot hold 2 GiB or more\n  use a .npy file");
}

// --- Reading

typedef struct Field {
  const void *units;
  size_t bytes, unit_size;
} Field;

#define TYPED_FIELD(proto, name)                                                                   \
  ((Field){(proto)->name, (proto)->n_##name * sizeof *(proto)->name, sizeof *(proto)->name})

static Field data_field(const Onnx__TensorProto *proto) {
  if (proto->raw_data.len)
    return (Field){proto->raw_data.data, proto->raw_data.len, cairn_dtype_size(proto->data_type)};
  switch (proto->data_type) {
  case CAIRN_F32: return TYPED_FIELD(proto, float_data);
  case CAIRN_F64: return TYPED_FIELD(proto, double_data);
  case CAIRN_I64: return TYPED_FIELD(proto, int64_data);
  case CAIRN_U32:
  case CAIRN_U64: return TYPED_FIELD(proto, uint64_data);
  default: return TYPED_FIELD(proto, int32_data);
  }
}

static bool read_type(const Onnx__TensorProto *proto, cairn_tensor *tensor, Problem *problem) {
  if (proto->data_type == COMPLEX64 || proto->data_type == COMPLEX128)
    return refuse(problem, "its elements are complex numbers, a type that Cairn does not have");
  if (proto->data_type == CAIRN_STRING) return refuse(problem, "its elements are strings");
  if (!cairn_dtype_name(proto->data_type))
    return refuse(problem, "it has the unknown element type %d", proto->data_type);
  if (proto->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL)
    return refuse(problem, "its elements are in another file, as only a model's weights may be");
  if (proto->n_dims > CAIRN_MAX_RANK)
    return refuse(problem, "it has %zu dimensions, and the most is %d", proto->n_dims,
                  CAIRN_MAX_RANK);
  tensor->dtype = proto->data_type;
  tensor->rank = (int32_t)proto->n_dims;
  for (int axis = 0; axis < tensor->rank; axis++) tensor->shape[axis] = proto->dims[axis];
  return tensor_check_shape(tensor, problem);
}

static void unpack_elements(Field field, cairn_tensor *tensor) {
  size_t per_unit = elements_per_unit(tensor->dtype);
  for (size_t i = 0, count = tensor_count(tensor); i < count; i++) {
    uint64_t unit = 0;
    memcpy(&unit, (const char *)field.units + i / per_unit * field.unit_size, field.unit_size);
    tensor_set_bits(tensor, i, unit >> (i % per_unit * (size_t)dtype_bits(tensor->dtype)));
  }
}

static bool read_elements(Onnx__TensorProto *proto, cairn_tensor *tensor, Problem *problem) {
  Field field = data_field(proto);
  if (field.bytes != unit_count(tensor) * field.unit_size)
    return refuse(problem, "its data has %zu bytes, but %s takes %zu", field.bytes,
                  tensor_label(tensor).text, unit_count(tensor) * field.unit_size);
  if (proto->raw_data.len && dtype_bits(tensor->dtype) >= 8 && tensor->dtype != CAIRN_BOOL) {
    // These bytes are the tensor's already, so they are taken over and not copied again.
    tensor->data = proto->raw_data.data;
    proto->raw_data.data = NULL;
    return true;
  }
  if (!tensor_allocate(tensor, problem)) return false;
  unpack_elements(field, tensor);
  return true;
}

static void *allocate(void *unused, size_t size) {
  (void)unused;
  return allocate_aligned(size);
}

static void release(void *unused, void *block) {
  (void)unused;
  free(block);
}

bool proto_read(Bytes file, cairn_tensor *tensor, Problem *problem) {
  if (file.size > INT32_MAX) return too_large(problem);
  ProtobufCAllocator allocator = {.alloc = allocate, .free = release};
  Onnx__TensorProto *proto = onnx__tensor_proto__unpack(&allocator, file.size, file.start);
  bool ok = proto && proto->has_data_type
                ? read_type(proto, tensor, problem) && read_elements(proto, tensor, problem)
                : refuse(problem, "it is neither a .npy file nor a whole TensorProto");
  onnx__tensor_proto__free_unpacked(proto, &allocator);
  return ok;
}

// --- Writing

typedef struct FileBuffer {
  ProtobufCBuffer base;
  FILE *file;
} FileBuffer;

static void append_to_file(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes) {
  if (size) fwrite(bytes, 1, size, ((FileBuffer *)buffer)->file);
}

static uint8_t *pack_elements(const cairn_tensor *tensor) {
  uint8_t *packed = calloc(unit_count(tensor) + 1, 1);
  size_t per_unit = elements_per_unit(tensor->dtype), bits = (size_t)dtype_bits(tensor->dtype);
  for (size_t i = 0, count = tensor_count(tensor); packed && i < count; i++) {
    unsigned element = ((const uint8_t *)tensor->data)[i] & ((1U << bits) - 1);
    packed[i / per_unit] |= (uint8_t)(element << (i % per_unit * bits));
  }
  return packed;
}

bool proto_write(FILE *file, const char *name, const cairn_tensor *tensor, Problem *problem) {
  Onnx__TensorProto proto = ONNX__TENSOR_PROTO__INIT;
  proto.name = (char *)name;
  proto.n_dims = (size_t)tensor->rank;
  proto.dims = (int64_t *)tensor->shape;
  proto.has_data_type = proto.has_raw_data = true;
  proto.data_type = tensor->dtype;
  proto.raw_data.len = unit_count(tensor) * cairn_dtype_size(tensor->dtype);
  if (onnx__tensor_proto__get_packed_size(&proto) > INT32_MAX) return too_large(problem);

  uint8_t *packed = NULL;
  if (dtype_bits(tensor->dtype) < 8 && !(packed = pack_elements(tensor)))
    return out_of_memory(problem);
  proto.raw_data.data = packed ? packed : tensor->data;
  FileBuffer buffer = {{append_to_file}, file};
  onnx__tensor_proto__pack_to_buffer(&proto, &buffer.base);
  free(packed);
  return true;
}
