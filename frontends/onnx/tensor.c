// A tensor's elements are in the model's file, in a file beside it, or in a list of integers. The
// first two are used where they lie. Elements that share a byte get one each, but in large
// matrices.
#include "frontends/onnx/tensor.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "frontends/onnx/ops/microsoft_blocks.h"

enum { COMPLEX64 = 14, COMPLEX128 = 15 };
enum { LARGE_MATRIX = 1 << 16 };

/// A tensor that is being read.
typedef struct Stored {
  Builder *b;
  Storage *storage;
  const TensorProto *proto;
  const char *title;
  Element element;
  Shape shape;
  int64_t count;
  bool stays_packed; // asked for, and then whether it does
} Stored;

Element read_element(Builder *b, int64_t number, const char *what) {
  if (number == COMPLEX64 || number == COMPLEX128)
    refuse(b, "%s holds complex numbers, which are not supported", what);
  else if (number <= NO_ELEMENT || number >= INDEX)
    refuse(b, "%s has the unknown element type %" PRId64, what, number);
  return b->ctx->failed ? F32 : (Element)number;
}

// --- External data

static const char *external_entry(const TensorProto *tensor, const char *key) {
  for (size_t k = 0; k < tensor->n_external_data; k++)
    if (!strcmp(tensor->external_data[k]->key, key)) return tensor->external_data[k]->value;
  return NULL;
}

/// UINT64_MAX, which lies outside any file, for what is not a number.
static uint64_t external_number(const TensorProto *tensor, const char *key, uint64_t fallback) {
  const char *text = external_entry(tensor, key);
  if (!text) return fallback;
  return *text && !text[strspn(text, "0123456789")] ? strtoull(text, NULL, 10) : UINT64_MAX;
}

static const char *folder_of(Arena *arena, const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? arena_copy_text(arena, path, (size_t)(slash - path) + 1) : "./";
}

static bool lies_in(const char *real_path, const char *folder) {
  char real[PATH_MAX];
  if (!realpath(folder, real)) return false;
  size_t length = strcmp(real, "/") ? strlen(real) : 0;
  return !strncmp(real_path, real, length) && real_path[length] == '/';
}

/// A model must not make Cairn copy just any file into an artifact. In a hub's cache both the model
/// and its data are links, so the folder that the model's own link leads to counts as well.
static bool is_beside_model(Arena *arena, const char *real_path, const char *model) {
  char real_model[PATH_MAX];
  return lies_in(real_path, folder_of(arena, model)) ||
         (realpath(model, real_model) && lies_in(real_path, folder_of(arena, real_model)));
}

/// NULL, and the reason, if the file cannot be used.
static const Blob *map_external(Context *ctx, const char *model, const char *location,
                                const char **reason) {
  *reason = "a model that is given as bytes has no folder; give its path";
  if (!model) return NULL;
  const char *path = arena_printf(ctx->arena, "%s%s", folder_of(ctx->arena, model), location);
  char real[PATH_MAX];
  struct stat status;
  const Blob *file = NULL;
  if (*location == '/')
    *reason = "the path must be relative to the model's folder";
  else if (!realpath(path, real) || stat(real, &status))
    *reason = strerror(errno);
  else if (!is_beside_model(ctx->arena, real, model))
    *reason = "it is outside the model's folder";
  else if (!S_ISREG(status.st_mode))
    *reason = "it is not a regular file";
  else if (!(file = blob_map_file(ctx, path)))
    *reason = strerror(errno);
  return file;
}

static const Blob *external_bytes(Stored *t, uint64_t expected) {
  Context *ctx = t->b->ctx;
  const char *location = external_entry(t->proto, "location"), *reason = NULL;
  if (!location) location = "";
  const Blob *file = map_get_text(&t->storage->external, location);
  if (!file) file = map_external(ctx, t->storage->path, location, &reason);
  if (!file) {
    refuse(t->b, "cannot read %s from '%s': %s\n  keep a model's external data files beside it",
           t->title, location, reason);
    return NULL;
  }
  map_put_text(ctx->arena, &t->storage->external, location, file);

  uint64_t offset = external_number(t->proto, "offset", 0);
  uint64_t length = external_number(t->proto, "length", 0);
  if (!length) length = expected;
  if (offset <= file->size && length <= file->size - offset)
    return blob_slice(ctx, file, offset, length);
  refuse(t->b, "%s takes %" PRIu64 " bytes at offset %" PRIu64 " of '%s', which has only %zu",
         t->title, length, offset, location, file->size);
  return NULL;
}

