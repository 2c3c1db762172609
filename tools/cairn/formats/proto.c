// A TensorProto holds its elements either as little-endian bytes in `raw_data` or as numbers in the
// field for its type. In both, elements of under a byte are packed, the first in the lowest bits.
#include <stdlib.h>
#include <string.h>

#include "formats/formats.h"
#include "label.h"
#include "onnx.pb-c.h"
#include "tensor.h"

enum { COMPLEX64 = 14, COMPLEX128 = 15 };

/// A unit is what one number of a typed field holds: an element, or as many as fit in a byte.
static size_t elements_per_unit(int32_t dtype) {
  return dtype_bits(dtype) < 8 ? (size_t)(8 / dtype_bits(dtype)) : 1;
}

static size_t unit_count(const cairn_tensor *tensor) {
  size_t per_unit = elements_per_unit(tensor->dtype);
  return (tensor_count(tensor) + per_unit - 1) / per_unit;
}

/// Raw data has no gaps, so an element of 6 bits may lie across two bytes.
static size_t raw_size(const cairn_tensor *tensor) {
  return (tensor_count(tensor) * (size_t)dtype_bits(tensor->dtype) + 7) / 8;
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

static void unpack_raw(const uint8_t *bytes, cairn_tensor *tensor) {
  size_t bits = (size_t)dtype_bits(tensor->dtype);
  for (size_t i = 0, count = tensor_count(tensor); i < count; i++) {
    unsigned pair = bytes[i * bits / 8] | bytes[((i + 1) * bits - 1) / 8] << 8;
    tensor_set_bits(tensor, i, pair >> i * bits % 8 & ((1U << bits) - 1));
  }
}

static bool read_strings(const Onnx__TensorProto *proto, cairn_tensor *tensor, Problem *problem) {
  size_t count = proto->n_string_data, bytes = count;
  if (count != tensor_count(tensor))
    return refuse(problem, "it has %zu strings, but its shape is %s", count,
                  tensor_label(tensor).text);
  for (size_t i = 0; i < count; i++) bytes += proto->string_data[i].len;
  char *end = tensor_allocate_strings(tensor, bytes, problem);
  for (size_t i = 0; end && i < count; i++) {
    ProtobufCBinaryData text = proto->string_data[i];
    if (text.len && memchr(text.data, 0, text.len))
      return refuse(problem, "string %zu holds a NUL", i);
    tensor_strings(tensor)[i] = end;
    if (text.len) end = mempcpy(end, text.data, text.len);
    *end++ = '\0';
  }
  return end;
}

static bool read_tensor(Onnx__TensorProto *proto, cairn_tensor *tensor, Problem *problem) {
  if (!read_type(proto, tensor, problem)) return false;
  if (tensor->dtype == CAIRN_STRING) return read_strings(proto, tensor, problem);
  Field field = data_field(proto);
  bool is_raw = proto->raw_data.len;
  size_t given = is_raw ? proto->raw_data.len : field.bytes;
  size_t needed = is_raw ? raw_size(tensor) : unit_count(tensor) * field.unit_size;
  if (given != needed)
    return refuse(problem, "its data has %zu bytes, but %s takes %zu", given,
                  tensor_label(tensor).text, needed);
  if (is_raw && dtype_bits(tensor->dtype) >= 8 && tensor->dtype != CAIRN_BOOL) {
    // These bytes are the tensor's already, so they are taken over and not copied again.
    tensor->data = proto->raw_data.data;
    proto->raw_data.data = NULL;
    return true;
  }
  if (!tensor_allocate(tensor, problem)) return false;
  if (is_raw)
    unpack_raw(proto->raw_data.data, tensor);
  else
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
                ? read_tensor(proto, tensor, problem)
                : refuse(problem, "it is neither a .npy file nor a whole TensorProto");
  onnx__tensor_proto__free_unpacked(proto, &allocator);
  return ok;
}

static bool read_sequence(const Onnx__SequenceProto *proto, cairn_value *value, Problem *problem) {
  if (!proto) return refuse(problem, "it is not a whole SequenceProto");
  if (proto->n_sequence_values || proto->n_optional_values)
    return refuse(problem, "its items are not tensors");
  bool ok = value_allocate_items(value, CAIRN_SEQUENCE, proto->n_tensor_values, problem);
  for (int k = 0; ok && k < value->count; k++)
    ok = read_tensor(proto->tensor_values[k], &value->items[k].tensor, problem);
  return ok;
}

static bool read_optional(const Onnx__OptionalProto *proto, cairn_value *value, Problem *problem) {
  if (!proto) return refuse(problem, "it is not a whole OptionalProto");
  bool is_present = proto->tensor_value || proto->sequence_value;
  if (!value_allocate_items(value, CAIRN_OPTIONAL, is_present, problem)) return false;
  if (proto->tensor_value) return read_tensor(proto->tensor_value, &value->items->tensor, problem);
  return !is_present || read_sequence(proto->sequence_value, value->items, problem);
}

bool proto_read_list(Bytes file, int32_t kind, cairn_value *value, Problem *problem) {
  if (file.size > INT32_MAX) return too_large(problem);
  ProtobufCAllocator allocator = {.alloc = allocate, .free = release};
  bool is_sequence = kind == CAIRN_SEQUENCE;
  void *proto = protobuf_c_message_unpack(is_sequence ? &onnx__sequence_proto__descriptor
                                                      : &onnx__optional_proto__descriptor,
                                          &allocator, file.size, file.start);
  bool ok =
      is_sequence ? read_sequence(proto, value, problem) : read_optional(proto, value, problem);
  protobuf_c_message_free_unpacked(proto, &allocator);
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
  uint8_t *packed = calloc(raw_size(tensor) + 1, 1);
  size_t bits = (size_t)dtype_bits(tensor->dtype);
  for (size_t i = 0, count = tensor_count(tensor); packed && i < count; i++) {
    unsigned element = ((const uint8_t *)tensor->data)[i] & ((1U << bits) - 1);
    element <<= i * bits % 8;
    packed[i * bits / 8] |= (uint8_t)element;
    packed[i * bits / 8 + 1] |= (uint8_t)(element >> 8);
  }
  return packed;
}

/// The message borrows from the tensor, but for what `forget_tensor` frees.
static bool describe_tensor(const cairn_tensor *tensor, Onnx__TensorProto *proto) {
  onnx__tensor_proto__init(proto);
  proto->n_dims = (size_t)tensor->rank;
  proto->dims = (int64_t *)tensor->shape;
  proto->has_data_type = true;
  proto->data_type = tensor->dtype;
  if (tensor->dtype != CAIRN_STRING) {
    proto->has_raw_data = true;
    proto->raw_data.len = raw_size(tensor);
    if (dtype_bits(tensor->dtype) < 8) return (proto->raw_data.data = pack_elements(tensor));
    proto->raw_data.data = tensor->data;
    return true;
  }
  proto->n_string_data = tensor_count(tensor);
  proto->string_data = calloc(proto->n_string_data + 1, sizeof *proto->string_data);
  for (size_t i = 0; proto->string_data && i < proto->n_string_data; i++) {
    const char *text = tensor_strings(tensor)[i];
    proto->string_data[i] = (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
  }
  return proto->string_data;
}

static void forget_tensor(Onnx__TensorProto *proto) {
  if (dtype_bits(proto->data_type) < 8) free(proto->raw_data.data);
  free(proto->string_data);
}

/// `tensors` are all those in the value.
static bool write_message(FILE *file, const char *name, const cairn_value *value,
                          Onnx__TensorProto **tensors, size_t count, Problem *problem) {
  Onnx__SequenceProto sequence = ONNX__SEQUENCE_PROTO__INIT;
  Onnx__OptionalProto optional = ONNX__OPTIONAL_PROTO__INIT;
  sequence.name = optional.name = (char *)name;
  sequence.has_elem_type = optional.has_elem_type = true;
  sequence.elem_type = ONNX__SEQUENCE_PROTO__DATA_TYPE__TENSOR;
  sequence.n_tensor_values = count;
  sequence.tensor_values = tensors;
  const ProtobufCMessage *message = value->kind == CAIRN_SEQUENCE ? &sequence.base : &optional.base;
  if (value->kind == CAIRN_TENSOR) {
    tensors[0]->name = (char *)name;
    message = &tensors[0]->base;
  } else if (value->count && value->items->kind == CAIRN_SEQUENCE) {
    optional.elem_type = ONNX__OPTIONAL_PROTO__DATA_TYPE__SEQUENCE;
    optional.sequence_value = &sequence;
  } else if (value->count) {
    optional.elem_type = ONNX__OPTIONAL_PROTO__DATA_TYPE__TENSOR;
    optional.tensor_value = tensors[0];
  }
  if (protobuf_c_message_get_packed_size(message) > INT32_MAX) return too_large(problem);
  FileBuffer buffer = {{append_to_file}, file};
  protobuf_c_message_pack_to_buffer(message, &buffer.base);
  return true;
}

bool proto_write(FILE *file, const char *name, const cairn_value *value, Problem *problem) {
  const cairn_value *list =
      value->count && value->items->kind == CAIRN_SEQUENCE ? value->items : value;
  const cairn_value *items = list->kind == CAIRN_TENSOR ? list : list->items;
  size_t count = list->kind == CAIRN_TENSOR ? 1 : (size_t)list->count, done = 0;
  Onnx__TensorProto *protos = calloc(count + 1, sizeof *protos);
  Onnx__TensorProto **tensors = calloc(count + 1, sizeof *tensors);
  bool ok = protos && tensors;
  for (; ok && done < count; done++) {
    tensors[done] = &protos[done];
    ok = describe_tensor(&items[done].tensor, tensors[done]);
  }
  ok = ok ? write_message(file, name, value, tensors, count, problem) : out_of_memory(problem);
  while (done) forget_tensor(&protos[--done]);
  free(tensors);
  free(protos);
  return ok;
}
