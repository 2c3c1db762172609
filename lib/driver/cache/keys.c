// What keys are made of. They follow contents, so a model that was copied is found again. A large
// file is read only once: its digest is noted under its inode, its size and its times.
#include <elf.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "driver/cache/cache.h"
#include "runtime/cpu.h"

enum { KEY_SIZE = 20, PIECE = 1 << 20, WORTH_NOTING = 256 << 10 };

static const char *digest_of(Context *ctx, Blobs blobs) {
  unsigned char digest[DIGEST_SIZE];
  digest_blobs(blobs, digest);
  Text text = {.arena = ctx->arena};
  for (int k = 0; k < KEY_SIZE; k++) text_printf(&text, "%02x", digest[k]);
  return text_string(&text);
}

const char *digest_of_texts(Context *ctx, Texts texts) {
  Blobs pieces = {0};
  FOR_EACH (text, texts) add_piece(ctx, &pieces, text, strlen(text) + 1, 0);
  return digest_of(ctx, pieces);
}

static void add_digest(Context *ctx, Texts *digests, const void *bytes, size_t size) {
  Blobs piece = {0};
  add_piece(ctx, &piece, bytes, size, 0);
  PUSH(ctx->arena, *digests, digest_of(ctx, piece));
}

/// Piece by piece, as a file's is.
const char *digest_of_bytes(Context *ctx, const void *bytes, size_t size) {
  Texts digests = {0};
  for (size_t at = 0; at < size; at += PIECE)
    add_digest(ctx, &digests, (const char *)bytes + at, size - at < PIECE ? size - at : PIECE);
  return digest_of_texts(ctx, digests);
}

// --- Files

static void close_file(void *file) { (void)fclose(file); }

/// By reading, as a mapping would count against the process's memory, and fault if the file shrank.
static const char *read_digest(Context *ctx, FILE *file) {
  const Blob *room = blob_allocate(ctx, NULL, PIECE);
  if (!room) return NULL;
  Texts digests = {0};
  for (size_t size; !feof(file) && !ferror(file);)
    if ((size = fread((void *)room->bytes, 1, PIECE, file)))
      add_digest(ctx, &digests, room->bytes, size);
  return ferror(file) ? NULL : digest_of_texts(ctx, digests);
}

/// A file's times advance by ticks. Only once the tick of its last change is over does any further
/// change show. A file system with whole seconds is not waited for.
static bool await_next_tick(struct timespec changed) {
  const double tick = 0.02, coarse_tick = 2.5;
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  double age = (double)(now.tv_sec - changed.tv_sec) + (now.tv_nsec - changed.tv_nsec) * 1e-9;
  if (!changed.tv_nsec || age < 0) return age > coarse_tick;
  return age >= tick || usleep((useconds_t)((tick - age) * 1e6)) == 0;
}

const char *digest_of_file(const Cache *cache, const char *path) {
  Context *ctx = cache->ctx;
  struct stat status;
  if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) return NULL;
  FILE *file = fopen(path, "re");
  if (!file) return NULL;
  DEFER(close_file, file);
  if (fstat(fileno(file), &status) != 0) return NULL;
  if (status.st_size < WORTH_NOTING) return read_digest(ctx, file);

  const char *version = file_version(ctx, &status);
  const char *note = cache_path(cache, digest_of_texts(ctx, LIST_OF(Texts, const char *, version)));
  Texts noted;
  if (read_note(ctx, note, &noted) && noted.count == 2 && !strcmp(noted.items[0], version))
    return noted.items[1];
  bool is_settled = await_next_tick(status.st_ctim);
  const char *digest = read_digest(ctx, file);
  // The note must not outlast the contents in a power cut. A read-only image has nothing to sync.
  if (digest && is_settled && (fdatasync(fileno(file)) == 0 || errno == EINVAL || errno == EROFS))
    write_note(ctx, note, LIST_OF(Texts, const char *, version, digest));
  return digest;
}

// --- The machine

static bool holds_this_code(const struct dl_phdr_info *object) {
  uintptr_t here = (uintptr_t)holds_this_code - object->dlpi_addr;
  for (const Elf64_Phdr *p = object->dlpi_phdr; p < object->dlpi_phdr + object->dlpi_phnum; p++)
    if (p->p_type == PT_LOAD && here - p->p_vaddr < p->p_memsz) return true;
  return false;
}

/// The linker's hash of all our code, which tells two builds of one version apart.
static int find_build_id(struct dl_phdr_info *object, size_t size, void *result) {
  (void)size;
  if (!holds_this_code(object)) return 0;
  for (const Elf64_Phdr *p = object->dlpi_phdr; p < object->dlpi_phdr + object->dlpi_phnum; p++) {
    const char *at = (const char *)(object->dlpi_addr + p->p_vaddr), *end = at + p->p_memsz;
    while (p->p_type == PT_NOTE && at + sizeof(Elf64_Nhdr) <= end) {
      const Elf64_Nhdr *note = (const Elf64_Nhdr *)at;
      const char *name = at + sizeof *note, *contents = name + ((note->n_namesz + 3) & ~3U);
      if (note->n_type == NT_GNU_BUILD_ID && !strcmp(name, ELF_NOTE_GNU))
        *(Blob *)result = (Blob){.bytes = contents, .size = note->n_descsz};
      at = contents + ((note->n_descsz + 3) & ~3U);
    }
  }
  return 1;
}

/// The lines of /proc/cpuinfo that name the first processor's make, on x86 and on Arm.
static void add_processor_make(Context *ctx, Texts *facts) {
  static const char *const starts[] = {"vendor_id", "cpu family", "model",
                                       "flags",     "CPU ",       "Features"};
  FILE *file = fopen("/proc/cpuinfo", "re");
  if (!file) return;
  DEFER(close_file, file);
  for (char line[8192]; fgets(line, sizeof line, file) && *line != '\n';)
    for (int k = 0; k < COUNT_OF(starts); k++)
      if (!strncmp(line, starts[k], strlen(starts[k])) && !strstr(line, "MHz"))
        PUSH(ctx->arena, *facts, arena_copy_text(ctx->arena, line, strlen(line)));
}

const char *digest_of_machine(Context *ctx) {
  Blob build = {0};
  dl_iterate_phdr(find_build_id, &build);
  if (!build.size) return NULL;
  Texts facts = {0};
  add_digest(ctx, &facts, build.bytes, build.size);
  CpuWords features = cairn_cpu_probe();
  add_digest(ctx, &facts, &features, sizeof features);
  long caches[] = {sysconf(_SC_LEVEL1_DCACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE)};
  add_digest(ctx, &facts, caches, sizeof caches);
  add_processor_make(ctx, &facts);
  return digest_of_texts(ctx, facts);
}
