// Finding a model's entry, or making it. Which other files a model refers to is known only once it
// has been read. So there are two keys: the first covers the machine, the options and the model,
// and names a note of those files. The second adds their contents, and names the entry.
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dialect/extension.h"
#include "driver/cache/cache.h"

typedef struct Request {
  Cache cache;
  const cairn_options *options;
  const char *path;   // may be NULL
  const char *folder; // that of `path`, with a final slash, or ""
  const void *bytes;  // NULL if the model is the file at `path`
  size_t size;
} Request;

// --- Keys

/// What an embedder or a plugin has added is in no key.
static bool is_cacheable(const cairn_options *options) {
  const Extensions *added = extensions_of(options->ctx);
  return !options->has_side_effects && !options->triple && !added->passes.count &&
         !added->operators.count && !added->generators.count;
}

/// NULL if a file cannot be read.
static const char *first_key(const Request *r) {
  Context *ctx = r->cache.ctx;
  const cairn_options *options = r->options;
  Texts parts = LIST_OF(
      Texts, const char *, digest_of_machine(ctx), options->record ? options->record : "",
      r->bytes ? digest_of_bytes(ctx, r->bytes, r->size) : digest_of_file(&r->cache, r->path),
      options->tuning ? digest_of_file(&r->cache, options->tuning) : "",
      !r->path || is_named_onnx(r->path) ? "" : r->path); // textual IR's name is in its messages
  FOR_EACH (part, parts)
    if (!part) return NULL;
  return digest_of_texts(ctx, parts);
}

static const char *second_key(const Request *r, const char *first, Texts files) {
  Context *ctx = r->cache.ctx;
  Texts parts = {0};
  PUSH(ctx->arena, parts, first);
  FOR_EACH (file, files) {
    const char *path = arena_printf(ctx->arena, "%s%s", *file == '/' ? "" : r->folder, file);
    const char *digest = r->path ? digest_of_file(&r->cache, path) : NULL;
    if (!digest) return NULL;
    PUSH(ctx->arena, parts, digest);
  }
  return digest_of_texts(ctx, parts);
}

/// Those that the model refers to, named from its folder.
static Texts other_files(const Request *r, FilesRead read) {
  Texts files = {0};
  size_t length = strlen(r->folder);
  FOR_EACH (file, read) {
    bool is_model = !r->bytes && !file_at;
    if (is_model || (r->options->tuning && !strcmp(file.path, r->options->tuning))) continue;
    PUSH(r->cache.ctx->arena, files,
         file.path + (strncmp(file.path, r->folder, length) ? 0 : length));
  }
  return files;
}

static bool are_unchanged(Context *ctx, FilesRead read) {
  FOR_EACH (file, read) {
    struct stat status;
    if (stat(file.path, &status) != 0 || strcmp(file.version, file_version(ctx, &status)) != 0)
      return false;
  }
  return true;
}

// --- Entries

/// A large model's weights file is named after its artifact, and must clash with no other.
static const char *file_in(Context *ctx, const char *entry, const char *key, const char *suffix) {
  return arena_printf(ctx->arena, "%s/cairn-%.12s%s", entry, key, suffix);
}

static const char *digest_of_entry(const Cache *cache, const char *entry, const char *key) {
  const char *code = digest_of_file(cache, file_in(cache->ctx, entry, key, ".so"));
  const char *weights = digest_of_file(cache, file_in(cache->ctx, entry, key, ".weights"));
  return arena_printf(cache->ctx->arena, "%s %s", code ? code : "", weights ? weights : "");
}

static void let_go(void *unused, size_t descriptor) {
  (void)unused;
  close((int)descriptor);
}

static void remove_draft(void *path, size_t descriptor) {
  close((int)descriptor);
  remove_item(path);
}

/// The artifact, which stays until the context ends. NULL if it is missing or damaged.
static const char *find_entry(const Cache *cache, const char *key) {
  Context *ctx = cache->ctx;
  const char *entry = cache_path(cache, key);
  context_defer(ctx);
  int cleanup = ctx->cleanups.count - 1, hold = hold_item(entry);
  if (hold < 0) return NULL;
  ctx->cleanups.items[cleanup] = (Cleanup){let_go, NULL, (size_t)hold};
  Texts about;
  if (read_note(ctx, arena_printf(ctx->arena, "%s/" ABOUT, entry), &about) &&
      about.count == ABOUT_COUNT && !strcmp(about.items[ABOUT_KEY], key) &&
      !strcmp(about.items[ABOUT_DIGEST], digest_of_entry(cache, entry, key))) {
    touch_item(entry);
    return file_in(ctx, entry, key, ".so");
  }
  ctx->cleanups.items[cleanup] = (Cleanup){0};
  close(hold);
  remove_item(entry);
  return NULL;
}

