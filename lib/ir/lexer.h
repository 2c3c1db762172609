// Cuts textual IR into tokens.
#pragma once

#include "ir/context.h"

/// A punctuation token's kind is its character.
enum {
  TOKEN_END = 256, // also all that follows a failure
  TOKEN_WORD,      // graph.matmul, n
  TOKEN_STRING,    // "any text"
  TOKEN_VALUE,     // %x, %0, %"input:0"
  TOKEN_FUNCTION,  // @main
  TOKEN_AXIS,      // $0
  TOKEN_INTEGER,   // 12, 0xff; a sign is a token of its own
  TOKEN_REAL,      // 1.5, 1e-05
};

typedef struct Token {
  int kind;
  const char *text;   // of a word, a string or a name: without its sigil, quotes and escapes
  uint64_t magnitude; // of an integer or an axis
  double real;
  const char *begin, *end;
  int line, column;
  bool starts_line;
} Token;

/// Copy one to look ahead.
typedef struct Lexer {
  Context *ctx;
  const char *file;
  const char *next, *end, *line_start;
  int line;
  Token token; // the current one
} Lexer;

/// Stands on the first token. The text need not end in NUL.
Lexer lexer_start(Context *ctx, const char *file, const char *text, size_t size);
/// Returns the current token, and moves to the next.
Token lexer_advance(Lexer *lexer);
const Location *token_location(const Lexer *lexer, Token token);

/// Whether the text can follow % or @ without quotes, and whether it can stand alone as a word.
bool is_plain_name(const char *text);
bool is_word(const char *text);

/// `strtod`, whatever the process's locale.
double real_of_text(const char *text);
