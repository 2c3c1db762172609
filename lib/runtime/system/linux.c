#include "runtime/system.h"

#ifndef _WIN32

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <locale.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

#include "runtime/reason.h"

// --- Threads and waits

static void *run_thread(void *data) {
  const Thread *thread = data;
  thread->work(thread->data);
  return NULL;
}

bool cairn_thread_start(Thread *thread) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before); // the new thread inherits it
  pthread_t handle;
  bool started = pthread_create(&handle, NULL, run_thread, thread) == 0;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (started) thread->handle = (uintptr_t)handle;
  return started;
}

void cairn_thread_join(Thread *thread) { pthread_join((pthread_t)thread->handle, NULL); }
void cairn_thread_yield(void) { sched_yield(); }

void cairn_wait_on(atomic_uint *word, unsigned value) {
  syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL, NULL, 0);
}

void cairn_wake_all(atomic_uint *word) {
  syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

int64_t cairn_process_id(void) { return getpid(); }

int64_t cairn_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * (int64_t)1000000000 + now.tv_nsec;
}

// --- Memory

void *cairn_aligned_allocate(size_t alignment, size_t size) {
  return aligned_alloc(alignment, size);
}
void cairn_aligned_free(void *block) { free(block); }

static size_t round_size(size_t size, size_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

/// The block starts on a huge page but ends on a small one, so it takes no more than its size.
void *cairn_map_pages(uint64_t size) {
  enum { HUGE_PAGE = 2 << 20 };
  size = round_size(size, (size_t)sysconf(_SC_PAGESIZE));
  char *wide =
      mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (wide == MAP_FAILED) return NULL;
  size_t before = round_size((uintptr_t)wide, HUGE_PAGE) - (uintptr_t)wide;
  if (before) munmap(wide, before);
  munmap(wide + before + size, HUGE_PAGE - before);
  madvise(wide + before, size, MADV_HUGEPAGE);
  return wide + before;
}

void *cairn_map_file(int file, uint64_t size) {
  void *start = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
  return start == MAP_FAILED ? NULL : start;
}

void cairn_unmap(void *start, uint64_t size) { munmap(start, size); }

// --- Files

int cairn_file_open(const char *path) { return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); }
void cairn_file_close(int file) { close(file); }

bool cairn_file_size(int file, uint64_t *size) {
  struct stat status;
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode)) return false;
  *size = (uint64_t)status.st_size;
  return true;
}

bool cairn_read_at(int file, void *bytes, uint64_t size, uint64_t offset) {
  for (uint64_t done = 0; done < size;) {
    ssize_t count = pread(file, (char *)bytes + done, size - done, (off_t)(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    done += (uint64_t)count;
  }
  return true;
}

char *cairn_real_path(const char *path) { return realpath(path, NULL); }

// --- Libraries

/// The dynamic linker hands back whatever it has loaded under a name, even once the file has been
/// replaced. So the name spells out the file's identity, as a run of "//" and "/." before the path.
static char *name_for_linker(const char *path, const struct stat *status) {
  char identity[2 * 128 + 1] = "", *end = identity;
  for (int bit = 0; bit < 128; bit++) {
    uint64_t word = bit % 2 ? status->st_dev : status->st_ino;
    *end++ = '/';
    *end++ = word >> bit / 2 & 1 ? '.' : '/';
  }
  while (end > identity && end[-1] == '/') *--end = 0;
  char *real = realpath(path, NULL), *name = NULL;
  if (real && asprintf(&name, "%s%s", identity, real) < 0) name = NULL;
  free(real);
  return name;
}

void *cairn_library_load(const char *path, int file, cairn_reason *why) {
  struct stat checked, now;
  char *name = fstat(file, &checked) == 0 ? name_for_linker(path, &checked) : NULL;
  if (!name) return cairn_explain(why, "%s", strerror(errno));
  void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  free(name);
  if (!library) return cairn_explain(why, "%s", dlerror());
  if (stat(path, &now) == 0 && now.st_ino == checked.st_ino && now.st_dev == checked.st_dev)
    return library;
  dlclose(library);
  return cairn_explain(why, "it was replaced while it was being loaded; try again");
}

void *cairn_library_load_pcre2(void) { return dlopen("libpcre2-8.so.0", RTLD_NOW | RTLD_LOCAL); }
void *cairn_library_find(void *library, const char *name) { return dlsym(library, name); }
void cairn_library_close(void *library) { dlclose(library); }

// --- Text

void *cairn_locale_create(void) {
  locale_t locale = newlocale(LC_ALL_MASK, "C.UTF-8", NULL);
  return locale ? locale : newlocale(LC_ALL_MASK, "C", NULL);
}

void cairn_locale_destroy(void *locale) { freelocale(locale); }
void *cairn_locale_use(void *locale) { return uselocale(locale); }

size_t cairn_change_case(const char *text, size_t length, bool to_upper, char **end) {
  wchar_t letter = (wchar_t)*text;
  size_t used = (unsigned char)*text < 0x80 ? 1 : mbrtowc(&letter, text, length, &(mbstate_t){0});
  if (used > length) return 0;
  wint_t changed = to_upper ? towupper((wint_t)letter) : towlower((wint_t)letter);
  if (changed < 0x80)
    *(*end)++ = (char)changed;
  else
    *end += wcrtomb(*end, (wchar_t)changed, &(mbstate_t){0});
  return used;
}

#endif
