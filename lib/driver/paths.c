// The names of the files that go with an artifact.
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "driver/driver.h"
#include "runtime/format.h"

bool is_named_onnx(const char *path) {
  const char *dot = path ? strrchr(path, '.') : NULL;
  return dot && !strcmp(dot, ".onnx");
}

bool is_device(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && !S_ISREG(status.st_mode);
}

const char *with_extension(Context *ctx, const char *path, const char *extension) {
  const char *name = basename(path), *dot = strrchr(name, '.');
  if (!dot || dot == name || !strcmp(dot, extension)) dot = name + strlen(name);
  return arena_printf(ctx->arena, "%.*s%s", (int)(dot - path), path, extension);
}

/// Absolute, with a final slash. A folder that is missing is reported when a file is written there.
static const char *folder_of(Context *ctx, const char *path) {
  char real[PATH_MAX];
  bool exists =
      realpath(arena_printf(ctx->arena, "%.*s.", (int)(basename(path) - path), path), real);
  return arena_printf(ctx->arena, "%s/", exists && real[1] ? real : "");
}

const char *path_from(Context *ctx, const char *neighbour, const char *path) {
  const char *from = folder_of(ctx, neighbour), *to = folder_of(ctx, path);
  size_t shared = 0;
  for (size_t k = 0; from[k] && from[k] == to[k]; k++)
    if (from[k] == '/') shared = k + 1;
  Text relative = {.arena = ctx->arena};
  for (const char *at = from + shared; *at; at++)
    if (*at == '/') text_append(&relative, "../");
  text_printf(&relative, "%s%s", to + shared, basename(path));
  return text_string(&relative);
}

static bool contains_text(const Blob *file, const char *text) {
  return memmem(file->bytes, file->size, text, strlen(text));
}

/// Both a header and a weights file start with words of their own. An import library starts like
/// any other archive.
static bool is_of_same_kind(const Blob *old, Blobs contents) {
  if (!old->size) return true;
  if (old->size < MAGIC_SIZE || memcmp(old->bytes, contents.items[0]->bytes, MAGIC_SIZE) != 0)
    return false;
  return memcmp(old->bytes, "!<arch>\n", MAGIC_SIZE) != 0 ||
         (contains_text(old, "__IMPORT_DESCRIPTOR_") && contains_text(old, "_arena_size"));
}

bool check_companions(Context *ctx, const FileContents *files, int count, const char *artifact) {
  for (int k = 0; k < count && !ctx->failed; k++) {
    const char *path = files[k].path;
    const Blob *old = is_device(path) ? NULL : blob_map_file(ctx, path);
    if (old && !is_of_same_kind(old, files[k].blobs))
      fail(ctx, NULL,
           "'%s' is in the way, and Cairn did not write it\n"
           "  move it, or give the output another name",
           path);
    for (int j = k + 1; j <= count; j++) {
      const char *other = j < count ? files[j].path : artifact;
      if (other && !strcmp(path_from(ctx, other, path), basename(other)))
        fail_as(ctx, FAULT_USAGE, NULL, "two outputs would both be '%s'", path);
    }
  }
  return !ctx->failed;
}
