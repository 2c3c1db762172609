// The parser's ops, regions and scopes. Every op has the one grammar of op.h.
#include "ir/parse.h"

#include <limits.h>
#include <string.h>

#include "ir/parser.h"
#include "ir/syntax.h"

enum { MAX_NESTING = 200, MAX_QUOTED = 40 };

typedef VEC(Token) Tokens;

// --- Tokens

void fail_at(Parser *p, Token token, const char *pattern, ...) {
  Text message = {.arena = p->ctx->arena};
  va_list values;
  va_start(values, pattern);
  text_vprintf(&message, pattern, values);
  va_end(values);
  fail(p->ctx, token_location(&p->lexer, token), "%s", text_string(&message));
}

void fail_expected(Parser *p, const char *what) {
  Token found = p->lexer.token;
  ptrdiff_t length = found.end - found.begin;
  if (found.kind == TOKEN_END)
    fail_at(p, found, "expected %s, but the text ends", what);
  else
    fail_at(p, found, "expected %s, but found '%.*s'", what,
            length < MAX_QUOTED ? (int)length : MAX_QUOTED, found.begin);
}

bool accept_token(Parser *p, int kind) {
  if (!at_token(p, kind)) return false;
  advance(p);
  return true;
}

bool accept_word(Parser *p, const char *word) {
  return !strcmp(p->lexer.token.text, word) && accept_token(p, TOKEN_WORD);
}

Token expect(Parser *p, int kind, const char *what) {
  if (!at_token(p, kind)) fail_expected(p, what);
  return advance(p);
}

void expect_char(Parser *p, char c) { expect(p, c, (char[]){'\'', c, '\'', '\0'}); }

bool list_goes_on(Parser *p, int k, char close) {
  if (accept_token(p, close)) return false;
  if (k && !accept_token(p, ','))
    fail_expected(p, arena_printf(p->ctx->arena, "',' or '%c'", close));
  return !p->ctx->failed;
}

void descend(Parser *p) {
  if (++p->depth > MAX_NESTING)
    fail_at(p, p->lexer.token, "the text nests more than %d deep", MAX_NESTING);
}

static Token token_after(Lexer *lookahead) {
  lexer_advance(lookahead);
  return lookahead->token;
}

// --- Scopes

static const Binding *find_binding(const Parser *p, const Map *names, const char *name) {
  const Binding *binding = map_get_text(names, name);
  return binding && binding->function == p->function ? binding : NULL;
}

Value *resolve(Parser *p, Token name) {
  bool is_value = name.kind == TOKEN_VALUE;
  const Binding *binding = find_binding(p, is_value ? &p->values : &p->symbols, name.text);
  // The wrong sort of value is for the verifier to judge: a legal module has integers in its dims.
  if (!binding) binding = find_binding(p, is_value ? &p->symbols : &p->values, name.text);
  if (binding) return binding->value;
  fail_at(p, name, is_value ? "%%%s is not defined here" : "the symbol '%s' is not defined here",
          name.text);
  return NULL;
}

static void define(Parser *p, Token name, Value *value) {
  Map *names = is_index(value->type) ? &p->symbols : &p->values;
  const Binding *shadowed = map_get_text(names, name.text);
  if (shadowed && shadowed->region == home_of(value))
    fail_at(p, name, "%%%s is defined twice", name.text);
  Binding *binding = NEW(p->ctx->arena, Binding);
  *binding = (Binding){names, name.text, value, home_of(value), p->function, shadowed};
  map_put_text(p->ctx->arena, names, name.text, binding);
  PUSH(p->ctx->arena, p->bindings, binding);
  value->name = name.text;
}

typedef struct Scope {
  int bindings;
  const Op *function;
} Scope;

static Scope open_scope(Parser *p, const Op *owner) {
  Scope outer = {p->bindings.count, p->function};
  if (has_trait(owner, ISOLATED)) p->function = owner;
  descend(p);
  return outer;
}

static void close_scope(Parser *p, Scope outer) {
  while (p->bindings.count > outer.bindings) {
    const Binding *binding = p->bindings.items[--p->bindings.count];
    map_put_text(p->ctx->arena, binding->names, binding->name, binding->shadowed);
  }
  p->function = outer.function;
  p->depth--;
}