/// Unless it has become an entry, it is removed when the context ends. NULL if there is no room.
static const char *begin_draft(const Cache *cache) {
  char *draft = (char *)cache_path(cache, DRAFT "XXXXXX");
  Cleanup *cleanup = context_defer(cache->ctx);
  int hold = mkdtemp(draft) ? hold_item(draft) : -1;
  if (hold < 0) return NULL;
  *cleanup = (Cleanup){remove_draft, draft, (size_t)hold};
  return draft;
}

/// What goes wrong once the module is lowered, such as a full disk, is the cache's own trouble.
static bool fill_draft(cairn_module *module, const char *artifact) {
  Context *ctx = module->op->ctx;
  hold_failure(ctx);
  bool is_written = cairn_module_emit_file(module, "shared", artifact);
  if (module->is_lowered && ctx->error.fault != FAULT_BUG && !ctx->arena->exhausted)
    ctx->failed = false;
  release_failure(ctx);
  return is_written;
}

static bool describe_draft(const Request *r, const char *draft, const char *key) {
  char real[PATH_MAX];
  const char *about[ABOUT_COUNT] = {
      [ABOUT_KEY] = key,
      [ABOUT_DIGEST] = digest_of_entry(&r->cache, draft, key),
      [ABOUT_MODEL] = r->path && realpath(r->path, real) ? real : "",
      [ABOUT_OPTIONS] = r->options->record ? r->options->record : "",
  };
  Context *ctx = r->cache.ctx;
  return write_note(ctx, arena_printf(ctx->arena, "%s/" ABOUT, draft),
                    (Texts){.items = about, .count = ABOUT_COUNT});
}

/// Trimming looks at every item, so a small entry brings it on only by a chance that goes with its
/// size: once, on average, for each 1/1024 of the limit that is added.
static bool is_time_to_trim(const Cache *cache, const char *key, uint64_t size) {
  uint64_t draw = strtoull(key + strlen(key) - 8, NULL, 16);
  return (double)size * 1024 >= (double)cache->limit * (double)draw / UINT32_MAX;
}

static const char *make_entry(const Request *r, const char *first) {
  const Cache *cache = &r->cache;
  Context *ctx = cache->ctx;
  const char *draft = begin_draft(cache);
  if (!draft) return NULL;
  ctx->files_read = (FilesRead){0};
  cairn_module *module = r->bytes ? cairn_module_load_memory(r->options, r->bytes, r->size, r->path)
                                  : cairn_module_load_file(r->options, r->path);
  if (!module) return NULL;
  FilesRead read = ctx->files_read;
  Texts files = other_files(r, read);
  const char *key = second_key(r, first, files);
  if (!key) return NULL;
  write_note(ctx, cache_path(cache, first), files);
  const char *artifact = find_entry(cache, key);
  if (artifact) return artifact;

  artifact = file_in(ctx, draft, key, ".so");
  if (!fill_draft(module, artifact)) return NULL;
  // Where the draft cannot become the entry, as when another process was first, it serves as it is.
  uint64_t size = item_size(draft);
  const char *again = r->bytes ? first : first_key(r), *entry = cache_path(cache, key);
  if (size > cache->limit || !again || strcmp(again, first) != 0 || !are_unchanged(ctx, read) ||
      !describe_draft(r, draft, key) || rename(draft, entry) != 0)
    return artifact;
  if (is_time_to_trim(cache, key, size)) cache_trim(cache);
  return file_in(ctx, entry, key, ".so");
}

const char *cairn_cache_artifact(const cairn_options *options, const char *path, const void *bytes,
                                 size_t size) {
  ENTER(CONTEXT_OF(options), NULL);
  Context *ctx = options->ctx;
  Request r = {.options = options, .path = path, .bytes = bytes, .size = size};
  if (ctx->failed || !(path || bytes) || !is_cacheable(options) || cache_open(ctx, &r.cache) ||
      !r.cache.limit)
    return NULL;
  r.folder = path ? arena_copy_text(ctx->arena, path, (size_t)(basename(path) - path)) : "";
  const char *first = first_key(&r);
  if (!first) return NULL;
  Texts files;
  bool is_known = read_note(ctx, cache_path(&r.cache, first), &files);
  const char *key = is_known ? second_key(&r, first, files) : NULL;
  const char *artifact = key ? find_entry(&r.cache, key) : NULL;
  return artifact ? artifact : make_entry(&r, first);
}