// --- Data in the model's file

static const Blob *raw_bytes(Stored *t) {
  const Span *spans = (const Span *)t->proto->raw_data.data;
  size_t count = t->proto->raw_data.len / sizeof(Span), size = 0;
  if (count == 1) return blob_slice(t->b->ctx, t->storage->file, spans->offset, spans->size);
  for (size_t k = 0; k < count; k++) size += spans[k].size;
  Blob *joined = blob_allocate(t->b->ctx, t->b->location, size);
  for (size_t k = 0, at = 0; joined && k < count; at += spans[k++].size)
    memcpy((char *)joined->bytes + at, (const char *)t->storage->file->bytes + spans[k].offset,
           spans[k].size);
  return joined;
}

/// Each integer holds the bits of one element, or one byte of packed elements.
static const Blob *listed_bytes(Stored *t) {
  const TensorProto *p = t->proto;
  size_t count = p->n_int32_data ? p->n_int32_data : p->n_int64_data + p->n_uint64_data;
  size_t width = (size_t)element_bytes(t->element);
  Blob *blob = blob_allocate(t->b->ctx, t->b->location, count * width);
  for (size_t k = 0; blob && k < count; k++) {
    uint64_t bits = p->n_int32_data       ? (uint64_t)p->int32_data[k]
                    : k < p->n_int64_data ? (uint64_t)p->int64_data[k]
                                          : p->uint64_data[k - p->n_int64_data];
    for (size_t j = 0; j < width; j++) ((uint8_t *)blob->bytes)[k * width + j] = bits >> 8 * j;
  }
  return blob;
}

// --- Strings

int64_t intern_string(Context *ctx, Storage *storage, const char *text) {
  if (!storage->strings.count) PUSH(ctx->arena, storage->strings, "");
  uintptr_t handle = (uintptr_t)map_get_text(&storage->handles, text);
  if (handle || !*text) return (int64_t)handle;
  handle = (uintptr_t)storage->strings.count;
  map_put_text(ctx->arena, &storage->handles, text, (const void *)handle);
  PUSH(ctx->arena, storage->strings, text);
  return (int64_t)handle;
}

static const Blob *string_handles(Stored *t) {
  Context *ctx = t->b->ctx;
  Blob *blob = blob_allocate(ctx, t->b->location, t->proto->n_string_data * sizeof(int64_t));
  for (size_t k = 0; blob && k < t->proto->n_string_data; k++) {
    ProtobufCBinaryData bytes = t->proto->string_data[k];
    const char *text = bytes.len ? arena_copy_text(ctx->arena, (char *)bytes.data, bytes.len) : "";
    if (strlen(text) != bytes.len) refuse(t->b, "%s has a string with a NUL in it", t->title);
    Scalar handle = {.integer = intern_string(ctx, t->storage, text)};
    scalar_store(I64, (void *)blob->bytes, (int64_t)k, handle);
  }
  return blob;
}

// --- Elements

/// In a list, an integer holds as many whole elements as fit in a byte.
static int stored_bits(Element element, bool is_listed) {
  int bits = element_info(element)->bits;
  return element == BOOL ? 8 : is_listed && bits < 8 ? 8 / (8 / bits) : bits;
}

/// Gives each element a byte of its own, and makes each bool 0 or 1.
static const Blob *unpack(Stored *t, const Blob *packed, int bits) {
  int sign = is_signed(t->element) ? 1 << (bits - 1) : 0;
  Blob *blob = blob_allocate(t->b->ctx, t->b->location, (size_t)t->count);
  for (int64_t k = 0; blob && k < t->count; k++) {
    const uint8_t *bytes = packed->bytes; // an element may lie across two
    int pair = bytes[k * bits / 8] | bytes[((k + 1) * bits - 1) / 8] << 8;
    int value = pair >> k * bits % 8 & ((1 << bits) - 1);
    ((uint8_t *)blob->bytes)[k] = t->element == BOOL ? value != 0 : (value ^ sign) - sign;
  }
  return blob;
}

static bool read_shape(Stored *t, const int64_t *sizes, size_t rank) {
  if (rank > MAX_RANK)
    refuse(t->b, "%s has %zu dimensions; the limit is %d", t->title, rank, MAX_RANK);
  t->shape = NO_SHAPE;
  t->count = 1;
  int64_t extent = 64; // in bits, were it not empty
  for (size_t k = 0; k < rank && !t->b->ctx->failed; k++) {
    if (sizes[k] < 0)
      refuse(t->b, "%s has the negative size %" PRId64, t->title, sizes[k]);
    else if (sizes[k] && __builtin_mul_overflow(extent, sizes[k], &extent))
      refuse(t->b, "%s is too large: the product of its sizes overflows", t->title);
    else
      t->count *= sizes[k];
    shape_push(&t->shape, number(t->b, sizes[k]));
  }
  return !t->b->ctx->failed;
}

