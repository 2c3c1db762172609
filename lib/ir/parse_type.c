// The parser's dimension expressions and types.
#include <string.h>

#include "ir/parser.h"
#include "ir/syntax.h"

enum { MAX_LANES = 4096 };

static const Dim *parse_constant(Parser *p, bool negative) {
  Token token = advance(p);
  if (token.magnitude > (uint64_t)INT64_MAX + negative)
    fail_at(p, token, "the integer does not fit in 64 bits");
  return dim_constant(p->ctx, (int64_t)(negative ? -token.magnitude : token.magnitude));
}

static const Dim *parse_function(Parser *p, Token name) {
  AtomKind kind = ATOM_FLOORDIV;
  while (kind <= ATOM_BROADCAST && strcmp(atom_name(kind), name.text) != 0) kind++;
  if (kind > ATOM_BROADCAST)
    fail_at(p, name, "there is no function '%s'; there are floordiv, mod, min, max and broadcast",
            name.text);
  const Dim *left = parse_dim(p);
  expect_char(p, ',');
  const Dim *right = parse_dim(p);
  expect_char(p, ')');
  if ((kind == ATOM_FLOORDIV || kind == ATOM_MOD) && right->range.high < 0)
    fail_at(p, name, "the divisor of %s cannot be negative", name.text);
  return p->ctx->failed ? left : dim_apply(kind, left, right);
}

static const Dim *parse_primary(Parser *p) {
  if (accept_token(p, '(')) {
    const Dim *inner = parse_dim(p);
    expect_char(p, ')');
    return inner;
  }
  if (at_token(p, TOKEN_AXIS)) {
    Token axis = advance(p);
    if (axis.magnitude < MAX_RANK) return dim_axis(p->ctx, (int)axis.magnitude);
    fail_at(p, axis, "there are at most %d axes", MAX_RANK);
  } else if (at_token(p, TOKEN_WORD) || at_token(p, TOKEN_STRING) || at_token(p, TOKEN_VALUE)) {
    Token name = advance(p);
    if (name.kind == TOKEN_WORD && accept_token(p, '(')) return parse_function(p, name);
    Value *symbol = resolve(p, name);
    if (symbol) return dim_symbol(symbol);
  } else {
    fail_expected(p, "a dimension");
  }
  return dim_constant(p->ctx, 1);
}

/// The sign is handed down because the lowest integer has no positive twin.
static const Dim *parse_factor(Parser *p, bool negative) {
  while (accept_token(p, '-')) negative = !negative;
  if (at_token(p, TOKEN_INTEGER)) return parse_constant(p, negative);
  const Dim *factor = parse_primary(p);
  return negative ? dim_mul_int(factor, -1) : factor;
}

static const Dim *parse_product(Parser *p, bool negative) {
  const Dim *product = parse_factor(p, negative);
  while (accept_token(p, '*')) product = dim_mul(product, parse_factor(p, false));
  return product;
}

const Dim *parse_dim(Parser *p) {
  descend(p);
  const Dim *sum = parse_product(p, false);
  while (at_token(p, '+') || at_token(p, '-'))
    sum = dim_add(sum, parse_product(p, advance(p).kind == '-'));
  p->depth--;
  return sum;
}

Dims parse_dims(Parser *p) {
  Dims dims = {0};
  expect_char(p, '[');
  while (list_goes_on(p, dims.count, ']')) PUSH(p->ctx->arena, dims, parse_dim(p));
  return dims;
}

void parse_bounds(Parser *p, Value *symbol) {
  expect_char(p, '[');
  symbol->lower = accept_token(p, '?') ? NULL : parse_dim(p);
  expect_char(p, ',');
  symbol->upper = accept_token(p, '?') ? NULL : parse_dim(p);
  expect_char(p, ']');
}

static Shape parse_shape(Parser *p) {
  Token start = p->lexer.token;
  Dims dims = parse_dims(p);
  if (dims.count > MAX_RANK) fail_at(p, start, "there are at most %d axes", MAX_RANK);
  return p->ctx->failed ? NO_SHAPE : shape_of_dims(dims);
}

static Element parse_element(Parser *p, const char *what) {
  const char *name = p->lexer.token.text;
  Element element = at_token(p, TOKEN_WORD) ? element_named(name, strlen(name)) : NO_ELEMENT;
  if (element == NO_ELEMENT) fail_expected(p, what);
  advance(p);
  return element == NO_ELEMENT ? F32 : element;
}

/// `, f32`
static Element parse_contents(Parser *p) {
  expect_char(p, ',');
  Token name = p->lexer.token;
  Element element = parse_element(p, "an element type");
  if (element == INDEX) fail_at(p, name, "index has no width, so it cannot be an element type");
  return element;
}

static const Type *parse_vector(Parser *p) {
  Token lanes = expect(p, TOKEN_INTEGER, "the number of lanes");
  if (lanes.magnitude < 2 || lanes.magnitude > MAX_LANES)
    fail_at(p, lanes, "a vector has from 2 to %d lanes", MAX_LANES);
  Element element = parse_contents(p);
  return vector_type(p->ctx, element, p->ctx->failed ? 1 : (int)lanes.magnitude);
}

static const Type *parse_tensor(Parser *p) {
  Shape shape = parse_shape(p);
  return tensor_type(p->ctx, parse_contents(p), shape);
}

static const Type *parse_buffer(Parser *p) {
  Shape shape = parse_shape(p);
  Element element = parse_contents(p);
  if (accept_token(p, ',')) {
    Token start = p->lexer.token;
    Shape strides = parse_shape(p);
    if (strides.rank == shape.rank) return strided_buffer_type(p->ctx, element, shape, strides);
    fail_at(p, start, "a buffer of rank %d needs as many strides, not %d", shape.rank,
            strides.rank);
  }
  return buffer_type(p->ctx, element, shape);
}

static const Type *parse_angled(Parser *p, const Type *parse_inside(Parser *)) {
  expect_char(p, '<');
  const Type *type = parse_inside(p);
  expect_char(p, '>');
  return type;
}

const Type *parse_type(Parser *p) {
  if (accept_word(p, "vector")) return parse_angled(p, parse_vector);
  if (accept_word(p, "tensor")) return parse_angled(p, parse_tensor);
  if (accept_word(p, "buffer")) return parse_angled(p, parse_buffer);
  if (accept_word(p, "slot")) return slot_type(p->ctx);
  return scalar_type(p->ctx, parse_element(p, "a type"));
}
