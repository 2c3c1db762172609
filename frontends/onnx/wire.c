// protobuf-c copies every payload, stops at 2 GiB, and recurses as deep as a file tells it to. So
// one pass over the wire format first makes a small copy of the model for it to unpack: of limited
// depth, without the fields that Cairn does not read, and with spans in place of tensors' bytes.
#include "frontends/onnx/wire.h"

#include <ctype.h>
#include <string.h>

enum { MAX_MESSAGE_DEPTH = 200, LENGTH_BYTES = 5 };

typedef enum WireType { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 } WireType;
typedef enum Flaw { SOUND, CUT_SHORT, MALFORMED, TOO_DEEP } Flaw;

typedef struct Scan {
  const uint8_t *file;
  uint64_t file_size;
  Text copy;
  Flaw flaw;
} Scan;

typedef struct Field {
  const ProtobufCFieldDescriptor *known; // or NULL
  WireType type;
  Span payload;
} Field;

// --- The wire format

static bool has_flaw(Scan *scan, Flaw flaw) {
  if (!scan->flaw) scan->flaw = flaw;
  return false;
}

static bool runs_past(Scan *scan, uint64_t end) {
  return has_flaw(scan, end == scan->file_size ? CUT_SHORT : MALFORMED);
}

static bool read_varint(Scan *scan, uint64_t *at, uint64_t end, uint64_t *value) {
  *value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    if (*at == end) return runs_past(scan, end);
    uint8_t byte = scan->file[(*at)++];
    *value |= (uint64_t)(byte & 0x7f) << shift;
    if (byte < 0x80) return true;
  }
  return has_flaw(scan, MALFORMED);
}

static bool read_field(Scan *scan, const ProtobufCMessageDescriptor *message, uint64_t *at,
                       uint64_t end, Field *field) {
  uint64_t tag, size;
  if (!read_varint(scan, at, end, &tag)) return false;
  if (tag >> 3 == 0 || tag > UINT32_MAX) return has_flaw(scan, MALFORMED);
  field->known = protobuf_c_message_descriptor_get_field(message, (unsigned)(tag >> 3));
  field->type = tag & 7;
  uint64_t start = *at;
  switch (field->type) {
  case FIXED32: size = 4; break;
  case FIXED64: size = 8; break;
  case VARINT:
    if (!read_varint(scan, at, end, &size)) return false;
    field->payload = (Span){start, *at - start};
    return true;
  case DELIMITED:
    if (!read_varint(scan, at, end, &size)) return false;
    break;
  default: return has_flaw(scan, MALFORMED);
  }
  if (size > end - *at) return field->known ? runs_past(scan, end) : has_flaw(scan, MALFORMED);
  field->payload = (Span){*at, size};
  *at += size;
  return true;
}

/// Starts a delimited field, with room for its length. Returns where its payload starts.
static size_t begin_delimited(Scan *scan, uint32_t number) {
  uint32_t tag = number << 3 | DELIMITED;
  uint8_t head[2 + LENGTH_BYTES] = {(tag & 0x7f) | 0x80, (uint8_t)(tag >> 7)};
  text_append_bytes(&scan->copy, head, sizeof head);
  return scan->copy.length;
}

static void end_delimited(Scan *scan, size_t start) {
  uint64_t length = scan->copy.length - start;
  uint8_t *digits = (uint8_t *)scan->copy.chars + start - LENGTH_BYTES;
  for (int k = 0; k < LENGTH_BYTES; k++)
    digits[k] = (length >> 7 * k & 0x7f) | (k < LENGTH_BYTES - 1 ? 0x80 : 0);
}

// --- The copy

static bool holds_elements(const ProtobufCFieldDescriptor *field) {
  return field->offset == offsetof(TensorProto, raw_data) ||
         field->offset == offsetof(TensorProto, float_data) ||
         field->offset == offsetof(TensorProto, double_data);
}

static void copy_message(Scan *scan, const ProtobufCMessageDescriptor *message, Span span,
                         int depth) {
  if (depth > MAX_MESSAGE_DEPTH) has_flaw(scan, TOO_DEEP);
  VEC(Span) elements = {0};
  for (uint64_t at = span.offset, end = at + span.size; at < end && !scan->flaw;) {
    uint64_t start = at;
    Field field;
    if (!read_field(scan, message, &at, end, &field) || !field.known) continue;
    if (message == &onnx__tensor_proto__descriptor && holds_elements(field.known)) {
      PUSH(scan->copy.arena, elements, field.payload);
    } else if (field.known->type == PROTOBUF_C_TYPE_MESSAGE && field.type == DELIMITED) {
      size_t nested = begin_delimited(scan, field.known->id);
      copy_message(scan, field.known->descriptor, field.payload, depth + 1);
      end_delimited(scan, nested);
    } else if (field.known->type == PROTOBUF_C_TYPE_STRING &&
               memchr(scan->file + field.payload.offset, 0, field.payload.size)) {
      has_flaw(scan, MALFORMED); // a NUL would cut the name short, and make two names one
    } else {
      text_append_bytes(&scan->copy, scan->file + start, at - start);
    }
  }
  if (!elements.count) return;
  uint32_t raw_data = protobuf_c_message_descriptor_get_field_by_name(message, "raw_data")->id;
  size_t start = begin_delimited(scan, raw_data);
  text_append_bytes(&scan->copy, elements.items, sizeof(Span) * (size_t)elements.count);
  end_delimited(scan, start);
}

