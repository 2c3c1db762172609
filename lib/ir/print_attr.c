// The printer's attributes, with the strings, numbers and constants in them.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ir/lexer.h"
#include "ir/printer.h"
#include "ir/syntax.h"

enum { MAX_PRINTED_ELEMENTS = 64, MAX_DIGITS = 17 };

// --- Strings

/// The length of the well-formed UTF-8 sequence of two or more bytes at `c`, or 0.
static int multibyte_length(const unsigned char *c) {
  if (c[0] < 0xc2 || c[0] > 0xf4) return 0;
  int length = c[0] < 0xe0 ? 2 : c[0] < 0xf0 ? 3 : 4;
  int low = c[0] == 0xe0 || c[0] == 0xc2 ? 0xa0 : c[0] == 0xf0 ? 0x90 : 0x80; // and no C1 control
  int high = c[0] == 0xed ? 0x9f : c[0] == 0xf4 ? 0x8f : 0xbf;
  if (c[1] < low || c[1] > high) return 0;
  for (int k = 2; k < length; k++)
    if ((c[k] & 0xc0) != 0x80) return 0;
  return length;
}

void print_string(Text *out, const char *string) {
  text_append(out, "\"");
  for (const unsigned char *c = (const unsigned char *)string; *c;) {
    int length = *c >= ' ' && *c <= '~' ? 1 : multibyte_length(c);
    if (*c == '"' || *c == '\\')
      text_printf(out, "\\%c", *c);
    else if (*c == '\n')
      text_append(out, "\\n");
    else if (length)
      text_append_bytes(out, c, (size_t)length);
    else
      text_printf(out, "\\x%02x", *c);
    c += length ? length : 1;
  }
  text_append(out, "\"");
}

void print_name(Text *out, const char *sigil, const char *name) {
  text_append(out, sigil);
  if (is_plain_name(name))
    text_append(out, name);
  else
    print_string(out, name);
}

// --- Numbers

/// d.ddd × 10^exponent
typedef struct Decimal {
  char digits[MAX_DIGITS + 1];
  int count, exponent;
} Decimal;

static Decimal round_to_digits(double magnitude, int count) {
  char text[48];
  (void)snprintf(text, sizeof text, "%.*e", count - 1, magnitude);
  const char *exponent = strrchr(text, 'e');
  Decimal decimal = {.count = count, .exponent = (int)strtol(exponent + 1, NULL, 10)};
  // Whatever the locale puts after the first digit is left behind.
  decimal.digits[0] = text[0];
  memcpy(decimal.digits + 1, exponent - (count - 1), (size_t)count - 1);
  return decimal;
}

static Decimal shortest_decimal(Element element, double magnitude) {
  for (int count = 1;; count++) {
    Decimal decimal = round_to_digits(magnitude, count);
    char text[48];
    (void)snprintf(text, sizeof text, "0.%se%d", decimal.digits, decimal.exponent + 1);
    if (count == MAX_DIGITS || scalar_of_real(element, real_of_text(text)).real == magnitude)
      return decimal;
  }
}

static void print_finite(Text *out, Element element, double value) {
  static const char zeros[] = "00000000";
  // The shortest text of a storage type would mislead: 450 for the f8 value 448.
  Decimal d = shortest_decimal(element_info(element)->wide, fabs(value));
  int whole = d.exponent + 1;
  if (signbit(value)) text_append(out, "-");
  if (d.exponent < -4 || d.exponent > 8)
    text_printf(out, "%c%s%se%d", d.digits[0], d.count > 1 ? "." : "", d.digits + 1, d.exponent);
  else if (whole <= 0)
    text_printf(out, "0.%.*s%s", -whole, zeros, d.digits);
  else if (whole >= d.count)
    text_printf(out, "%s%.*s.0", d.digits, whole - d.count, zeros);
  else
    text_printf(out, "%.*s.%s", whole, d.digits, d.digits + whole);
}

static void print_element(Text *out, Element element, uint64_t bits) {
  Scalar value = scalar_of_bits(element, bits);
  if (!is_float(element)) {
    if (is_signed(element))
      text_printf(out, "%" PRId64, value.integer);
    else
      text_printf(out, "%" PRIu64, (uint64_t)value.integer);
  } else if (isnan(value.real)) {
    text_append(out, "nan");
    if (bits != scalar_bits(element, scalar_of_real(element, NAN)))
      text_printf(out, "(0x%" PRIx64 ")", bits);
  } else if (isinf(value.real)) {
    text_append(out, value.real < 0 ? "-inf" : "inf");
  } else {
    print_finite(out, element, value.real);
  }
}

// --- Attributes

bool prints_in_full(const Op *op, const Blob *blob) {
  size_t bytes = (size_t)element_bytes(blob_element(op));
  if (!blob->bytes) return !blob->size;
  return blob->size % bytes == 0 && blob->size / bytes <= MAX_PRINTED_ELEMENTS;
}

