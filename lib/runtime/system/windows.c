// For Windows 10 and later.

#include "runtime/system.h"

#ifdef _WIN32

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <malloc.h>
#include <process.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include "runtime/reason.h"

// --- Threads and waits

static unsigned __stdcall run_thread(void *data) {
  const Thread *thread = data;
  thread->work(thread->data);
  return 0;
}

bool cairn_thread_start(Thread *thread) {
  enum { STACK_SIZE = 8 << 20 }; // as on Linux
  thread->handle =
      _beginthreadex(NULL, STACK_SIZE, run_thread, thread, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
  return thread->handle != 0;
}

void cairn_thread_join(Thread *thread) {
  WaitForSingleObject((HANDLE)thread->handle, INFINITE);
  CloseHandle((HANDLE)thread->handle);
}

void cairn_thread_yield(void) { SwitchToThread(); }

void cairn_wait_on(atomic_uint *word, unsigned value) {
  WaitOnAddress((void *)word, &value, sizeof value, INFINITE);
}

void cairn_wake_all(atomic_uint *word) { WakeByAddressAll((void *)word); }
int64_t cairn_process_id(void) { return GetCurrentProcessId(); }

int64_t cairn_nanoseconds(void) {
  const int64_t second = 1000000000;
  LARGE_INTEGER ticks, rate;
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&rate);
  return ticks.QuadPart / rate.QuadPart * second +
         ticks.QuadPart % rate.QuadPart * second / rate.QuadPart;
}

/// Those of the process's group, which has at most 64.
int32_t cairn_default_workers(void) {
  DWORD_PTR allowed, all;
  bool is_known = GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) && allowed;
  return is_known ? __builtin_popcountll(allowed) : (int32_t)GetActiveProcessorCount(0);
}

// --- Memory

void *cairn_aligned_allocate(size_t alignment, size_t size) {
  return _aligned_malloc(size, alignment);
}
void cairn_aligned_free(void *block) { _aligned_free(block); }

static HANDLE handle_of(int file) { return (HANDLE)_get_osfhandle(file); }

static void *map_view(HANDLE file, DWORD protection, DWORD access, uint64_t size) {
  HANDLE mapping = CreateFileMappingW(file, NULL, protection, size >> 32, (DWORD)size, NULL);
  void *start = mapping ? MapViewOfFile(mapping, access, 0, 0, size) : NULL;
  if (mapping) CloseHandle(mapping);
  if (!start) errno = ENOMEM;
  return start;
}

/// Huge pages would need a privilege that few accounts have.
void *cairn_map_pages(uint64_t size) {
  return map_view(INVALID_HANDLE_VALUE, PAGE_READWRITE, FILE_MAP_WRITE, size);
}

void *cairn_map_file(int file, uint64_t size) {
  return map_view(handle_of(file), PAGE_READONLY, FILE_MAP_READ, size);
}

void cairn_unmap(void *start, uint64_t size) {
  (void)size;
  UnmapViewOfFile(start);
}

// --- Files

enum { LONGEST_PATH = 32768 };

/// From malloc, or NULL with errno.
static wchar_t *widened(const char *path) {
  int length = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, NULL, 0);
  wchar_t *wide = length ? calloc((size_t)length, sizeof *wide) : NULL;
  if (wide) MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, length);
  if (!length) errno = EILSEQ;
  return wide;
}

int cairn_file_open(const char *path) {
  wchar_t *wide = widened(path);
  int file = wide ? _wopen(wide, _O_RDONLY | _O_BINARY | _O_NOINHERIT) : -1;
  free(wide);
  return file;
}

void cairn_file_close(int file) { _close(file); }

bool cairn_file_size(int file, uint64_t *size) {
  LARGE_INTEGER bytes;
  if (GetFileType(handle_of(file)) != FILE_TYPE_DISK || !GetFileSizeEx(handle_of(file), &bytes))
    return false;
  *size = (uint64_t)bytes.QuadPart;
  return true;
}

