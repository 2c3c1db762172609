// A .npy file is a magic string, a version, the length of a header, the header and the elements.
// The header is a Python dictionary:
//
//   {'descr': '<f4', 'fortran_order': False, 'shape': (5, 4), }
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "formats/formats.h"
#include "label.h"
#include "tensor.h"

static const char magic[] = "\x93NUMPY";
enum { MAGIC_SIZE = sizeof magic - 1, VERSION_SIZE = 2, HEADER_ALIGNMENT = 64 };

typedef struct TypeCode {
  const char *code;
  int32_t dtype;
} TypeCode;

static const TypeCode type_codes[] = {
    {"b1", CAIRN_BOOL}, {"i1", CAIRN_I8},  {"i2", CAIRN_I16}, {"i4", CAIRN_I32}, {"i8", CAIRN_I64},
    {"u1", CAIRN_U8},   {"u2", CAIRN_U16}, {"u4", CAIRN_U32}, {"u8", CAIRN_U64}, {"f2", CAIRN_F16},
    {"f4", CAIRN_F32},  {"f8", CAIRN_F64}, {NULL, 0},
};

static const char *code_of(int32_t dtype) {
  for (const TypeCode *entry = type_codes; entry->code; entry++)
    if (entry->dtype == dtype) return entry->code;
  if (dtype_is_float(dtype)) return cairn_dtype_size(dtype) == 2 ? "V2" : "V1";
  return dtype_is_signed_integer(dtype) ? "i1" : "u1";
}

// --- The header

typedef struct Header {
  const char *next, *end; // what is left to parse
  char type[16];
  bool is_fortran, has_shape;
} Header;

static void skip_spaces(Header *header) {
  while (header->next < header->end && isspace((unsigned char)*header->next)) header->next++;
}

static bool take(Header *header, const char *word) {
  skip_spaces(header);
  size_t length = strlen(word);
  if ((size_t)(header->end - header->next) < length || memcmp(header->next, word, length) != 0)
    return false;
  header->next += length;
  return true;
}

static bool take_string(Header *header, char *text, size_t capacity) {
  if (!take(header, "'") && !take(header, "\"")) return false;
  const char *close = memchr(header->next, header->next[-1], (size_t)(header->end - header->next));
  if (!close || (size_t)(close - header->next) >= capacity) return false;
  *(char *)mempcpy(text, header->next, (size_t)(close - header->next)) = '\0';
  header->next = close + 1;
  return true;
}

static bool take_size(Header *header, int64_t *size) {
  skip_spaces(header);
  const char *first = header->next;
  for (*size = 0; header->next < header->end && isdigit((unsigned char)*header->next);)
    if (__builtin_mul_overflow(*size, 10, size) ||
        __builtin_add_overflow(*size, *header->next++ - '0', size))
      return false;
  if (header->next == first) return false;
  take(header, "L"); // as Python 2 wrote long integers
  return true;
}

/// Counts the axes past CAIRN_MAX_RANK without storing them.
static bool take_shape(Header *header, cairn_tensor *tensor) {
  if (!take(header, "(")) return false;
  header->has_shape = true;
  for (tensor->rank = 0; !take(header, ")"); take(header, ",")) {
    int64_t size;
    if (!take_size(header, &size)) return false;
    if (tensor->rank < CAIRN_MAX_RANK) tensor->shape[tensor->rank] = size;
    tensor->rank++;
  }
  return true;
}

static bool take_entry(Header *header, cairn_tensor *tensor) {
  char key[16];
  if (!take_string(header, key, sizeof key) || !take(header, ":")) return false;
  if (!strcmp(key, "descr")) return take_string(header, header->type, sizeof header->type);
  if (!strcmp(key, "shape")) return take_shape(header, tensor);
  if (strcmp(key, "fortran_order") != 0) return false;
  header->is_fortran = take(header, "True");
  return header->is_fortran || take(header, "False");
}

