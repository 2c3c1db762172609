// Attributes, for embedders.
#include <string.h>

#include "dialect/upgrade.h"
#include "driver/api/api.h"

cairn_attr cairn_op_attr(const cairn_op *op, const char *name) {
  const Attr *a = op && name ? find_attr(op, current_attr_name(op, name)) : NULL;
  if (!a) return (cairn_attr){0};
  switch (a->kind) {
  case ATTR_INTEGER: return (cairn_attr){CAIRN_ATTR_INTEGER, 1, .integers = &a->integer};
  case ATTR_REAL: return (cairn_attr){CAIRN_ATTR_REAL, 1, .reals = &a->real};
  case ATTR_TEXT: return (cairn_attr){CAIRN_ATTR_TEXT, 1, .texts = &a->text};
  case ATTR_INTS:
    return (cairn_attr){CAIRN_ATTR_INTEGERS, a->ints.count, .integers = a->ints.items};
  case ATTR_REALS: return (cairn_attr){CAIRN_ATTR_REALS, a->reals.count, .reals = a->reals.items};
  case ATTR_TEXTS: return (cairn_attr){CAIRN_ATTR_TEXTS, a->texts.count, .texts = a->texts.items};
  case ATTR_BLOB: return (cairn_attr){CAIRN_ATTR_BYTES, a->blob->size, .bytes = a->blob->bytes};
  default: return (cairn_attr){.kind = CAIRN_ATTR_FLAG};
  }
}

const char *cairn_op_attr_name(const cairn_op *op, int k) {
  return op && k >= 0 && k < op->attrs.count ? op->attrs.items[k].name : NULL;
}

static bool is_whole(cairn_attr a) {
  switch (a.kind) {
  case CAIRN_ATTR_ABSENT:
  case CAIRN_ATTR_FLAG: return true;
  case CAIRN_ATTR_INTEGER: return a.integers;
  case CAIRN_ATTR_REAL: return a.reals;
  case CAIRN_ATTR_TEXT: return a.texts;
  case CAIRN_ATTR_INTEGERS: return a.count <= INT32_MAX && (a.integers || !a.count);
  case CAIRN_ATTR_REALS: return a.count <= INT32_MAX && (a.reals || !a.count);
  case CAIRN_ATTR_TEXTS: return a.count <= INT32_MAX && (a.texts || !a.count);
  case CAIRN_ATTR_BYTES: return a.bytes || !a.count;
  default: return false;
  }
}

static Attr copy_of(const Op *op, const char *name, cairn_attr a) {
  Context *ctx = op->ctx;
  Attr copy = {.name = keep_text(ctx, name), .ints = {0}};
  switch (a.kind) {
  case CAIRN_ATTR_INTEGER: return (Attr){copy.name, ATTR_INTEGER, .integer = *a.integers};
  case CAIRN_ATTR_REAL: return (Attr){copy.name, ATTR_REAL, .real = *a.reals};
  case CAIRN_ATTR_TEXT: return (Attr){copy.name, ATTR_TEXT, .text = keep_text(ctx, *a.texts)};
  case CAIRN_ATTR_INTEGERS:
    copy.kind = ATTR_INTS;
    for (size_t k = 0; k < a.count; k++) PUSH(ctx->arena, copy.ints, a.integers[k]);
    break;
  case CAIRN_ATTR_REALS:
    copy.kind = ATTR_REALS;
    for (size_t k = 0; k < a.count; k++) PUSH(ctx->arena, copy.reals, a.reals[k]);
    break;
  case CAIRN_ATTR_TEXTS:
    copy.kind = ATTR_TEXTS;
    for (size_t k = 0; k < a.count; k++) PUSH(ctx->arena, copy.texts, keep_text(ctx, a.texts[k]));
    break;
  case CAIRN_ATTR_BYTES: {
    const Blob *blob = blob_allocate(ctx, op->location, a.count);
    if (blob && a.count) memcpy((void *)blob->bytes, a.bytes, a.count);
    return blob ? (Attr){copy.name, ATTR_BLOB, .blob = blob} : copy;
  }
  default: break;
  }
  return copy;
}

void cairn_op_set_attr(cairn_op *op, const char *name, cairn_attr attr) {
  ENTER(CONTEXT_OF(op));
  if (!CHECK_CALL(op->ctx, name && is_whole(attr))) return;
  name = current_attr_name(op, name);
  if (attr.kind == CAIRN_ATTR_ABSENT)
    remove_attr(op, name);
  else
    set_attr(op, copy_of(op, name, attr));
  mark_foreign(op, name);
}
