// The parser's attributes, with the numbers and the constants in them.
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "ir/parser.h"
#include "ir/syntax.h"

typedef struct Number {
  Token token;
  bool is_real, is_negative;
  Scalar value;  // an integer past INT64_MAX wraps
  bool has_bits; // nan(bits)
  uint64_t bits;
} Number;

static Number parse_number(Parser *p) {
  Number number = {.token = p->lexer.token, .is_real = true};
  number.is_negative = accept_token(p, '-');
  double sign = number.is_negative ? -1 : 1;
  if (at_token(p, TOKEN_REAL)) {
    number.value.real = sign * advance(p).real;
  } else if (accept_word(p, "inf")) {
    number.value.real = sign * INFINITY;
  } else if (accept_word(p, "nan")) {
    number.value.real = NAN;
    number.has_bits = accept_token(p, '(');
    if (number.has_bits) number.bits = expect(p, TOKEN_INTEGER, "the bits of the NaN").magnitude;
    if (number.has_bits) expect_char(p, ')');
  } else {
    uint64_t magnitude = accept_word(p, "true")    ? 1
                         : accept_word(p, "false") ? 0
                                                   : expect(p, TOKEN_INTEGER, "a number").magnitude;
    if (number.is_negative && magnitude > (uint64_t)INT64_MAX + 1)
      fail_at(p, number.token, "the integer does not fit in 64 bits");
    number.is_real = false;
    number.value.integer = (int64_t)(number.is_negative ? -magnitude : magnitude);
  }
  return number;
}

/// Floats are rounded, but an integer must fit.
static uint64_t element_bits(Parser *p, Element element, Number number) {
  if (is_float(element)) {
    if (number.has_bits) return number.bits;
    Element from = number.is_real ? F64 : number.is_negative ? I64 : U64;
    return scalar_bits(element, scalar_cast(number.value, from, element));
  }
  int64_t integer = number.value.integer;
  Scalar kept = scalar_of_integer(element, integer);
  bool sign_fits = is_signed(element) ? !integer || (integer < 0) == number.is_negative
                                      : !integer || !number.is_negative;
  if (number.is_real || kept.integer != integer || !sign_fits)
    fail_at(p, number.token, "this is not a value of type %s", element_name(element));
  return scalar_bits(element, kept);
}

/// `[1.0, 2.0]`, after `dense`.
static const Blob *parse_dense(Parser *p, Element element) {
  Text bytes = {.arena = p->ctx->arena};
  Element raw = unsigned_of_size(element_bytes(element));
  expect_char(p, '[');
  for (int k = 0; list_goes_on(p, k, ']'); k++) {
    char stored[sizeof(uint64_t)];
    scalar_store(raw, stored, 0, (Scalar){(int64_t)element_bits(p, element, parse_number(p))});
    text_append_bytes(&bytes, stored, (size_t)element_bytes(element));
  }
  return blob_copy(p->ctx, text_string(&bytes), bytes.length);
}

/// NULL if it cannot be read.
static const Blob *map_named_file(Parser *p, const char *name) {
  const Blob *file = map_get_text(&p->files, name);
  if (file) return file;
  const char *text = p->lexer.file, *slash = strrchr(text, '/');
  int folder = slash && name[0] != '/' ? (int)(slash + 1 - text) : 0;
  const char *path = arena_printf(p->ctx->arena, "%.*s%s", folder, text, name);
  struct stat status;
  // A pipe or a device might never end.
  if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) return NULL;
  file = blob_map_file(p->ctx, path);
  map_put_text(p->ctx->arena, &p->files, name, file);
  return file;
}

