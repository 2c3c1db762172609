// Writes files under a temporary name, and renames them once all are whole.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "driver/driver.h"

typedef struct Draft {
  const char *path;      // with links followed
  const char *temporary; // NULL for a device or a pipe, which a rename would destroy
} Draft;

static FILE *open_draft(Context *ctx, const char *path, Draft *draft) {
  struct stat status;
  if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) return fopen(path, "we");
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

static bool write_blobs(FILE *file, Blobs blobs) {
  uint64_t end = 0;
  FOR_EACH (blob, blobs) {
    for (; end < blob->offset; end++)
      if (fputc(0, file) == EOF) return false;
    if (fwrite(blob->bytes, 1, blob->size, file) != blob->size) return false;
    end += blob->size;
  }
  return true;
}

static void fail_to_write(Context *ctx, const char *path) {
  fail(ctx, NULL, "cannot write '%s': %s", path, strerror(errno));
}

bool write_files(Context *ctx, const FileContents *files, int count) {
  Draft *drafts = NEW_ARRAY(ctx->arena, Draft, count);
  for (int k = 0; k < count && !ctx->failed; k++) {
    FILE *file = open_draft(ctx, files[k].path, &drafts[k]);
    if (!file || !write_blobs(file, files[k].blobs)) fail_to_write(ctx, files[k].path);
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
