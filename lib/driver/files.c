// Writes files under a temporary name, and renames them once all are whole.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <unistd.h>

#include "driver/driver.h"

typedef struct Draft {
  const char *path;      // with links followed
  const char *temporary; // NULL for a device or a pipe, which a rename would destroy
} Draft;

static FILE *open_draft(Context *ctx, const char *path, Draft *draft) {
  if (is_device(path)) return fopen(path, "we");
  char *resolved = realpath(path, NULL);
  draft->path = arena_printf(ctx->arena, "%s", resolved ? resolved : path);
  free(resolved);
  const char *slash = strrchr(draft->path, '/');
  int folder = slash ? (int)(slash + 1 - draft->path) : 0;
  for (int attempt = 0;; attempt++) {
    const char *name =
        arena_printf(ctx->arena, "%.*s.cairn-%d-%d", folder, draft->path, (int)getpid(), attempt);
    FILE *file = fopen(name, "wxe");
    if (file) draft->temporary = name;
    if (file || errno != EEXIST) return file;
  }
}

static bool write_blobs(Blobs blobs, cairn_writer *write, void *data) {
  static const char zeros[256];
  uint64_t end = 0;
  FOR_EACH (blob, blobs) {
    for (size_t gap; end < blob->offset; end += gap) {
      gap = blob->offset - end < sizeof zeros ? blob->offset - end : sizeof zeros;
      if (!write(data, zeros, gap)) return false;
    }
    if (blob->size && !write(data, blob->bytes, blob->size)) return false;
    end += blob->size;
  }
  return true;
}

bool send_blobs(Context *ctx, Blobs blobs, cairn_writer *write, void *data) {
  return !ctx->failed &&
         (write_blobs(blobs, write, data) || fail(ctx, NULL, "cannot write the output"));
}

static bool write_to_file(void *file, const void *bytes, size_t size) {
  return fwrite(bytes, 1, size, file) == size;
}

static void fail_to_write(Context *ctx, const char *path) {
  fail(ctx, NULL, "cannot write '%s': %s", path, strerror(errno));
}

bool write_files(Context *ctx, const FileContents *files, int count) {
  Draft *drafts = NEW_ARRAY(ctx->arena, Draft, count);
  for (int k = 0; k < count && !ctx->failed; k++) {
    FILE *file = open_draft(ctx, files[k].path, &drafts[k]);
    if (!file || !write_blobs(files[k].blobs, write_to_file, file))
      fail_to_write(ctx, files[k].path);
    if (file && fclose(file) != 0) fail_to_write(ctx, files[k].path);
  }
  for (int k = 0; k < count; k++) {
    if (!drafts[k].temporary) continue;
    if (!ctx->failed && rename(drafts[k].temporary, drafts[k].path) != 0)
      fail_to_write(ctx, files[k].path);
    if (ctx->failed) unlink(drafts[k].temporary);
  }
  return !ctx->failed;
}
