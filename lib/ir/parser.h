// What the parser's files share. After a failure its functions return harmless values.
#pragma once

#include "ir/lexer.h"
#include "ir/op.h"

/// What a name stands for, and what it stood for further out.
typedef struct Binding {
  Map *names;
  const char *name;
  Value *value;
  const Region *region;
  const Op *function; // the isolated op that it belongs to
  const struct Binding *shadowed;
} Binding;

typedef struct Parser {
  Context *ctx;
  Lexer lexer;
  Map values, symbols; // Binding by name. A model may give an input and a dimension one name
  VEC(const Binding *) bindings;
  const Op *function;
  Map files; // Blob by name
  int depth;
  int64_t version; // of the text, or 0 if it names none
} Parser;

static inline bool at_token(const Parser *p, int kind) {
  return !p->ctx->failed && p->lexer.token.kind == kind;
}
static inline Token advance(Parser *p) { return lexer_advance(&p->lexer); }
bool accept_token(Parser *p, int kind);
bool accept_word(Parser *p, const char *word);
/// `what` describes the token in the message.
Token expect(Parser *p, int kind, const char *what);
void expect_char(Parser *p, char c);
void fail_expected(Parser *p, const char *what);
void fail_at(Parser *p, Token token, const char *pattern, ...) PRINTF_LIKE(3, 4);

/// Steps through `item, item, ... close`, after the opening bracket: whether item `k` follows.
bool list_goes_on(Parser *p, int k, char close);

/// Each `descend` is undone with `p->depth--`. It fails where the stack would be at risk.
void descend(Parser *p);

/// What `%name` or a name in a dimension stands for; NULL after a failure.
Value *resolve(Parser *p, Token name);

// parse_type.c
const Dim *parse_dim(Parser *p);
Dims parse_dims(Parser *p);
const Type *parse_type(Parser *p);
/// `[lower, upper]`
void parse_bounds(Parser *p, Value *symbol);

// parse_attr.c
/// Attributes come before the types that say what their numbers mean, so they are skipped at first
/// and read with a copy of the lexer once the op has its results.
void skip_attrs(Parser *p);
void parse_attrs(Parser *p, Op *op);