/// The elements as the IR holds them, or NULL.
static const Blob *read_elements(Stored *t) {
  const TensorProto *p = t->proto;
  t->title = *p->name ? arena_printf(t->b->ctx->arena, "tensor '%s'", p->name) : "a tensor";
  t->element = read_element(t->b, p->data_type, t->title);
  if (!read_shape(t, p->dims, p->n_dims)) return NULL;

  bool is_external = p->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
  bool is_listed = p->n_int32_data || p->n_int64_data || p->n_uint64_data;
  int bits = stored_bits(t->element, is_listed && !is_external);
  uint64_t expected = ((uint64_t)t->count * (uint64_t)bits + 7) / 8;
  const Blob *bytes = t->element == STRING ? string_handles(t)
                      : is_external        ? external_bytes(t, expected)
                      : is_listed          ? listed_bytes(t)
                                           : raw_bytes(t);
  if (!bytes) return NULL;
  if (bytes->size != expected) {
    refuse(t->b, "%s has %zu bytes of data, but its %" PRId64 " elements of type %s take %" PRIu64,
           t->title, bytes->size, t->count, element_name(t->element), expected);
    return NULL;
  }
  t->stays_packed &=
      bits < 8 && is_integer(t->element) && t->shape.rank == 2 && t->count >= LARGE_MATRIX;
  return !t->stays_packed && (t->element == BOOL || bits < 8) ? unpack(t, bytes, bits) : bytes;
}

Value *read_tensor(Builder *b, Storage *storage, const TensorProto *tensor) {
  Stored t = {.b = b, .storage = storage, .proto = tensor, .stays_packed = true};
  const Blob *elements = read_elements(&t);
  if (!elements) return b->ctx->poison;
  if (!t.stays_packed) return tensor_of_blob(b, t.element, t.shape, elements);
  Value *bytes = tensor_of_blob(b, U8, SHAPE(number(b, (int64_t)elements->size)), elements);
  return reshape(b, unpacked_as(b, bytes, t.element, number(b, t.count), false), t.shape);
}

// --- Sparse tensors

/// Where the k-th value goes, or -1. It has one index into all the elements, or one for each axis.
static int64_t sparse_offset(const Stored *dense, Element type, const Blob *indices, int64_t k,
                             int width) {
  int64_t offset = 0;
  for (int axis = 0; axis < width; axis++) {
    int64_t size = width == 1 ? dense->count : dense->shape.at[axis]->constant;
    int64_t index = scalar_load(type, indices->bytes, k * width + axis).integer;
    if (index < 0 || index >= size) return -1;
    offset = offset * size + index;
  }
  return offset;
}

Value *read_sparse_tensor(Builder *b, Storage *storage, const SparseTensorProto *sparse) {
  if (!sparse->values || !sparse->indices)
    return refuse(b, "a sparse tensor lacks its values or its indices");
  Stored values = {.b = b, .storage = storage, .proto = sparse->values};
  Stored indices = {.b = b, .storage = storage, .proto = sparse->indices};
  const Blob *value_bytes = read_elements(&values), *index_bytes = read_elements(&indices);
  Stored dense = values;
  if (!value_bytes || !index_bytes || !read_shape(&dense, sparse->dims, sparse->n_dims))
    return b->ctx->poison;
  int width = indices.shape.rank == 2 && dense.shape.rank ? dense.shape.rank : 1;
  if (!is_integer(indices.element) || indices.count != values.count * width)
    return refuse(b, "the indices of sparse %s do not match its values", dense.title);

  int64_t size = element_bytes(dense.element);
  Blob *blob = blob_allocate(b->ctx, b->location, (size_t)(dense.count * size));
  if (!blob) return b->ctx->poison;
  for (int64_t k = 0; k < values.count; k++) {
    int64_t offset = sparse_offset(&dense, indices.element, index_bytes, k, width);
    if (offset < 0) return refuse(b, "sparse %s has an index outside its shape", dense.title);
    memcpy((char *)blob->bytes + offset * size, (const char *)value_bytes->bytes + k * size,
           (size_t)size);
  }
  return tensor_of_blob(b, dense.element, dense.shape, blob);
}