// --- Regions

static void parse_op(Parser *p, Region *region);

static const OpInfo *find_op(const Parser *p, const char *name) {
  return map_get_text(&p->ctx->ops, name);
}

/// `%name` or `%name: index`, with no bounds.
static bool at_plain_symbol(const Parser *p) {
  Lexer lookahead = p->lexer;
  if (token_after(&lookahead).kind != ':') return true;
  return !strcmp(token_after(&lookahead).text, "index") && token_after(&lookahead).kind != '[';
}

/// `(%i, %x: f32)`. The plain symbols at the front get the bounds that the op implies, and get them
/// before a later argument's type can mention them.
static void parse_args(Parser *p, Region *region) {
  Op *op = region->owner;
  bool implied = op->info->bound_args;
  expect_char(p, '(');
  for (int k = 0; list_goes_on(p, k, ')'); k++) {
    if (implied && !at_plain_symbol(p)) {
      if (k) op->info->bound_args(op);
      implied = false;
    }
    Token name = expect(p, TOKEN_VALUE, "an argument such as %x");
    Value *value =
        add_arg(region, accept_token(p, ':') ? parse_type(p) : scalar_type(p->ctx, INDEX));
    if (is_index(value->type) && at_token(p, '[')) parse_bounds(p, value);
    define(p, name, value);
  }
  if (implied && region->args.count && !p->ctx->failed) op->info->bound_args(op);
}

static void parse_body(Parser *p, Region *region) {
  expect_char(p, '{');
  while (!p->ctx->failed && !accept_token(p, '}')) parse_op(p, region);
}

static void add_implicit_yield(Parser *p, Region *region) {
  if (has_trait(region->owner, ISOLATED)) return;
  if (region->last && has_trait(region->last, TERMINATOR)) return;
  op_insert(op_create(p->ctx, find_op(p, "yield"), region->owner->location), region, NULL);
}

/// All regions but the first may be left out if they are empty.
static void parse_regions(Parser *p, Op *op) {
  for (int k = 0; k < op->info->regions; k++) {
    Region *region = &op->regions[k];
    if (k == 0 || at_token(p, '(') || at_token(p, '{')) {
      Scope outer = open_scope(p, op);
      if (at_token(p, '(')) parse_args(p, region);
      parse_body(p, region);
      close_scope(p, outer);
    }
    add_implicit_yield(p, region);
  }
}

// --- Ops

/// Attributes and regions both start with a brace. Only attributes go on with a name that is
/// followed by `=` or `,`, or by `}` if it is not the name of an op.
static bool at_attrs(const Parser *p, const Op *op) {
  if (!at_token(p, '{')) return false;
  if (!op->info->regions) return true;
  Lexer lookahead = p->lexer;
  Token name = token_after(&lookahead);
  if (name.kind != TOKEN_WORD) return name.kind == TOKEN_STRING;
  int after = token_after(&lookahead).kind;
  return after == '=' || after == ',' || (after == '}' && !find_op(p, name.text));
}

static void read_version(Parser *p, Op *module) {
  if (!has_attr(module, "version")) return;
  p->version = get_int(module, "version");
  if (p->version < 1 || p->version > TEXT_VERSION)
    fail(p->ctx, module->location,
         "this text is not of version %d or earlier, which are those that this Cairn reads\n"
         "  use a later Cairn, or emit it again from the model",
         TEXT_VERSION);
  remove_attr(module, "version");
}

static void parse_results(Parser *p, Op *op, Tokens names) {
  if (!names.count) {
    if (at_token(p, ':')) fail(p->ctx, op->location, "a result needs a name, as in %%x = ...");
    return;
  }
  for (int k = 0; k < names.count && !p->ctx->failed; k++) {
    Token name = names.items[k];
    if (!accept_token(p, k ? ',' : ':'))
      fail_at(p, name, "%%%s has no type; the types of the results follow a ':'", name.text);
    Value *value = add_result(op, parse_type(p));
    if (is_index(value->type) && at_token(p, '[')) parse_bounds(p, value);
    define(p, name, value);
  }
  if (at_token(p, ',')) fail(p->ctx, op->location, "there are more types than results");
}

