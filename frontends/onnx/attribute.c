// A node's attributes, checked as an operator asks for them.
#include <inttypes.h>
#include <string.h>

#include "frontends/onnx/importer.h"

typedef enum Form { INTEGER, REAL, TEXT, INTEGERS, REALS, TEXTS, TENSOR, OTHER, EMPTY } Form;

/// Goes by the field that is set, since old files do not state a type. A zero or an empty list may
/// leave every field unset.
static Form form_of(const AttributeProto *a) {
  if (a->n_ints) return INTEGERS;
  if (a->n_floats) return REALS;
  if (a->n_strings) return TEXTS;
  if (a->t || a->sparse_tensor) return TENSOR;
  if (a->g || a->tp) return OTHER;
  if (a->s.len) return TEXT;
  if (a->f != 0) return REAL;
  return a->i ? INTEGER : EMPTY;
}

const AttributeProto *find_attribute(const Node *node, const char *name) {
  FOR_EACH (attribute, node->attributes)
    if (!strcmp(attribute.name, name)) return attribute.proto;
  return NULL;
}

static const AttributeProto *read_attribute(Node *node, const char *name) {
  const AttributeProto *found = find_attribute(node, name);
  FOR_EACH (attribute, node->attributes)
    if (!strcmp(attribute.name, name)) node->attributes.items[attribute_at].was_read = true;
  return found;
}

static const AttributeProto *attribute_of_form(Node *node, const char *name, Form form) {
  static const char *const names[] = {
      "an integer",       "a float",           "a string", "a list of integers",
      "a list of floats", "a list of strings", "a tensor"};
  const AttributeProto *a = read_attribute(node, name);
  if (!a || form_of(a) == form || form_of(a) == EMPTY) return a;
  reject(node, "attribute '%s' must be %s", name, names[form]);
  return NULL;
}

bool has_attribute(const Node *node, const char *name) { return find_attribute(node, name); }

const AttributeProto *required_attribute(Node *node, const char *name) {
  static const AttributeProto empty = ONNX__ATTRIBUTE_PROTO__INIT;
  if (has_attribute(node, name)) return read_attribute(node, name);
  reject(node, "attribute '%s' is missing", name);
  return &empty;
}

int64_t int_attribute(Node *node, const char *name, int64_t fallback) {
  const AttributeProto *a = attribute_of_form(node, name, INTEGER);
  return a ? a->i : fallback;
}

int64_t required_int_attribute(Node *node, const char *name) {
  required_attribute(node, name);
  return int_attribute(node, name, 1);
}

void require_default(Node *node, const char *name, int64_t value) {
  int64_t given = int_attribute(node, name, value);
  if (given != value)
    unsupported(node, "attribute '%s' is %" PRId64 ", but only %" PRId64 " is supported", name,
                given, value);
}

double real_attribute(Node *node, const char *name, double fallback) {
  const AttributeProto *a = attribute_of_form(node, name, REAL);
  return a ? a->f : fallback;
}

static const char *text_of(Node *node, ProtobufCBinaryData bytes) {
  return bytes.len ? arena_copy_text(node->b->ctx->arena, (char *)bytes.data, bytes.len) : "";
}

const char *text_attribute(Node *node, const char *name, const char *fallback) {
  const AttributeProto *a = attribute_of_form(node, name, TEXT);
  return a ? text_of(node, a->s) : fallback;
}

Ints ints_attribute(Node *node, const char *name) {
  const AttributeProto *a = attribute_of_form(node, name, INTEGERS);
  int count = a ? (int)a->n_ints : 0;
  Ints list = {NEW_ARRAY(node->b->ctx->arena, int64_t, count), 0, count};
  for (size_t k = 0; a && k < a->n_ints; k++) PUSH(node->b->ctx->arena, list, a->ints[k]);
  return list;
}

Reals reals_attribute(Node *node, const char *name) {
  const AttributeProto *a = attribute_of_form(node, name, REALS);
  int count = a ? (int)a->n_floats : 0;
  Reals list = {NEW_ARRAY(node->b->ctx->arena, double, count), 0, count};
  for (size_t k = 0; a && k < a->n_floats; k++) PUSH(node->b->ctx->arena, list, a->floats[k]);
  return list;
}

Texts texts_attribute(Node *node, const char *name) {
  const AttributeProto *a = attribute_of_form(node, name, TEXTS);
  Texts list = {0};
  for (size_t k = 0; a && k < a->n_strings; k++)
    PUSH(node->b->ctx->arena, list, text_of(node, a->strings[k]));
  return list;
}

Value *tensor_attribute(Node *node, const char *name) {
  Storage *storage = &node->scope->importer->storage;
  const AttributeProto *a = required_attribute(node, name);
  if (a->t) return read_tensor(node->b, storage, a->t);
  if (a->sparse_tensor) return read_sparse_tensor(node->b, storage, a->sparse_tensor);
  return reject(node, "attribute '%s' must be a tensor", name);
}

/// An empty one goes by the type that it states.
static Form likely_form(const AttributeProto *a) {
  enum { FLOAT_TYPE = 1, STRING_TYPE = 3, FIRST_LIST_TYPE = 6 }; // of AttributeProto
  if (form_of(a) != EMPTY) return form_of(a);
  return a->type == FLOAT_TYPE       ? REAL
         : a->type == STRING_TYPE    ? TEXT
         : a->type < FIRST_LIST_TYPE ? INTEGER
                                     : INTEGERS;
}

const char *attribute_text(Node *node, const AttributeProto *a) {
  Arena *arena = node->b->ctx->arena;
  Form form = likely_form(a);
  if (form == INTEGER) return arena_printf(arena, "%" PRId64, a->i);
  return form == REAL ? arena_printf(arena, "%g", a->f) : text_of(node, a->s);
}

void copy_attributes(Node *node, Op *op) {
  FOR_EACH (attribute, node->attributes) {
    const char *name = attribute.name;
    const AttributeProto *a = attribute.proto;
    Form form = likely_form(a);
    if (form == INTEGER) set_int(op, name, a->i);
    if (form == REAL) set_attr(op, (Attr){name, ATTR_REAL, .real = a->f});
    if (form == TEXT) set_text(op, name, text_of(node, a->s));
    if (form == INTEGERS) set_ints(op, name, ints_attribute(node, name));
    if (form == REALS) set_attr(op, (Attr){name, ATTR_REALS, .reals = reals_attribute(node, name)});
    if (form == TEXTS) set_texts(op, name, texts_attribute(node, name));
    const Op *data = form == TENSOR ? defined_by(tensor_attribute(node, name), OP_DATA) : NULL;
    if (data) set_blob(op, name, get_blob(data, "data"));
  }
}

Element element_attribute(Node *node, const char *name, Element fallback) {
  int64_t number = int_attribute(node, name, NO_ELEMENT);
  if (!number && fallback) return fallback;
  const char *what = arena_printf(node->b->ctx->arena, "the type in attribute '%s'", name);
  return read_element(node->b, number, what);
}

int choice_attribute(Node *node, const char *name, const char *const *choices) {
  const char *text = text_attribute(node, name, choices[0]);
  Text known = {.arena = node->b->ctx->arena};
  for (int k = 0; choices[k]; k++) {
    if (!*text || !strcmp(text, choices[k])) return k;
    text_printf(&known, "%s%s", k ? ", " : "", choices[k]);
  }
  unsupported(node, "attribute '%s' is '%s', which is none of %s", name, text, text_string(&known));
  return 0;
}
