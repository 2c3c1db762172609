// The printer's dimension expressions and types.
//
// A Dim orders its parts by when their symbols were created, which parsing changes. So terms,
// factors and the operands of symmetric functions are printed in the order of their text instead.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ir/lexer.h"
#include "ir/printer.h"
#include "ir/syntax.h"

typedef struct TermText {
  int64_t coefficient;
  const char *factors; // NULL for the constant
} TermText;

static const char *dim_string(Printer *p, const Dim *dim);

static const char *symbol_string(Printer *p, const Value *symbol) {
  const char *name = value_name(p, symbol);
  if (p->for_message || is_word(name)) return name;
  Text text = {.arena = p->arena};
  if (is_index(symbol->type))
    print_string(&text, name);
  else
    print_name(&text, "%", name);
  return text_string(&text);
}

static const char *atom_string(Printer *p, const Atom *atom) {
  if (atom->kind == ATOM_SYMBOL) return symbol_string(p, atom->symbol);
  if (atom->kind == ATOM_AXIS) return arena_printf(p->arena, "$%d", atom->axis);
  const char *left = dim_string(p, atom->left), *right = dim_string(p, atom->right);
  bool symmetric = atom->kind != ATOM_FLOORDIV && atom->kind != ATOM_MOD;
  bool swap = symmetric && !dim_is_constant(atom->right) &&
              (dim_is_constant(atom->left) || strverscmp(left, right) > 0);
  return arena_printf(p->arena, "%s(%s, %s)", atom_name(atom->kind), swap ? right : left,
                      swap ? left : right);
}

static int compare_factors(const void *a, const void *b) {
  return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

static const char *factors_string(Printer *p, const Term *term) {
  const char **factors = NEW_ARRAY(p->arena, const char *, term->count);
  for (int k = 0; k < term->count; k++) factors[k] = atom_string(p, term->factors[k]);
  qsort((void *)factors, (size_t)term->count, sizeof *factors, compare_factors);
  Text text = {.arena = p->arena};
  for (int k = 0; k < term->count; k++) text_printf(&text, "%s%s", k ? " * " : "", factors[k]);
  return text_string(&text);
}

/// What is added comes before what is subtracted.
static int compare_terms(const void *a, const void *b) {
  const TermText *x = a, *y = b;
  int by_sign = (x->coefficient < 0) - (y->coefficient < 0);
  return by_sign ? by_sign : strverscmp(x->factors, y->factors);
}

static void print_term(Text *out, TermText term) {
  bool negative = term.coefficient < 0;
  uint64_t magnitude = negative ? -(uint64_t)term.coefficient : (uint64_t)term.coefficient;
  if (out->length)
    text_append(out, negative ? " - " : " + ");
  else if (negative)
    text_append(out, "-");
  if (!term.factors)
    text_printf(out, "%" PRIu64, magnitude);
  else if (magnitude == 1)
    text_append(out, term.factors);
  else
    text_printf(out, "%" PRIu64 " * %s", magnitude, term.factors);
}

static const char *dim_string(Printer *p, const Dim *dim) {
  const char *known = map_get(&p->dims, dim);
  if (known) return known;
  TermText *terms = NEW_ARRAY(p->arena, TermText, dim->count + 1);
  for (int k = 0; k < dim->count; k++)
    terms[k] = (TermText){dim->terms[k].coefficient, factors_string(p, &dim->terms[k])};
  qsort(terms, (size_t)dim->count, sizeof *terms, compare_terms);

  Text text = {.arena = p->arena};
  bool constant_leads = !dim->count || (dim->constant > 0 && terms[0].coefficient < 0); // 8 - i
  if (constant_leads) print_term(&text, (TermText){dim->constant, NULL});
  for (int k = 0; k < dim->count; k++) print_term(&text, terms[k]);
  if (!constant_leads && dim->constant) print_term(&text, (TermText){dim->constant, NULL});
  map_put(p->arena, &p->dims, dim, text_string(&text));
  return text_string(&text);
}

/// Nobody reads a size that is longer than a line, and it would hide the rest of the message.
static const char *brief_string(Printer *p, const Dim *dim) {
  enum { LONGEST = 60 };
  const char *text = dim_string(p, dim);
  if (!p->for_message || dim_as_symbol(dim) || strlen(text) <= LONGEST) return text;
  int length = LONGEST;
  while (length && text[length] != ' ') length--;
  return arena_printf(p->arena, "%.*s ...", length, text);
}

void print_dims(Printer *p, Text *out, const Dim *const *dims, int count) {
  text_append(out, "[");
  for (int k = 0; k < count; k++) text_printf(out, "%s%s", k ? ", " : "", brief_string(p, dims[k]));
  text_append(out, "]");
}

void print_bounds(Printer *p, Text *out, const Value *symbol) {
  text_printf(out, " [%s, %s]", symbol->lower ? dim_string(p, symbol->lower) : "?",
              symbol->upper ? dim_string(p, symbol->upper) : "?");
}

void print_type(Printer *p, Text *out, const Type *type) {
  const char *element = element_name(type->element);
  switch (type->kind) {
  case TYPE_SCALAR: text_append(out, element ? element : "?"); return;
  case TYPE_VECTOR: text_printf(out, "vector<%d, %s>", type->lanes, element); return;
  case TYPE_SLOT: text_append(out, "slot"); return;
  case TYPE_TENSOR: text_append(out, "tensor<"); break;
  case TYPE_BUFFER: text_append(out, "buffer<"); break;
  }
  print_dims(p, out, type->shape.at, type->shape.rank);
  text_printf(out, ", %s", element ? element : "?");
  if (is_buffer(type) && type != buffer_type(type->ctx, type->element, type->shape)) {
    text_append(out, ", ");
    print_dims(p, out, type->strides.at, type->strides.rank);
  }
  text_append(out, ">");
}

// --- For messages

static Printer message_printer(Context *ctx) {
  return (Printer){.arena = ctx->arena, .for_message = true};
}

const char *dim_text(const Dim *dim) {
  Printer printer = message_printer(dim->ctx);
  return dim_string(&printer, dim);
}

const char *brief_dim_text(const Dim *dim) {
  Printer printer = message_printer(dim->ctx);
  return brief_string(&printer, dim);
}

const char *shape_text(Context *ctx, Shape shape) {
  Printer printer = message_printer(ctx);
  Text text = {.arena = ctx->arena};
  print_dims(&printer, &text, shape.at, shape.rank);
  return text_string(&text);
}

const char *type_text(const Type *type) {
  Printer printer = message_printer(type->ctx);
  Text text = {.arena = printer.arena};
  print_type(&printer, &text, type);
  return text_string(&text);
}