static bool parse_header(Header *header, cairn_tensor *tensor, Problem *problem) {
  bool ok = take(header, "{");
  for (; ok && !take(header, "}"); take(header, ",")) ok = take_entry(header, tensor);
  if (!ok && take(header, "[")) return refuse(problem, "its elements are records, not numbers");
  if (!ok || !header->has_shape || !*header->type)
    return refuse(problem, "its .npy header is damaged");
  if (tensor->rank > CAIRN_MAX_RANK)
    return refuse(problem, "it has %d dimensions, and the most is %d", tensor->rank,
                  CAIRN_MAX_RANK);
  return true;
}

static bool find_header(Bytes file, Header *header, Problem *problem) {
  if (!is_npy(file)) return refuse(problem, "it is not a .npy file");
  int version = file.size > MAGIC_SIZE ? file.start[MAGIC_SIZE] : 1;
  if (version < 1 || version > 3)
    return refuse(problem, "it has version %d of the .npy format; 1 to 3 are known", version);
  size_t length_size = version == 1 ? 2 : 4, start = MAGIC_SIZE + VERSION_SIZE + length_size;
  uint32_t length = 0;
  if (file.size >= start) memcpy(&length, file.start + start - length_size, length_size);
  if (file.size < start + length) return refuse(problem, "it is cut short within its header");
  header->next += start;
  header->end = header->next + length;
  return true;
}

static bool find_dtype(const char *type, int32_t expected, int32_t *dtype, Problem *problem) {
  const char *code = type + strspn(type, "<>|=");
  *dtype = CAIRN_STRING;
  if (expected == CAIRN_STRING && (*code == 'U' || *code == 'S')) return true;
  for (const TypeCode *entry = type_codes; entry->code; entry++) {
    *dtype = entry->dtype;
    if (!strcmp(entry->code, code)) return true;
  }
  *dtype = expected;
  if (expected != CAIRN_STRING && !strcmp(code_of(expected), code)) return true;
  // ml_dtypes alone calls its float8_e5m2 a float, where its other types are plain bytes.
  if (expected == CAIRN_F8E5M2 && !strcmp(code, "f1")) return true;
  const char *meaning = *code == 'c'                   ? " (complex numbers)"
                        : *code == 'O'                 ? " (pickled Python objects)"
                        : *code == 'U' || *code == 'S' ? " (strings)"
                                                       : "";
  return refuse(problem, "its element type '%s'%s cannot be read as %s", label(type).text, meaning,
                cairn_dtype_name(expected));
}

// --- The elements

/// In Fortran's order, the first axis varies fastest.
static size_t fortran_position(const cairn_tensor *tensor, size_t position) {
  size_t result = 0;
  for (int axis = tensor->rank - 1; axis >= 0; axis--) {
    size_t size = (size_t)tensor->shape[axis];
    result = result * size + position % size;
    position /= size;
  }
  return result;
}

static void copy_elements(const Header *header, cairn_tensor *tensor) {
  size_t size = cairn_dtype_size(tensor->dtype);
  bool is_big_endian = header->type[0] == '>';
  if (!header->is_fortran && !is_big_endian && tensor->dtype != CAIRN_BOOL) {
    memcpy(tensor->data, header->end, tensor_bytes(tensor));
    return;
  }
  for (size_t i = 0, count = tensor_count(tensor); i < count; i++) {
    uint64_t bits = 0;
    size_t source = header->is_fortran ? fortran_position(tensor, i) : i;
    memcpy(&bits, header->end + source * size, size);
    tensor_set_bits(tensor, i, is_big_endian ? __builtin_bswap64(bits) >> (64 - 8 * size) : bits);
  }
}

// --- Strings, which all have the same number of bytes ('S') or of code points ('U')

static char *put_utf8(char *end, uint32_t point) {
  int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
  *end++ = (char)(more ? 0xff80U >> more | (point >> 6 * more & 0x3fU >> more) : point);
  while (more--) *end++ = (char)(0x80 | (point >> 6 * more & 0x3f));
  return end;
}

static uint32_t take_utf8(const char **text) {
  size_t length = character_length(*text);
  uint32_t point = (unsigned char)*(*text)++;
  if (length > 1) point &= 0x7fU >> length;
  for (; length > 1; length--) point = point << 6 | (*(*text)++ & 0x3f);
  return point;
}