bool cairn_read_at(int file, void *bytes, uint64_t size, uint64_t offset) {
  OVERLAPPED place = {.Offset = (DWORD)offset, .OffsetHigh = offset >> 32};
  DWORD count;
  return offset <= INT64_MAX && ReadFile(handle_of(file), bytes, (DWORD)size, &count, &place) &&
         count == size;
}

/// From malloc, or NULL. It starts with \\?\, after which Windows takes neither '/' nor "..".
static wchar_t *path_of(int file) {
  wchar_t *path = calloc(LONGEST_PATH, sizeof *path);
  if (path && GetFinalPathNameByHandleW(handle_of(file), path, LONGEST_PATH, 0)) return path;
  free(path);
  return NULL;
}

char *cairn_real_path(const char *path) {
  int file = cairn_file_open(path);
  wchar_t *wide = file < 0 ? NULL : path_of(file);
  if (file >= 0) cairn_file_close(file);
  size_t size = wide ? 3 * wcslen(wide) + 1 : 0;
  char *real = wide ? calloc(size, 1) : NULL;
  if (real) {
    wide[2] = L'.'; // a prefix that leaves the rest to be tidied
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, real, (int)size, NULL, NULL);
    for (char *slash = real; (slash = strchr(slash, '\\'));) *slash = '/';
  }
  free(wide);
  return real;
}

// --- Libraries

/// In place of a time, Cairn's linker stamps a DLL with a hash of its contents.
static bool is_image_of(HMODULE library, int file) {
  LONG at = ((const IMAGE_DOS_HEADER *)library)->e_lfanew;
  const IMAGE_NT_HEADERS *loaded = (const void *)((const char *)library + at);
  IMAGE_NT_HEADERS stored;
  return cairn_read_at(file, &stored, sizeof stored, (uint64_t)at) &&
         stored.FileHeader.TimeDateStamp == loaded->FileHeader.TimeDateStamp;
}

/// Windows hands back whatever it has loaded from a path, even once the file has been replaced.
void *cairn_library_load(const char *path, int file, cairn_reason *why) {
  (void)path;
  wchar_t *real = path_of(file);
  size_t length = real ? wcslen(real) : 0;
  // Windows adds ".dll" to a name without a dot.
  if (real && !wcschr(wcsrchr(real, L'\\'), L'.') && length + 1 < LONGEST_PATH) real[length] = L'.';
  HMODULE library = real ? LoadLibraryExW(real, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS) : NULL;
  DWORD error = GetLastError();
  free(real);
  if (!library) return cairn_explain(why, "Windows refuses it with error %lu", error);
  if (is_image_of(library, file)) return library;
  FreeLibrary(library);
  return cairn_explain(why, "an earlier file of this name is still loaded\n"
                            "  destroy that model first, or give this file another name");
}

void *cairn_library_load_pcre2(void) {
  return LoadLibraryExW(L"libpcre2-8-0.dll", NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
}

void *cairn_library_find(void *library, const char *name) {
  return (void *)GetProcAddress(library, name);
}

void cairn_library_close(void *library) { FreeLibrary(library); }

// --- Text. MinGW's C library has one locale for the whole process, which is left as it is.

void *cairn_locale_create(void) {
  static char shared;
  return &shared;
}

void cairn_locale_destroy(void *locale) { (void)locale; }
void *cairn_locale_use(void *locale) { return locale; }

size_t cairn_change_case(const char *text, size_t length, bool to_upper, char **end) {
  unsigned char first = (unsigned char)*text;
  size_t used = first < 0x80 ? 1 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
  if (used > length) return 0;
  wchar_t letter[2], changed[2];
  int count = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, (int)used, letter, 2);
  if (count)
    count = LCMapStringW(LOCALE_INVARIANT, to_upper ? LCMAP_UPPERCASE : LCMAP_LOWERCASE, letter,
                         count, changed, 2);
  if (!count) return 0;
  *end += WideCharToMultiByte(CP_UTF8, 0, changed, count, *end, LONGEST_LETTER, NULL, NULL);
  return used;
}

#endif
