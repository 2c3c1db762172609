#include "ir/blob.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ALIGNMENT = 64, LARGEST_IN_ARENA = 4096 };

static Blob *blob_of(Context *ctx, const void *bytes, size_t size) {
  Blob *blob = NEW(ctx->arena, Blob);
  *blob = (Blob){.bytes = bytes, .size = size};
  return blob;
}

static void unmap(void *bytes, size_t size) { munmap(bytes, size); }

static Blob *own_mapping(Context *ctx, size_t size, int protection, int flags, int file) {
  Cleanup *cleanup = context_defer(ctx);
  void *bytes = mmap(NULL, size, protection, MAP_PRIVATE | flags, file, 0);
  if (bytes == MAP_FAILED) return NULL;
  *cleanup = (Cleanup){unmap, bytes, size};
  return blob_of(ctx, bytes, size);
}

static char *aligned_in_arena(Context *ctx, size_t size) {
  char *bytes = arena_allocate(ctx->arena, size + ALIGNMENT);
  return bytes + (-(uintptr_t)bytes & (ALIGNMENT - 1));
}

Blob *blob_copy(Context *ctx, const void *bytes, size_t size) {
  char *copy = aligned_in_arena(ctx, size);
  if (size) memcpy(copy, bytes, size);
  return blob_of(ctx, copy, size);
}

Blob *blob_allocate(Context *ctx, const Location *at, size_t size) {
  if (size <= LARGEST_IN_ARENA) return blob_of(ctx, aligned_in_arena(ctx, size), size);
  Blob *blob = own_mapping(ctx, size, PROT_READ | PROT_WRITE, MAP_ANONYMOUS, -1);
  if (!blob) fail(ctx, at, "there is not enough memory for a constant of %zu bytes", size);
  if (blob) madvise((void *)blob->bytes, size, MADV_HUGEPAGE); // filling it takes fewer faults
  return blob;
}

static Blob *read_stream(Context *ctx, int file) {
  Text contents = {.arena = ctx->arena};
  char piece[16384];
  for (ssize_t size; (size = read(file, piece, sizeof piece)) != 0;) {
    if (size < 0 && errno != EINTR) return NULL;
    if (size > 0) text_append_bytes(&contents, piece, (size_t)size);
  }
  return blob_of(ctx, text_string(&contents), contents.length);
}

const char *file_version(Context *ctx, const struct stat *status) {
  return arena_printf(ctx->arena, "%ju %ju %jd %jd.%ld %jd.%ld", (uintmax_t)status->st_dev,
                      (uintmax_t)status->st_ino, (intmax_t)status->st_size,
                      (intmax_t)status->st_mtim.tv_sec, status->st_mtim.tv_nsec,
                      (intmax_t)status->st_ctim.tv_sec, status->st_ctim.tv_nsec);
}

static Blob *map_open_file(Context *ctx, int file, const char *path) {
  struct stat status;
  if (fstat(file, &status)) return NULL;
  FileRead read = {arena_copy_text(ctx->arena, path, strlen(path)), file_version(ctx, &status)};
  PUSH(ctx->arena, ctx->files_read, read);
  if (S_ISCHR(status.st_mode) && !isatty(file)) return blob_of(ctx, "", 0); // it may never end
  if (!S_ISREG(status.st_mode) || !status.st_size) return read_stream(ctx, file);
  size_t size = (size_t)status.st_size;
  Blob *blob = own_mapping(ctx, size, PROT_READ, 0, file);
  if (!blob) return NULL;
  blob->file = arena_copy_text(ctx->arena, path, strlen(path));
  blob->is_mapped = true;
  return blob;
}

static void close_file(void *file) {
  int cause = errno;
  close(*(int *)file);
  errno = cause;
}

Blob *blob_map_file(Context *ctx, const char *path) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return NULL;
  DEFER(close_file, &file);
  return map_open_file(ctx, file, path);
}

Blob *blob_slice(Context *ctx, const Blob *whole, uint64_t offset, size_t size) {
  Blob *part = blob_of(ctx, whole->bytes ? (const char *)whole->bytes + offset : NULL, size);
  part->file = whole->file;
  part->is_mapped = whole->is_mapped;
  part->offset = whole->offset + offset;
  return part;
}

void blob_evict(const Blob *blob) {
  size_t before = (uintptr_t)blob->bytes % (size_t)sysconf(_SC_PAGESIZE);
  if (blob->is_mapped) madvise((char *)blob->bytes - before, before + blob->size, MADV_DONTNEED);
}
