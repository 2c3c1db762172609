// Writes files with no name, where the file system allows it, so that even a kill leaves nothing
// behind. Once all are whole they get temporary names, and are renamed.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <unistd.h>

#include "driver/driver.h"

typedef struct Draft {
  FILE *file;
  const char *path;      // with links followed; NULL for a device, which a rename would destroy
  const char *folder;    // with a final slash, or ""
  const char *temporary; // once it has a name
} Draft;

/// Names the draft's file, or creates it if there is none yet.
static bool name_draft(Context *ctx, Draft *draft) {
  for (int attempt = 0;; attempt++) {
    const char *name =
        arena_printf(ctx->arena, "%s.cairn-%d-%d", draft->folder, (int)getpid(), attempt);
    const char *open_file =
        draft->file ? arena_printf(ctx->arena, "/proc/self/fd/%d", fileno(draft->file)) : NULL;
    if (open_file ? !linkat(AT_FDCWD, open_file, AT_FDCWD, name, AT_SYMLINK_FOLLOW)
                  : !!(draft->file = fopen(name, "wxe")))
      return (draft->temporary = name);
    if (errno != EEXIST) return false;
  }
}

static bool open_draft(Context *ctx, const char *path, Draft *draft) {
  if (is_device(path)) return (draft->file = fopen(path, "we"));
  char resolved[PATH_MAX];
  draft->path = arena_printf(ctx->arena, "%s", realpath(path, resolved) ? resolved : path);
  draft->folder =
      arena_copy_text(ctx->arena, draft->path, (size_t)(basename(draft->path) - draft->path));
  int unnamed = access("/proc/self/fd", X_OK) ? -1
                                              : open(*draft->folder ? draft->folder : ".",
                                                     O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (unnamed < 0) return name_draft(ctx, draft);
  draft->file = fdopen(unnamed, "w");
  if (!draft->file) close(unnamed);
  return draft->file;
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

typedef VEC(Draft) Drafts;

/// Closes and removes what has not been given its name.
static void discard_drafts(void *drafts) {
  FOR_EACH (draft, *(Drafts *)drafts) {
    if (draft.file) (void)fclose(draft.file);
    if (draft.temporary) unlink(draft.temporary);
  }
}

bool write_files(Context *ctx, const FileContents *files, int count) {
  Draft *drafts = NEW_ARRAY(ctx->arena, Draft, count);
  Drafts all = {drafts, count, count};
  DEFER(discard_drafts, &all);
  for (int k = 0; k < count && !ctx->failed; k++) {
    if (!open_draft(ctx, files[k].path, &drafts[k]) ||
        !write_blobs(files[k].blobs, write_to_file, drafts[k].file) || fflush(drafts[k].file) != 0)
      fail_to_write(ctx, files[k].path);
  }
  for (int k = 0; k < count && !ctx->failed; k++) {
    Draft *draft = &drafts[k];
    if (draft->path && !draft->temporary && !name_draft(ctx, draft))
      fail_to_write(ctx, files[k].path);
    bool is_closed = fclose(draft->file) == 0;
    draft->file = NULL;
    if (!is_closed) fail_to_write(ctx, files[k].path);
  }
  for (int k = 0; k < count && !ctx->failed; k++) {
    if (drafts[k].temporary && rename(drafts[k].temporary, drafts[k].path) != 0)
      fail_to_write(ctx, files[k].path);
    else
      drafts[k].temporary = NULL;
  }
  return !ctx->failed;
}