static void parse_operands(Parser *p, Op *op) {
  // A value at the start of a line is the next op's result.
  if (!at_token(p, TOKEN_VALUE) || p->lexer.token.starts_line) return;
  do {
    Value *value = resolve(p, expect(p, TOKEN_VALUE, "an operand such as %x"));
    if (value) add_operand(op, value);
  } while (accept_token(p, ','));
}

static void parse_attrs_and_results(Parser *p, Op *op, Tokens results) {
  Lexer attrs = p->lexer;
  bool has_attrs = at_attrs(p, op);
  if (has_attrs) skip_attrs(p);
  parse_results(p, op, results);
  if (!has_attrs) return;
  Lexer rest = p->lexer;
  p->lexer = attrs;
  parse_attrs(p, op);
  p->lexer = rest;
}

static int parse_position(Parser *p) {
  expect_char(p, ':');
  uint64_t position = expect(p, TOKEN_INTEGER, "a line or a column").magnitude;
  return position < INT_MAX ? (int)position : INT_MAX;
}

/// `loc("model.cairn":3:7)` or `loc("Conv", "stem")`, after the word.
static const Location *parse_location(Parser *p) {
  Location *at = NEW(p->ctx->arena, Location);
  expect_char(p, '(');
  const char *first = expect(p, TOKEN_STRING, "a file or an operator, in quotes").text;
  if (accept_token(p, ',')) {
    at->node_kind = first;
    at->node = expect(p, TOKEN_STRING, "a node's name, in quotes").text;
  } else {
    at->file = first;
    at->line = parse_position(p);
    at->column = parse_position(p);
  }
  expect_char(p, ')');
  return at;
}

/// All that follows the op's name.
static void parse_op_parts(Parser *p, Op *op, Tokens results) {
  if (at_token(p, TOKEN_FUNCTION)) op->symbol = advance(p).text;
  if (op->symbol && op->info->regions == 1 && has_trait(op, ISOLATED) && !results.count) {
    // A function's arguments follow its name.
    Scope outer = open_scope(p, op);
    if (at_token(p, '(')) parse_args(p, &op->regions[0]);
    if (at_attrs(p, op)) parse_attrs(p, op);
    parse_body(p, &op->regions[0]);
    close_scope(p, outer);
  } else {
    parse_operands(p, op);
    if (at_token(p, '[')) op->dims = parse_dims(p);
    parse_attrs_and_results(p, op, results);
    if (op->info == find_op(p, "module")) read_version(p, op);
    parse_regions(p, op);
  }
  if (accept_word(p, "loc")) op->location = parse_location(p);
}

static void parse_op(Parser *p, Region *region) {
  const Location *at = token_location(&p->lexer, p->lexer.token);
  Tokens results = {0};
  if (at_token(p, TOKEN_VALUE)) {
    do PUSH(p->ctx->arena, results, expect(p, TOKEN_VALUE, "a result such as %x"));
    while (accept_token(p, ','));
    expect_char(p, '=');
  }
  Token name = expect(p, TOKEN_WORD, "an op");
  const OpInfo *info = find_op(p, name.text);
  if (!info) fail_at(p, name, "there is no op named '%s'", name.text);
  if (!info || p->ctx->failed) return;
  Op *op = op_create(p->ctx, info, at);
  op_insert(op, region, NULL);
  parse_op_parts(p, op, results);
  p->ctx->upgrade(op, p->version);
}

Op *parse_module(Context *ctx, const char *path, const char *text, size_t size, int version) {
  Parser parser = {.ctx = ctx, .lexer = lexer_start(ctx, path, text, size), .version = version};
  Parser *p = &parser;
  Op *module = op_create(ctx, find_op(p, "module"), token_location(&p->lexer, p->lexer.token));
  if (accept_word(p, "module")) {
    parse_op_parts(p, module, (Tokens){0});
    ctx->upgrade(module, p->version);
    expect(p, TOKEN_END, "nothing after the module");
  } else {
    while (!ctx->failed && !at_token(p, TOKEN_END)) parse_op(p, &module->regions[0]);
  }
  // The algebra refuses what is too large without knowing where it stands.
  if (ctx->failed && !ctx->error.location)
    ctx->error.location = token_location(&p->lexer, p->lexer.token);
  return ctx->failed ? NULL : module;
}
