#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "label.h"
#include "streams.h"

// --- Reading

static bool map_file(Contents *contents, int descriptor) {
  struct stat status;
  if (fstat(descriptor, &status) || !S_ISREG(status.st_mode)) return false;
  void *start = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (start == MAP_FAILED) return false;
  *contents = (Contents){{start, (size_t)status.st_size}, .is_mapped = true};
  return true;
}

bool contents_read(Contents *contents, const char *path, Problem *problem) {
  *contents = (Contents){0};
  FILE *file = fopen(path, "rbe");
  if (file && !map_file(contents, fileno(file)))
    contents->bytes.start = (unsigned char *)read_to_end(file, &contents->bytes.size);
  bool ok = contents->bytes.start || refuse(problem, "%s", strerror(errno));
  if (file) (void)fclose(file);
  return ok;
}

void contents_release(Contents *contents) {
  if (contents->is_mapped)
    munmap((void *)contents->bytes.start, contents->bytes.size);
  else
    free((void *)contents->bytes.start);
}

// --- Paths

bool is_folder(const char *path) {
  struct stat status;
  return !stat(path, &status) && S_ISDIR(status.st_mode);
}

bool is_same_file(const char *a, const char *b) {
  struct stat first, second;
  return !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

char *join_path(const char *folder, const char *name) {
  size_t length = strlen(folder);
  const char *slash = length && folder[length - 1] == '/' ? "" : "/";
  char *path;
  return asprintf(&path, "%s%s%s", folder, slash, name) < 0 ? NULL : path;
}

// --- Writing

static bool cannot_write(const char *path, int error, Problem *problem) {
  return refuse(problem, "cannot write '%s': %s", label(path).text, strerror(error));
}

bool staging_begin(Staging *staging, const char *folder, Problem *problem) {
  *staging = (Staging){.folder = join_path(folder, "")};
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &staging->signals);
  if (!staging->folder) return out_of_memory(problem);
  for (char *slash = staging->folder; (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    if (!is_folder(staging->folder)) {
      // Another process may be making the same folder.
      int error = mkdir(staging->folder, 0777) ? errno : 0;
      if (!error) staging->folders_made++;
      if (error && !is_folder(staging->folder))
        return refuse(problem, "cannot create the folder '%s': %s", label(staging->folder).text,
                      strerror(error));
    }
    *slash = '/';
  }
  return true;
}

bool staging_has(const Staging *staging, const char *name) {
  size_t folder_length = strlen(staging->folder);
  for (int i = 0; i < staging->count; i++)
    if (!strcmp(staging->files[i].path + folder_length, name)) return true;
  return false;
}

/// `mkstemp` would do, but for the file being left private to its owner.
static FILE *create_temporary(const Staging *staging, StagedFile *staged) {
  for (int attempt = staging->count;; attempt++) {
    char *path;
    if (asprintf(&path, "%s.cairn-%d-%d", staging->folder, (int)getpid(), attempt) < 0) return NULL;
    FILE *file = fopen(path, "wbx");
    if (file) {
      staged->temporary = path;
      return file;
    }
    free(path);
    if (errno != EEXIST) return NULL;
  }
}

bool staging_add(Staging *staging, const char *name, FileWriter *write, const void *data,
                 Problem *problem) {
  StagedFile *files = reallocarray(staging->files, (size_t)staging->count + 1, sizeof *files);
  if (!files) return out_of_memory(problem);
  staging->files = files;
  StagedFile *staged = &files[staging->count++];
  *staged = (StagedFile){.path = join_path(staging->folder, name)};
  if (!staged->path) return out_of_memory(problem);
  // This would otherwise show only at its renaming, when earlier files have been replaced.
  if (is_folder(staged->path)) return cannot_write(staged->path, EISDIR, problem);

  FILE *file = create_temporary(staging, staged);
  if (!file) return cannot_write(staged->path, errno, problem);
  bool ok = write(file, data, problem) ||
            prepend(problem, "cannot write '%s': ", label(staged->path).text);
  if (ok && ferror(file)) ok = cannot_write(staged->path, errno, problem);
  if (fclose(file) && ok) ok = cannot_write(staged->path, errno, problem);
  return ok;
}

bool staging_commit(Staging *staging, Problem *problem) {
  for (int i = 0; i < staging->count; i++) {
    StagedFile *staged = &staging->files[i];
    if (rename(staged->temporary, staged->path)) return cannot_write(staged->path, errno, problem);
    free(staged->temporary);
    staged->temporary = NULL;
  }
  staging->folders_made = 0;
  return true;
}

void staging_end(Staging *staging) {
  for (int i = 0; i < staging->count; i++) {
    if (staging->files[i].temporary) unlink(staging->files[i].temporary);
    free(staging->files[i].temporary);
    free(staging->files[i].path);
  }
  for (char *slash; staging->folders_made && (slash = strrchr(staging->folder, '/'));) {
    *slash = '\0';
    if (!rmdir(staging->folder)) staging->folders_made--;
  }
  free(staging->files);
  free(staging->folder);
  sigprocmask(SIG_SETMASK, &staging->signals, NULL);
}

bool write_file(const char *path, FileWriter *write, const void *data, Problem *problem) {
  const char *name = basename(path);
  char *folder = name > path ? strndup(path, (size_t)(name - path)) : strdup(".");
  if (!folder) return out_of_memory(problem);
  Staging staging;
  bool ok = staging_begin(&staging, folder, problem) &&
            staging_add(&staging, name, write, data, problem) && staging_commit(&staging, problem);
  staging_end(&staging);
  free(folder);
  return ok;
}