static bool read_strings(const Header *header, size_t present, cairn_tensor *tensor,
                         Problem *problem) {
  const char *code = header->type + strspn(header->type, "<>|=");
  size_t unit = *code == 'U' ? 4 : 1, width = strtoul(code + 1, NULL, 10),
         count = tensor_count(tensor);
  if (count && (!width || width > present / unit / count))
    return refuse(problem, "it is cut short");
  char *end = tensor_allocate_strings(tensor, count * (width * unit + 1), problem);
  for (size_t i = 0; end && i < count; i++) {
    const char *source =
        header->end + (header->is_fortran ? fortran_position(tensor, i) : i) * width * unit;
    tensor_strings(tensor)[i] = end;
    if (unit == 1) end = mempcpy(end, source, width);
    for (size_t k = 0; unit > 1 && k < width; k++) {
      uint32_t point;
      memcpy(&point, source + k * unit, sizeof point);
      end = put_utf8(end, header->type[0] == '>' ? __builtin_bswap32(point) : point);
    }
    *end++ = '\0';
  }
  return end;
}

static size_t longest_string(const cairn_tensor *tensor) {
  size_t longest = 1;
  for (size_t i = 0, count = tensor_count(tensor); i < count; i++) {
    size_t length = 0;
    for (const char *text = tensor_strings(tensor)[i]; *text; length++) take_utf8(&text);
    if (length > longest) longest = length;
  }
  return longest;
}

static void write_strings(FILE *file, const cairn_tensor *tensor) {
  size_t width = longest_string(tensor);
  for (size_t i = 0, count = tensor_count(tensor); i < count; i++) {
    const char *text = tensor_strings(tensor)[i];
    for (size_t k = 0; k < width; k++)
      fwrite(&(uint32_t){*text ? take_utf8(&text) : 0}, 4, 1, file);
  }
}

// --- Whole files

bool is_npy(Bytes file) {
  return file.size >= MAGIC_SIZE && !memcmp(file.start, magic, MAGIC_SIZE);
}

bool npy_read(Bytes file, int32_t expected, cairn_tensor *tensor, Problem *problem) {
  Header header = {.next = (const char *)file.start, .end = (const char *)file.start};
  if (!find_header(file, &header, problem) || !parse_header(&header, tensor, problem) ||
      !find_dtype(header.type, expected, &tensor->dtype, problem) ||
      !tensor_check_shape(tensor, problem))
    return false;
  size_t present = file.size - (size_t)(header.end - (const char *)file.start);
  if (tensor->dtype == CAIRN_STRING) return read_strings(&header, present, tensor, problem);
  if (present < tensor_bytes(tensor))
    return refuse(problem, "it is cut short: %s takes %zu bytes, but it holds %zu",
                  tensor_label(tensor).text, tensor_bytes(tensor), present);
  if (!tensor_allocate(tensor, problem)) return false;
  copy_elements(&header, tensor);
  return true;
}

void npy_write(FILE *file, const cairn_tensor *tensor) {
  Label header = {0};
  bool has_strings = tensor->dtype == CAIRN_STRING;
  label_append(&header, "{'descr': '%c", cairn_dtype_size(tensor->dtype) == 1 ? '|' : '<');
  if (has_strings) label_append(&header, "U%zu", longest_string(tensor));
  label_append(&header, "%s', 'fortran_order': False, 'shape': (",
               has_strings ? "" : code_of(tensor->dtype));
  for (int axis = 0; axis < tensor->rank; axis++)
    label_append(&header, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
  label_append(&header, "%s), }", tensor->rank == 1 ? "," : "");

  // Spaces and a line break fill the header up, so that the elements are aligned.
  int start = MAGIC_SIZE + VERSION_SIZE + 2;
  int end = (start + (int)strlen(header.text) + HEADER_ALIGNMENT) & -HEADER_ALIGNMENT;
  int length = end - start;
  fprintf(file, "%s%c%c%c%c%-*s\n", magic, 1, 0, length % 256, length / 256, length - 1,
          header.text);
  if (has_strings)
    write_strings(file, tensor);
  else if (tensor_bytes(tensor))
    fwrite(tensor->data, 1, tensor_bytes(tensor), file);
}
