// Where the large constants of printed IR are kept.
//
// One that is mapped from a model refers to it by an absolute path. All others go to a file beside
// the text, which is named by a relative path so that the two can be moved together.
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "driver/driver.h"
#include "ir/print.h"

enum { ALIGNMENT = 64 };

typedef struct Constant {
  const Op *op;
  Attr *attr;
} Constant;
typedef VEC(Constant) Constants;

static Constants find_constants(const Op *module) {
  Constants constants = {0};
  for (const Op *op = module; op; op = next_nested(op, module))
    for (Attr *attr = op->attrs.items; attr < op->attrs.items + op->attrs.count; attr++)
      if (attr->kind == ATTR_BLOB) PUSH(module->ctx->arena, constants, (Constant){op, attr});
  return constants;
}

static const Blob *relocated(Context *ctx, const Blob *blob, const char *file, uint64_t offset) {
  Blob *copy = NEW(ctx->arena, Blob);
  *copy = (Blob){blob->bytes, blob->size, file, offset, blob->is_mapped};
  return copy;
}

bool check_blob_present(Context *ctx, const Location *at, const Blob *blob) {
  if (blob->bytes || !blob->size) return true;
  if (blob->file)
    return fail(ctx, at, "a constant is kept in '%s', which is missing or too short", blob->file);
  return fail(ctx, at,
              "the bytes of a constant were left out of this text\n"
              "  emit the IR with -o FILE, which keeps them in FILE.data");
}

bool check_constants_present(const Op *module) {
  Constants constants = find_constants(module);
  FOR_EACH (constant, constants)
    if (!check_blob_present(module->ctx, constant.op->location, constant.attr->blob)) return false;
  return true;
}

/// NULL if the file has no lasting name.
static const char *absolute_path(Context *ctx, Map *known, const char *file) {
  const char *path = map_get_text(known, file);
  if (path) return path;
  char resolved[PATH_MAX];
  if (realpath(file, resolved)) path = arena_copy_text(ctx->arena, resolved, strlen(resolved));
  map_put_text(ctx->arena, known, file, path);
  return path;
}

void anchor_constants(Op *module) {
  Context *ctx = module->ctx;
  Map paths = {0}, anchored = {0};
  Constants constants = find_constants(module);
  FOR_EACH (constant, constants) {
    const Blob *blob = constant.attr->blob;
    if (!blob->file) continue;
    if (!map_get(&anchored, blob))
      map_put(ctx->arena, &anchored, blob,
              relocated(ctx, blob, absolute_path(ctx, &paths, blob->file), blob->offset));
    constant.attr->blob = map_get(&anchored, blob);
  }
}

Blobs move_constants_to(Op *module, const char *name) {
  Context *ctx = module->ctx;
  Blobs contents = {0};
  Map moved = {0};
  uint64_t end = 0;
  Constants constants = find_constants(module);
  FOR_EACH (constant, constants) {
    const Blob *blob = constant.attr->blob;
    bool anchored = blob->file && blob->file[0] == '/';
    if (anchored || !blob->bytes || prints_in_full(constant.op, blob)) continue;
    const uintptr_t key[] = {(uintptr_t)blob->bytes, blob->size};
    const Blob *placed = map_get_bytes(&moved, key, sizeof key);
    if (!placed) {
      placed = relocated(ctx, blob, name, end);
      end += (blob->size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
      map_put_bytes(ctx->arena, &moved, key, sizeof key, placed);
      PUSH(ctx->arena, contents, placed);
    }
    constant.attr->blob = placed;
  }
  return contents;
}