/// `("weights", offset, size)` after `file`, or `(size)` after `omitted`. The blob keeps the file's
/// name as it is spelled, so that it prints the same, and has no bytes if they are not there.
static const Blob *parse_reference(Parser *p, bool has_file) {
  Blob *blob = NEW(p->ctx->arena, Blob);
  expect_char(p, '(');
  if (has_file) {
    blob->file = expect(p, TOKEN_STRING, "a file's name, in quotes").text;
    expect_char(p, ',');
    blob->offset = expect(p, TOKEN_INTEGER, "an offset").magnitude;
    expect_char(p, ',');
  }
  blob->size = expect(p, TOKEN_INTEGER, "a size in bytes").magnitude;
  expect_char(p, ')');
  const Blob *file = has_file && !p->ctx->failed ? map_named_file(p, blob->file) : NULL;
  if (file && file->bytes && blob->offset <= file->size && blob->size <= file->size - blob->offset)
    blob->bytes = (const char *)file->bytes + blob->offset;
  return blob;
}

static void parse_list(Parser *p, Op *op, const char *name) {
  Arena *arena = p->ctx->arena;
  if (at_token(p, TOKEN_STRING)) {
    Texts texts = {0};
    while (list_goes_on(p, texts.count, ']'))
      PUSH(arena, texts, expect(p, TOKEN_STRING, "a string").text);
    set_texts(op, name, texts);
    return;
  }
  Ints ints = {0};
  Reals reals = {0};
  bool has_real = false;
  while (list_goes_on(p, ints.count, ']')) {
    Number number = parse_number(p);
    has_real |= number.is_real;
    PUSH(arena, ints, number.value.integer);
    PUSH(arena, reals, scalar_of_bits(F64, element_bits(p, F64, number)).real);
  }
  if (has_real)
    set_attr(op, (Attr){name, ATTR_REALS, .reals = reals});
  else
    set_ints(op, name, ints);
}

static void parse_scalar(Parser *p, Op *op, const char *name) {
  Number number = parse_number(p);
  if (!number.is_real) {
    set_int(op, name, number.value.integer);
    return;
  }
  Element element = real_element(op);
  double real = scalar_of_bits(element, element_bits(p, element, number)).real;
  set_attr(op, (Attr){.name = name, .kind = ATTR_REAL, .real = real});
}

static void parse_value(Parser *p, Op *op, const char *name) {
  if (accept_token(p, '['))
    parse_list(p, op, name);
  else if (accept_word(p, "dense"))
    set_blob(op, name, parse_dense(p, blob_element(op)));
  else if (accept_word(p, "file"))
    set_blob(op, name, parse_reference(p, true));
  else if (accept_word(p, "omitted"))
    set_blob(op, name, parse_reference(p, false));
  else if (at_token(p, TOKEN_STRING) ||
           (at_token(p, TOKEN_WORD) && !is_keyword(p->lexer.token.text)))
    set_text(op, name, advance(p).text);
  else
    parse_scalar(p, op, name);
}

/// `group` is NULL, or the name of the attribute whose fields these are.
static void parse_fields(Parser *p, Op *op, const char *group) {
  expect_char(p, '{');
  for (int k = 0; list_goes_on(p, k, '}'); k++) {
    bool is_quoted = at_token(p, TOKEN_STRING);
    Token word = is_quoted ? advance(p) : expect(p, TOKEN_WORD, "an attribute");
    const char *name = group ? arena_printf(p->ctx->arena, "%s.%s", group, word.text) : word.text;
    if (has_attr(op, name)) fail_at(p, word, "the attribute '%s' is given twice", name);
    if (!accept_token(p, '='))
      set_flag(op, name);
    else if (!group && at_token(p, '{'))
      parse_fields(p, op, name);
    else
      parse_value(p, op, name);
    if (is_quoted) mark_foreign(op, name);
  }
}

void parse_attrs(Parser *p, Op *op) { parse_fields(p, op, NULL); }

void skip_attrs(Parser *p) {
  Token open = advance(p);
  for (int depth = 1, previous = '{'; depth && !p->ctx->failed; previous = advance(p).kind) {
    if (at_token(p, TOKEN_END) || at_token(p, TOKEN_VALUE) || at_token(p, ':') ||
        (at_token(p, '{') && previous != '='))
      fail_at(p, open, "these attributes have no closing '}'");
    depth += at_token(p, '{') - at_token(p, '}');
  }
}
