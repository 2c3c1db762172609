// Where the cache is, who may write it, and what leaves it.
#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "driver/cache/cache.h"

// --- Opening it

/// NULL if it is empty.
static const char *variable(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

static bool read_limit(const char *text, uint64_t *limit) {
  static const char units[] = "KMGT";
  char *end;
  uint64_t number = strtoull(text, &end, 10);
  const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
  uint64_t factor = unit ? (uint64_t)1 << 10 * (unit - units + 1) : 1;
  return isdigit((unsigned char)*text) && !end[unit ? 1 : 0] &&
         !__builtin_mul_overflow(number, factor, limit);
}

static const char *find_home(Context *ctx) {
  const char *own = variable("CAIRN_CACHE_DIR"), *all = variable("XDG_CACHE_HOME");
  if (own) return own;
  if (all && *all == '/') return arena_printf(ctx->arena, "%s/cairn", all);
  return variable("HOME") ? arena_printf(ctx->arena, "%s/.cache/cairn", variable("HOME")) : NULL;
}

static void make_folders(Context *ctx, const char *path) {
  for (const char *end = path; *end;) {
    end = strchrnul(end + 1, '/');
    mkdir(arena_copy_text(ctx->arena, path, (size_t)(end - path)), 0700);
  }
}

/// Whether another user could put a folder in the place of one of ours that is in this one.
static bool lets_others_replace(const struct stat *status) {
  mode_t others = S_IWOTH | (status->st_gid == getegid() ? 0 : S_IWGRP);
  return (status->st_uid != geteuid() && status->st_uid != 0) ||
         ((status->st_mode & others) && !(status->st_mode & S_ISVTX));
}

const char *cache_open(Context *ctx, Cache *cache) {
  *cache = (Cache){.ctx = ctx};
  const char *limit = variable("CAIRN_CACHE_LIMIT"), *home = find_home(ctx);
  if (!read_limit(limit ? limit : "10G", &cache->limit)) {
    fail_as(ctx, FAULT_USAGE, NULL,
            "CAIRN_CACHE_LIMIT is '%s'; expected a size such as 500M or 20G, or 0 for no cache",
            limit);
    return ctx->error.message;
  }
  if (!home) return "neither CAIRN_CACHE_DIR nor HOME is set";
  const char *folder = cache->folder = arena_printf(ctx->arena, "%s/compiled-1", home);
  if (!cache->limit) return NULL;
  if (access(folder, F_OK) != 0) make_folders(ctx, folder);

  struct stat outer, inner;
  struct statvfs system;
  if (stat(home, &outer) != 0 || lstat(folder, &inner) != 0 || statvfs(folder, &system) != 0)
    return arena_printf(ctx->arena, "cannot make '%s'", folder);
  if (lets_others_replace(&outer) || !S_ISDIR(inner.st_mode) || inner.st_uid != geteuid() ||
      (inner.st_mode & (S_IWGRP | S_IWOTH)))
    return arena_printf(ctx->arena, "other users could put code into '%s'", folder);
  if (system.f_flag & ST_NOEXEC)
    return arena_printf(ctx->arena, "the file system of '%s' lets no code run", folder);
  return NULL;
}

const char *cache_path(const Cache *cache, const char *name) {
  return arena_printf(cache->ctx->arena, "%s/%s", cache->folder, name);
}

// --- Items

int hold_item(const char *path) {
  int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (folder >= 0) flock(folder, LOCK_SH);
  return folder;
}

bool remove_item(const char *path) {
  if (unlink(path) == 0 || errno == ENOENT) return true;
  DIR *folder = opendir(path);
  if (!folder) return false;
  int descriptor = dirfd(folder);
  bool is_held = flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  for (struct dirent *file; descriptor >= 0 && !is_held && (file = readdir(folder));)
    unlinkat(descriptor, file->d_name, 0);
  bool is_gone = !is_held && rmdir(path) == 0;
  closedir(folder);
  return is_gone;
}

void touch_item(const char *path) { utimensat(AT_FDCWD, path, NULL, 0); }

uint64_t item_size(const char *path) {
  struct stat status;
  uint64_t blocks = lstat(path, &status) == 0 ? (uint64_t)status.st_blocks : 0;
  DIR *folder = opendir(path);
  int descriptor = folder ? dirfd(folder) : -1;
  for (struct dirent *file; descriptor >= 0 && (file = readdir(folder));)
    if (fstatat(descriptor, file->d_name, &status, 0) == 0 && S_ISREG(status.st_mode))
      blocks += (uint64_t)status.st_blocks;
  if (folder) closedir(folder);
  return blocks * 512;
}

typedef struct Item {
  const char *path;
  uint64_t size;
  struct timespec used;
  bool is_draft;
} Item;

typedef VEC(Item) Items;

static int by_use(const void *first, const void *second) {
  struct timespec a = ((const Item *)first)->used, b = ((const Item *)second)->used;
  return a.tv_sec != b.tv_sec ? (a.tv_sec > b.tv_sec ? 1 : -1) : (int)(a.tv_nsec - b.tv_nsec);
}

static void close_folder(void *folder) { closedir(folder); }

/// The least recently used comes first.
static Items list_items(const Cache *cache, uint64_t *total) {
  Items items = {0};
  *total = 0;
  DIR *folder = opendir(cache->folder);
  if (!folder) return items;
  DEFER(close_folder, folder);
  for (struct dirent *file; (file = readdir(folder));) {
    const char *name = file->d_name, *path = cache_path(cache, name);
    struct stat status;
    if (!strcmp(name, ".") || !strcmp(name, "..") || lstat(path, &status) != 0) continue;
    Item item = {path, item_size(path), status.st_mtim, !strncmp(name, DRAFT, strlen(DRAFT))};
    PUSH(cache->ctx->arena, items, item);
    *total += item.size;
  }
  if (items.count) qsort(items.items, (size_t)items.count, sizeof(Item), by_use);
  return items;
}

void cache_trim(const Cache *cache) {
  uint64_t total;
  Items items = list_items(cache, &total);
  FOR_EACH (item, items)
    if (item.is_draft && remove_item(item.path)) total -= item.size;
  FOR_EACH (item, items)
    if (total > cache->limit && !item.is_draft && remove_item(item.path)) total -= item.size;
}

// --- The public functions

static bool open_or_fail(Context *ctx, Cache *cache) {
  const char *why = ctx->failed ? NULL : cache_open(ctx, cache);
  if (why) fail(ctx, NULL, "there is no cache: %s\n  CAIRN_CACHE_DIR names another folder", why);
  return !ctx->failed;
}

const cairn_cache_listing *cairn_cache_list(cairn_context *context) {
  ENTER(context, NULL);
  Cache cache;
  if (!open_or_fail(context, &cache)) return NULL;
  cairn_cache_listing *listing = NEW(context->arena, cairn_cache_listing);
  Items items = list_items(&cache, &listing->bytes);
  cairn_cache_entry *entries = NEW_ARRAY(context->arena, cairn_cache_entry, items.count);
  FOR_EACH (item, items) {
    Texts about;
    if (!item.is_draft &&
        read_note(context, arena_printf(context->arena, "%s/" ABOUT, item.path), &about) &&
        about.count == ABOUT_COUNT)
      entries[listing->entry_count++] = (cairn_cache_entry){
          about.items[ABOUT_MODEL], about.items[ABOUT_OPTIONS], item.size, item.used.tv_sec};
  }
  listing->folder = cache.folder;
  listing->limit = cache.limit;
  listing->entries = entries;
  return listing;
}

bool cairn_cache_clear(cairn_context *context) {
  ENTER(context, false);
  Cache cache;
  if (!open_or_fail(context, &cache)) return false;
  if (access(cache.folder, W_OK) != 0 && errno != ENOENT)
    return fail(context, NULL, "cannot clear '%s': %s", cache.folder, strerror(errno));
  cache.limit = 0;
  cache_trim(&cache);
  return true;
}