static void print_blob(Printer *p, Text *out, const Op *op, const Blob *blob) {
  if (prints_in_full(op, blob)) {
    Element element = blob_element(op), raw = unsigned_of_size(element_bytes(element));
    text_append(out, "dense[");
    for (int k = 0; k < (int)blob->size / element_bytes(element); k++) {
      if (k) text_append(out, ", ");
      print_element(out, element, (uint64_t)scalar_load(raw, blob->bytes, k).integer);
    }
    text_append(out, "]");
  } else if (p->options.anonymous) {
    // Such text is only compared, and different constants must not look alike in it.
    text_printf(out, "omitted(%zu at %p)", blob->size, blob->bytes ? blob->bytes : blob);
  } else if (blob->file) {
    text_append(out, "file(");
    print_string(out, blob->file);
    text_printf(out, ", %" PRIu64 ", %zu)", blob->offset, blob->size);
  } else {
    text_printf(out, "omitted(%zu)", blob->size);
  }
}

/// Words that stand for a choice, such as `parallel`, go without quotes.
static bool is_bare_text(const char *text) {
  return *text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyz")] && !is_keyword(text);
}

static void print_list(const Printer *p, Text *out, const Attr *attr) {
  enum { LONGEST_COMPARED = 4096 };
  int count = attr->kind == ATTR_INTS    ? attr->ints.count
              : attr->kind == ATTR_REALS ? attr->reals.count
                                         : attr->texts.count;
  if (p->options.anonymous && count > LONGEST_COMPARED && attr->kind != ATTR_TEXTS) {
    const void *items = attr->kind == ATTR_INTS ? (void *)attr->ints.items : attr->reals.items;
    text_printf(out, "omitted(%d at %p)", count, items);
    return;
  }
  text_append(out, "[");
  for (int k = 0; k < count; k++) {
    if (k) text_append(out, ", ");
    if (attr->kind == ATTR_INTS)
      text_printf(out, "%" PRId64, attr->ints.items[k]);
    else if (attr->kind == ATTR_REALS)
      print_element(out, F64, scalar_bits(F64, (Scalar){.real = attr->reals.items[k]}));
    else
      print_string(out, attr->texts.items[k]);
  }
  text_append(out, "]");
}

static void print_attr(Printer *p, Text *out, const Op *op, const Attr *attr, const char *name) {
  // A lone flag that is named like an op would read as a region.
  bool like_op = attr->kind == ATTR_FLAG && map_get_text(&op->ctx->ops, attr->name);
  if (is_word(name) && !like_op && !attr->is_foreign)
    text_append(out, name);
  else
    print_string(out, name);
  if (attr->kind != ATTR_FLAG) text_append(out, " = ");
  Element real = real_element(op);
  switch (attr->kind) {
  case ATTR_FLAG: break;
  case ATTR_INTEGER: text_printf(out, "%" PRId64, attr->integer); break;
  case ATTR_REAL:
    print_element(out, real, scalar_bits(real, get_scalar(op, attr->name, real)));
    break;
  case ATTR_TEXT:
    if (is_bare_text(attr->text))
      text_append(out, attr->text);
    else
      print_string(out, attr->text);
    break;
  case ATTR_INTS:
  case ATTR_REALS:
  case ATTR_TEXTS: print_list(p, out, attr); break;
  case ATTR_BLOB: print_blob(p, out, op, attr->blob); break;
  }
}

/// The length of the "a." in a declared "a.b", and otherwise 0.
static size_t group_length(const Op *op, const Attr *attr) {
  const char *dot = strchr(attr->name, '.');
  return dot && attr_info(op, attr->name) ? (size_t)(dot + 1 - attr->name) : 0;
}

/// Prints the fields in the order of their declaration.
static void print_group(Printer *p, Text *out, const Op *op, const char *prefix, size_t length) {
  text_printf(out, "%.*s = ", (int)length - 1, prefix);
  const char *separator = "{";
  for (int k = 0; k < op->info->attr_count; k++) {
    const char *name = op->info->attrs[k].name;
    if (strncmp(name, prefix, length) != 0 || !has_attr(op, name)) continue;
    text_append(out, separator);
    print_attr(p, out, op, find_attr(op, name), name + length);
    separator = ", ";
  }
  text_append(out, "}");
}

void print_attrs(Printer *p, Text *out, const Op *op) {
  bool versioned = !strcmp(op->info->name, "module");
  if (!versioned && !op->attrs.count) return;
  text_append(out, " {");
  if (versioned) text_printf(out, "version = %d", TEXT_VERSION);
  const char *group = "";
  for (int k = 0; k < op->attrs.count; k++) {
    const Attr *attr = &op->attrs.items[k];
    size_t length = group_length(op, attr);
    if (length && !strncmp(attr->name, group, length)) continue;
    if (k || versioned) text_append(out, ", ");
    if (length)
      print_group(p, out, op, group = attr->name, length);
    else
      print_attr(p, out, op, attr, attr->name);
  }
  text_append(out, "}");
}
