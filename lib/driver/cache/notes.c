// A note is a list of texts, each with a NUL after it. The last is the digest of the others.
#include <string.h>

#include "driver/cache/cache.h"

bool read_note(Context *ctx, const char *path, Texts *texts) {
  *texts = (Texts){0};
  const Blob *note = is_device(path) ? NULL : blob_map_file(ctx, path);
  if (!note || !note->size) return false;
  const char *at = arena_copy_text(ctx->arena, note->bytes, note->size), *end = at + note->size;
  for (; at < end; at += strlen(at) + 1) PUSH(ctx->arena, *texts, at);
  const char *checksum = texts->items[--texts->count];
  if (strcmp(checksum, digest_of_texts(ctx, *texts)) != 0) return false;
  touch_item(path);
  return true;
}

bool write_note(Context *ctx, const char *path, Texts texts) {
  if (ctx->failed) return false;
  Text all = {.arena = ctx->arena};
  FOR_EACH (text, texts) text_append_bytes(&all, text, strlen(text) + 1);
  text_append(&all, digest_of_texts(ctx, texts));
  FileContents file = {.path = path};
  add_piece(ctx, &file.blobs, text_string(&all), all.length + 1, 0);
  hold_failure(ctx);
  bool is_written = write_files(ctx, &file, 1);
  ctx->failed = false;
  release_failure(ctx);
  return is_written;
}
