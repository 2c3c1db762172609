// Types, values and dims in C's terms.

#include "target/c/writer.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "ir/print.h"

static const char *format_list(Writer *w, const char *pattern, va_list values) PRINTF_LIKE(2, 0);
static const char *format_list(Writer *w, const char *pattern, va_list values) {
  Text text = {.arena = w->arena};
  text_vprintf(&text, pattern, values);
  return text_string(&text);
}

const char *format(Writer *w, const char *pattern, ...) {
  va_list values;
  va_start(values, pattern);
  const char *text = format_list(w, pattern, values);
  va_end(values);
  return text;
}

void line(Writer *w, const char *pattern, ...) {
  va_list values;
  va_start(values, pattern);
  w->depth -= pattern[0] == '}';
  text_printf(&w->out, "%*s", 2 * w->depth, "");
  text_vprintf(&w->out, pattern, values);
  text_append(&w->out, "\n");
  w->depth += pattern[strlen(pattern) - 1] == '{';
  va_end(values);
}

const char *join(Writer *w, Texts parts) {
  Text text = {.arena = w->arena};
  FOR_EACH (part, parts) text_printf(&text, "%s%s", text.length ? ", " : "", part);
  return text_string(&text);
}

// --- Types

const char *c_element(Element element) {
  static const char *const names[2][9] = {
      {[1] = "uint8_t", [2] = "uint16_t", [4] = "uint32_t", [8] = "uint64_t"},
      {[1] = "int8_t", [2] = "int16_t", [4] = "int32_t", [8] = "int64_t"}};
  if (element == BOOL) return "bool";
  if (element == F32 || element == F64) return element == F32 ? "float" : "double";
  return names[is_signed(element)][element_bytes(element)];
}

const char *c_type(Writer *w, const Type *type) {
  if (is_buffer(type)) return "unsigned char *";
  if (type->kind == TYPE_SLOT) return "struct slot *";
  if (type->kind == TYPE_SCALAR && !is_index(type) && !is_storage(type->element))
    return c_element(type->element);
  fail(w->ctx, w->function->location, "@%s still has a value of type %s, which C lacks",
       w->function->symbol, type_text(type));
  return "int";
}

// --- Values

/// In lower case and with a number at its end, a name is neither a keyword nor a macro.
const char *name_of(Writer *w, const Value *value) {
  const char *known = map_get(&w->names, value);
  if (known) return known;
  enum { LONGEST = 32 };
  const char *given = value->name ? value->name : "";
  while (*given && !isalpha((unsigned char)*given)) given++;
  char *plain = plain_name(w->arena, format(w, "%.*s", LONGEST, given));
  for (char *at = plain; *at; at++) *at = (char)tolower((unsigned char)*at);
  const char *name = format(w, "%s%s%d", plain, *plain ? "_" : "v", ++w->name_count);
  map_put(w->arena, &w->names, value, name);
  return name;
}

const char *declarator(Writer *w, const Value *value) {
  const char *type = c_type(w, value->type);
  return format(w, "%s%s%s", type, strchr(type, '*') ? "" : " ", name_of(w, value));
}

void excuse_if_unused(Writer *w, const Value *value) {
  if (!map_get(&w->used, value)) line(w, "(void)%s;", name_of(w, value));
}

void define(Writer *w, const Value *value, const char *expression) {
  line(w, "%s = %s;", declarator(w, value), expression);
  excuse_if_unused(w, value);
}

const char *c_value(Writer *w, const Value *value) {
  map_put(w->arena, &w->used, value, value);
  return name_of(w, value);
}

const char *c_operand(Writer *w, const Op *op, int position) {
  return c_value(w, operand(op, position));
}

const char *c_integer(Writer *w, Element element, int64_t value) {
  if (element == BOOL) return value ? "true" : "false";
  if (!is_signed(element)) return format(w, "%" PRIu64 "u", (uint64_t)value);
  if (value == INT64_MIN) return "INT64_MIN";
  if (element == I64 && (value < INT16_MIN || value > INT16_MAX))
    return format(w, "(INT64_C(%" PRId64 "))", value);
  return format(w, value < 0 ? "(%" PRId64 ")" : "%" PRId64, value);
}

/// The sum wraps, as sizes are checked for overflow after they are computed.
const char *c_dim(Writer *w, const Dim *dim) {
  if (dim_is_constant(dim)) return c_integer(w, I64, dim->constant);
  const Value *symbol = legal_symbol(w->function, dim);
  if (!symbol) return "0";
  if (!dim->constant) return c_value(w, symbol);
  return format(w, "(int64_t)((uint64_t)%s + %s)", c_value(w, symbol),
                c_integer(w, I64, dim->constant));
}

Texts c_flow(Writer *w, const Op *op, int skipped_dims, int skipped_operands) {
  Texts flow = {0};
  for (int k = skipped_dims; k < op->dims.count; k++)
    PUSH(w->arena, flow, c_dim(w, op->dims.items[k]));
  for (int k = skipped_operands; k < op->operands.count; k++)
    PUSH(w->arena, flow, c_operand(w, op, k));
  return flow;
}

// --- The prelude

const char *routine(Writer *w, const char *name) {
  map_put_text(w->ctx->arena, &w->routines, name, w);
  return name;
}

void attempt(Writer *w, const char *expression) {
  w->can_leave_early = true;
  line(w, "if (!%s) goto done;", expression);
}
