#include "ir/lexer.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

static bool is_digit(int c) { return c >= '0' && c <= '9'; }
static bool is_letter(int c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}
static bool is_name_char(int c) { return is_letter(c) || is_digit(c) || c == '.'; }

/// The value of a hexadecimal digit, or 16.
static unsigned digit_value(int c) {
  if (is_digit(c)) return (unsigned)(c - '0');
  if (c >= 'a' && c <= 'f') return (unsigned)(c - 'a' + 10);
  if (c >= 'A' && c <= 'F') return (unsigned)(c - 'A' + 10);
  return 16;
}

bool is_plain_name(const char *text) {
  const char *c = text;
  while (is_name_char(*c)) c++;
  return c > text && !*c;
}

bool is_word(const char *text) { return is_letter(*text) && is_plain_name(text); }

double real_of_text(const char *text) {
  locale_t neutral = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!neutral) return strtod(text, NULL);
  double value = strtod_l(text, NULL, neutral);
  freelocale(neutral);
  return value;
}

const Location *token_location(const Lexer *lexer, Token token) {
  Location *at = NEW(lexer->ctx->arena, Location);
  *at = (Location){.file = lexer->file, .line = token.line, .column = token.column};
  return at;
}

static void reject(Lexer *lexer, const char *message) {
  fail(lexer->ctx, token_location(lexer, lexer->token), "%s", message);
}

/// -1 past the end.
static int peek(const Lexer *lexer, int ahead) {
  return lexer->end - lexer->next > ahead ? (unsigned char)lexer->next[ahead] : -1;
}

static void skip_space(Lexer *lexer) {
  for (;;) {
    int c = peek(lexer, 0);
    if (c == '/' && peek(lexer, 1) == '/') {
      while (lexer->next < lexer->end && *lexer->next != '\n') lexer->next++;
    } else if (c == '\n') {
      lexer->line_start = ++lexer->next;
      lexer->line++;
    } else if (c == ' ' || c == '\t' || c == '\r') {
      lexer->next++;
    } else if (c == 0xc2 && peek(lexer, 1) == 0xa0) { // a no-break space, as pasted from a page
      lexer->next += 2;
    } else {
      return;
    }
  }
}

/// What follows a backslash.
static char read_escape(Lexer *lexer) {
  int c = peek(lexer, 0);
  if (c == '"' || c == '\\' || c == 'n') {
    lexer->next++;
    return (char)(c == 'n' ? '\n' : c);
  }
  unsigned high = digit_value(peek(lexer, 1)), low = digit_value(peek(lexer, 2));
  if (c != 'x' || high > 15 || low > 15) {
    reject(lexer, "a string has an unknown escape; there are \\\", \\\\, \\n and \\xNN");
    return '?';
  }
  lexer->next += 3;
  return (char)(high * 16 + low);
}

static const char *read_string(Lexer *lexer) {
  Text text = {.arena = lexer->ctx->arena};
  lexer->next++;
  while (!lexer->ctx->failed) {
    if (peek(lexer, 0) < 0 || peek(lexer, 0) == '\n') {
      reject(lexer, "the string does not end on its line");
      break;
    }
    char c = *lexer->next++;
    if (c == '"') break;
    if (c == '\\') c = read_escape(lexer);
    if (!c) reject(lexer, "a string cannot hold a NUL byte");
    text_append_bytes(&text, &c, 1);
  }
  return text_string(&text);
}

static const char *read_name(Lexer *lexer) {
  if (peek(lexer, 0) == '"') return read_string(lexer);
  const char *begin = lexer->next;
  while (is_name_char(peek(lexer, 0))) lexer->next++;
  if (lexer->next == begin) reject(lexer, "expected a name after % or @");
  return arena_copy_text(lexer->ctx->arena, begin, (size_t)(lexer->next - begin));
}

