// All that the runtime asks of the operating system. The folder system/ has a file for each, and
// quota.c counts Linux's processors. Paths are UTF-8.
#pragma once

#include <stdatomic.h>

#include "cairn/runtime.h"

// --- Threads and waits

typedef struct Thread {
  void (*work)(void *data);
  void *data;
  uintptr_t handle;
} Thread;

/// The thread takes none of the program's signals. The structure must stay where it is.
bool cairn_thread_start(Thread *thread);
void cairn_thread_join(Thread *thread);
void cairn_thread_yield(void);
/// Sleeps if the word has that value. It may also return for no reason.
void cairn_wait_on(atomic_uint *word, unsigned value);
void cairn_wake_all(atomic_uint *word);
int64_t cairn_process_id(void);
/// On a clock that never goes back.
int64_t cairn_nanoseconds(void);

// --- Memory. Each gives NULL if there is none.

/// The size is a multiple of the alignment.
void *cairn_aligned_allocate(size_t alignment, size_t size);
void cairn_aligned_free(void *block);
/// Zeroed pages, huge ones if possible.
void *cairn_map_pages(uint64_t size);
/// Read-only, and shared with other processes. A failure sets errno.
void *cairn_map_file(int file, uint64_t size);
/// For either kind of mapping.
void cairn_unmap(void *start, uint64_t size);

// --- Files

#ifdef _WIN32
#define FOLDER_SEPARATORS "/\\"
#else
#define FOLDER_SEPARATORS "/"
#endif

/// For reading. -1, with errno, on failure. A pipe does not hold it up.
int cairn_file_open(const char *path);
void cairn_file_close(int file);
/// False unless it is a regular file.
bool cairn_file_size(int file, uint64_t *size);
/// False unless all the bytes were read.
bool cairn_read_at(int file, void *bytes, uint64_t size, uint64_t offset);
/// Absolute, with links followed and '/' between folders. From malloc, or NULL.
char *cairn_real_path(const char *path);

// --- Libraries

/// Loads the very file that is open as `file`, never one that had its path before or has it now.
void *cairn_library_load(const char *path, int file, cairn_reason *why);
/// PCRE2, from where the system keeps libraries. NULL if it is not there.
void *cairn_library_load_pcre2(void);
void *cairn_library_find(void *library, const char *name);
void cairn_library_close(void *library);

// --- Text

/// A locale with UTF-8, and with C's numbers if a thread can have its own. NULL on failure.
void *cairn_locale_create(void);
void cairn_locale_destroy(void *locale);
/// Makes it the thread's, and returns the one that was.
void *cairn_locale_use(void *locale);

enum { LONGEST_LETTER = 6 };
/// In that locale, writes the text's first letter at `*end` in upper or lower case, and moves
/// `*end` on. Returns the bytes that it read, or 0 if they are no UTF-8.
size_t cairn_change_case(const char *text, size_t length, bool to_upper, char **end);
