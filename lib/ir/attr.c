// An op's attributes: a short list, sorted by name.
#include <string.h>

#include "ir/op.h"

const AttrInfo *attr_info(const Op *op, const char *name) {
  for (int k = 0; k < op->info->attr_count; k++)
    if (!strcmp(op->info->attrs[k].name, name)) return &op->info->attrs[k];
  return NULL;
}

const Attr *find_attr(const Op *op, const char *name) {
  for (int k = 0; k < op->attrs.count; k++)
    if (!strcmp(op->attrs.items[k].name, name)) return &op->attrs.items[k];
  return NULL;
}

void remove_attr(Op *op, const char *name) {
  int kept = 0;
  FOR_EACH (attr, op->attrs)
    if (strcmp(attr.name, name) != 0) op->attrs.items[kept++] = attr;
  op->attrs.count = kept;
}

void set_attr(Op *op, Attr attr) {
  remove_attr(op, attr.name);
  PUSH(op->ctx->arena, op->attrs, attr);
  Attr *at = &op->attrs.items[op->attrs.count - 1];
  for (; at > op->attrs.items && strcmp(at[-1].name, attr.name) > 0; at--) *at = at[-1];
  *at = attr;
}

void mark_foreign(Op *op, const char *name) {
  Attr *attr = (Attr *)find_attr(op, name);
  if (attr && !has_trait(op, OPEN) && !attr_info(op, name)) attr->is_foreign = true;
}

void set_flag(Op *op, const char *name) { set_attr(op, (Attr){.name = name, .kind = ATTR_FLAG}); }

void set_int(Op *op, const char *name, int64_t value) {
  set_attr(op, (Attr){name, ATTR_INTEGER, .integer = value});
}

void set_text(Op *op, const char *name, const char *value) {
  set_attr(op, (Attr){name, ATTR_TEXT, .text = value});
}

void set_ints(Op *op, const char *name, Ints values) {
  Ints copy = {NEW_ARRAY(op->ctx->arena, int64_t, values.count), 0, values.count};
  FOR_EACH (value, values) PUSH(op->ctx->arena, copy, value);
  set_attr(op, (Attr){name, ATTR_INTS, .ints = copy});
}

void set_texts(Op *op, const char *name, Texts values) {
  Texts copy = {0};
  FOR_EACH (value, values) PUSH(op->ctx->arena, copy, value);
  set_attr(op, (Attr){name, ATTR_TEXTS, .texts = copy});
}

void set_blob(Op *op, const char *name, const Blob *blob) {
  set_attr(op, (Attr){name, ATTR_BLOB, .blob = blob});
}

void set_scalar(Op *op, const char *name, Element element, Scalar value) {
  if (is_float(element))
    set_attr(op, (Attr){name, ATTR_REAL, .real = value.real});
  else
    set_int(op, name, value.integer);
}

static const Attr *find_kind(const Op *op, const char *name, AttrKind kind) {
  const Attr *attr = find_attr(op, name);
  return attr && attr->kind == kind ? attr : NULL;
}

int64_t get_int(const Op *op, const char *name) {
  const Attr *attr = find_kind(op, name, ATTR_INTEGER);
  const AttrInfo *info = attr ? NULL : attr_info(op, name);
  return attr ? attr->integer : info ? info->integer : 0;
}

const char *get_text(const Op *op, const char *name) {
  const Attr *attr = find_kind(op, name, ATTR_TEXT);
  const AttrInfo *info = attr ? NULL : attr_info(op, name);
  return attr ? attr->text : info && info->text ? info->text : "";
}

// The lists are lent with no capacity, so that pushing to one copies it.

Ints get_ints(const Op *op, const char *name) {
  const Attr *attr = find_kind(op, name, ATTR_INTS);
  return attr ? (Ints){attr->ints.items, attr->ints.count, 0} : (Ints){0};
}

Texts get_texts(const Op *op, const char *name) {
  const Attr *attr = find_kind(op, name, ATTR_TEXTS);
  return attr ? (Texts){attr->texts.items, attr->texts.count, 0} : (Texts){0};
}

const Blob *get_blob(const Op *op, const char *name) {
  const Attr *attr = find_kind(op, name, ATTR_BLOB);
  return attr ? attr->blob : NULL;
}

Scalar get_scalar(const Op *op, const char *name, Element element) {
  const Attr *real = find_kind(op, name, ATTR_REAL);
  return real ? scalar_of_real(element, real->real) : scalar_of_integer(element, get_int(op, name));
}