/// False if they do not fit in 64 bits.
static bool read_digits(Lexer *lexer, unsigned base, uint64_t *value) {
  bool overflowed = false;
  for (*value = 0; digit_value(peek(lexer, 0)) < base; lexer->next++) {
    overflowed |= __builtin_mul_overflow(*value, base, value);
    overflowed |= __builtin_add_overflow(*value, digit_value(*lexer->next), value);
  }
  return !overflowed;
}

/// Skips a fraction and an exponent, and says whether there was either.
static bool skip_real_part(Lexer *lexer) {
  const char *begin = lexer->next;
  if (peek(lexer, 0) == '.') {
    do lexer->next++;
    while (is_digit(peek(lexer, 0)));
  }
  int sign = peek(lexer, 1) == '+' || peek(lexer, 1) == '-';
  if ((peek(lexer, 0) == 'e' || peek(lexer, 0) == 'E') && is_digit(peek(lexer, 1 + sign))) {
    lexer->next += 1 + sign;
    while (is_digit(peek(lexer, 0))) lexer->next++;
  }
  return lexer->next > begin;
}

static int read_number(Lexer *lexer) {
  Token *token = &lexer->token;
  bool hex = peek(lexer, 0) == '0' && peek(lexer, 1) == 'x' && digit_value(peek(lexer, 2)) < 16;
  if (hex) lexer->next += 2;
  bool fits = read_digits(lexer, hex ? 16 : 10, &token->magnitude);
  if (!hex && skip_real_part(lexer)) {
    size_t length = (size_t)(lexer->next - token->begin);
    token->real = real_of_text(arena_copy_text(lexer->ctx->arena, token->begin, length));
    return TOKEN_REAL;
  }
  if (!fits) reject(lexer, "the integer does not fit in 64 bits");
  return TOKEN_INTEGER;
}

/// Returns its kind.
static int read_token(Lexer *lexer) {
  Token *token = &lexer->token;
  int c = peek(lexer, 0);
  if (c < 0) return TOKEN_END;
  if (is_digit(c)) return read_number(lexer);
  if (is_letter(c) || c == '"') {
    token->text = read_name(lexer);
    return c == '"' ? TOKEN_STRING : TOKEN_WORD;
  }
  lexer->next++;
  if (c == '%' || c == '@') {
    token->text = read_name(lexer);
    return c == '%' ? TOKEN_VALUE : TOKEN_FUNCTION;
  }
  if (c == '$' && is_digit(peek(lexer, 0))) {
    if (!read_digits(lexer, 10, &token->magnitude)) token->magnitude = UINT64_MAX;
    return TOKEN_AXIS;
  }
  if (c && strchr("()[]{}<>,:=+-*?", c)) return c;
  Arena *arena = lexer->ctx->arena;
  reject(lexer, c > ' ' && c <= '~' ? arena_printf(arena, "unexpected character '%c'", c)
                                    : arena_printf(arena, "unexpected byte 0x%02x", c));
  return TOKEN_END;
}

Token lexer_advance(Lexer *lexer) {
  Token passed = lexer->token;
  skip_space(lexer);
  lexer->token = (Token){.text = "",
                         .begin = lexer->next,
                         .line = lexer->line,
                         .column = (int)(lexer->next - lexer->line_start) + 1,
                         .starts_line = lexer->line != passed.line};
  int kind = read_token(lexer);
  lexer->token.kind = lexer->ctx->failed ? TOKEN_END : kind;
  lexer->token.end = lexer->next;
  return passed;
}

Lexer lexer_start(Context *ctx, const char *file, const char *text, size_t size) {
  static const char byte_order_mark[] = {'\xef', '\xbb', '\xbf'};
  if (!size) text = "";
  Lexer lexer = {.ctx = ctx, .file = file, .next = text, .end = text + size, .line = 1};
  if (size >= sizeof byte_order_mark && !memcmp(text, byte_order_mark, sizeof byte_order_mark))
    lexer.next += sizeof byte_order_mark;
  lexer.line_start = lexer.next;
  lexer_advance(&lexer);
  return lexer;
}
