#include "label.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

static size_t decode(const char *text, uint32_t *code) {
  static const uint32_t least_code[] = {0, 1, 0x80, 0x800, 0x10000};
  const unsigned char *bytes = (const unsigned char *)text;
  size_t length = bytes[0] < 0x80 ? 1 : bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
  if (length > 1 && (bytes[0] < 0xc0 || bytes[0] >= 0xf8)) return 0;
  *code = length == 1 ? bytes[0] : bytes[0] & (0x7fU >> length);
  for (size_t i = 1; i < length; i++) {
    if ((bytes[i] & 0xc0) != 0x80) return 0;
    *code = *code << 6 | (bytes[i] & 0x3f);
  }
  bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;
  return *code < least_code[length] || *code > 0x10ffff || is_surrogate ? 0 : length;
}

size_t character_length(const char *text) {
  uint32_t code;
  return decode(text, &code);
}

size_t printable_length(const char *text) {
  uint32_t code = 0;
  size_t length = decode(text, &code);
  bool is_control = code < 0x20 || (code >= 0x7f && code < 0xa0);
  bool reorders_text = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return is_control || reorders_text ? 0 : length;
}

typedef struct Shown {
  char text[5];
} Shown;

/// Takes one character off the front of `*text`.
static Shown take_shown(const char **text) {
  Shown shown = {0};
  size_t length = printable_length(*text);
  if (length)
    memcpy(shown.text, *text, length);
  else
    (void)snprintf(shown.text, sizeof shown.text, "\\x%02x", (unsigned char)**text);
  *text += length ? length : 1;
  return shown;
}

void label_append(Label *label, const char *pattern, ...) {
  size_t length = strlen(label->text);
  va_list values;
  va_start(values, pattern);
  (void)vsnprintf(label->text + length, sizeof label->text - length, pattern, values);
  va_end(values);
}

Label label(const char *name) {
  Label result = {0};
  char *end = result.text;
  const char *limit = result.text + sizeof result.text - sizeof(Shown) - sizeof "...";
  while (*name && end < limit) end = stpcpy(end, take_shown(&name).text);
  if (*name) label_append(&result, "...");
  return result;
}

void print_lines(FILE *stream, const char *text) {
  while (*text) {
    if (*text == '\n')
      fputc(*text++, stream);
    else
      fputs(take_shown(&text).text, stream);
  }
}

Label dtype_label(int32_t dtype) {
  const char *name = cairn_dtype_name(dtype);
  return label(name ? name : "?");
}

Label tensor_label(const cairn_tensor *tensor) {
  Label result = dtype_label(tensor->dtype);
  label_append(&result, "[");
  for (int axis = 0; axis < tensor->rank; axis++)
    label_append(&result, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
  label_append(&result, "]");
  return result;
}

Label type_label(const cairn_value_info *info) {
  Label result = dtype_label(info->dtype);
  if (info->kind != CAIRN_TENSOR) {
    bool is_sequence = info->kind == CAIRN_SEQUENCE || info->item_kind == CAIRN_SEQUENCE;
    Label list = {0};
    label_append(&list, "%s%s of %s", info->kind == CAIRN_OPTIONAL ? "optional " : "",
                 is_sequence ? "sequence" : "tensor", result.text);
    return list;
  }
  label_append(&result, "[");
  for (int axis = 0; axis < info->rank; axis++)
    label_append(&result, "%s%s", axis ? ", " : "", label(info->axes[axis].text).text);
  label_append(&result, "]");
  return result;
}

Label bytes_label(uint64_t bytes) {
  Label result = {0};
  if (bytes < 1024) {
    label_append(&result, "%" PRIu64 " B", bytes);
    return result;
  }
  const char *prefix = "KMGTPE";
  double amount = (double)bytes / 1024;
  for (; amount >= 1024; prefix++) amount /= 1024;
  label_append(&result, "%.1f %ciB", amount, *prefix);
  return result;
}

Label shell_label(const char *path) {
  static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./";
  Label shown = label(path), result = {0};
  if (*path && !path[strspn(path, plain)]) return shown;
  label_append(&result, "'");
  for (const char *c = shown.text; *c; c++) {
    if (*c == '\'')
      label_append(&result, "'\\''");
    else
      label_append(&result, "%c", *c);
  }
  label_append(&result, "'");
  return result;
}