// --- Files that are something else

#define MAGIC(offset, bytes, what) {offset, bytes, sizeof(bytes) - 1, what}
#define EXPORT "\n  export the model to ONNX first"
#define UNPACK "\n  unpack it first"
#define DOWNLOAD "a web page (HTML)\n  download the file itself, not the page that shows it"

static const struct {
  size_t offset;
  const char *bytes;
  size_t size;
  const char *what;
} other_formats[] = {
    MAGIC(0, "version https://git-lfs", "a Git LFS pointer\n  fetch the model with: git lfs pull"),
    MAGIC(0, "<!doctype", DOWNLOAD),
    MAGIC(0, "<html", DOWNLOAD),
    MAGIC(0, "PK\3\4", "a zip archive, perhaps a PyTorch or Keras checkpoint" EXPORT),
    MAGIC(0, "\x80\2", "a Python pickle, perhaps a PyTorch checkpoint" EXPORT),
    MAGIC(0, "\x80\4", "a Python pickle" EXPORT),
    MAGIC(0, "\x89HDF", "an HDF5 file, perhaps from Keras" EXPORT),
    MAGIC(0, "GGUF", "a GGUF file" EXPORT),
    MAGIC(4, "TFL3", "a TensorFlow Lite model" EXPORT),
    MAGIC(4, "ORTM", "in ONNX Runtime's own format\n  use the .onnx file that it was made from"),
    MAGIC(8, "{\"", "a safetensors file, which holds only weights" EXPORT),
    MAGIC(0, "\x1f\x8b", "compressed with gzip" UNPACK),
    MAGIC(0, "\3757zXZ", "compressed with xz" UNPACK),
    MAGIC(0, "\177ELF", "a program or a compiled library"),
    MAGIC(0, "\x93NUMPY", "a NumPy array"),
    MAGIC(0, "{", "JSON text"),
};

static const char *other_format(const Blob *file) {
  const char *bytes = file->bytes;
  size_t blank = 0;
  while (blank < file->size && isspace((unsigned char)bytes[blank])) blank++;
  for (int k = 0; k < COUNT_OF(other_formats); k++) {
    size_t at = other_formats[k].offset ? other_formats[k].offset : blank;
    size_t size = other_formats[k].size;
    if (at + size <= file->size && !strncasecmp(bytes + at, other_formats[k].bytes, size))
      return other_formats[k].what;
  }
  return NULL;
}

static void explain(Context *ctx, const Blob *file, const char *title, Flaw flaw) {
  const char *other = other_format(file);
  if (!file->size)
    fail(ctx, NULL, "%s is empty", title);
  else if (other)
    fail(ctx, NULL, "%s is not an ONNX model: it is %s", title, other);
  else if (flaw == TOO_DEEP)
    fail(ctx, NULL, "%s nests its graphs too deeply: the limit is %d levels", title,
         MAX_MESSAGE_DEPTH / 3);
  else if (flaw == CUT_SHORT)
    fail(ctx, NULL, "%s is cut short after %zu bytes\n  copy or download it again", title,
         file->size);
  else if (flaw == MALFORMED)
    fail(ctx, NULL, "%s is not an ONNX model, or is damaged", title);
  else
    fail(ctx, NULL, "%s holds no graph: it is incomplete, or not an ONNX model", title);
}

// --- Unpacking

static void *allocate(void *arena, size_t size) { return arena_allocate(arena, size); }

static void leave_to_arena(void *arena, void *memory) {
  (void)arena;
  (void)memory;
}

const ModelProto *read_model(Context *ctx, const Blob *file, const char *title) {
  Arena scratch = {0};
  Scan scan = {.file = file->bytes, .file_size = file->size, .copy = {.arena = &scratch}};
  copy_message(&scan, &onnx__model_proto__descriptor, (Span){0, file->size}, 0);

  const ModelProto *model = NULL;
  if (!scan.flaw) {
    ProtobufCAllocator allocator = {allocate, leave_to_arena, ctx->arena};
    model = onnx__model_proto__unpack(&allocator, scan.copy.length, (uint8_t *)scan.copy.chars);
    if (!model) scan.flaw = MALFORMED;
  }
  arena_release(&scratch);
  if (model && model->graph) return model;
  explain(ctx, file, title, scan.flaw);
  return NULL;
}
