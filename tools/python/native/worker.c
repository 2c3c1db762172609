// Compiles one model for the Python package. As a process of its own it can be stopped at once, it
// gives all of its memory back, and it keeps LLVM away from any other that the program has loaded.
//
//   cairn-worker FOLDER MODEL DESCRIPTOR [OPTION VALUE]...
//
// MODEL is a path. If DESCRIPTOR is not empty, the model is the contents of that open file, and
// MODEL is only its name, if anything. FOLDER is an empty one to work in. Each answer ends with a
// NUL, and its first letter tells its kind. After the last, it waits for a byte.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "cairn/cache.h"

enum { FOLDER = 1, MODEL, DESCRIPTOR, OPTIONS };
enum { COMPILING = 'C', ARTIFACT = 'A', ERROR = 'E' };

static void answer(int kind, const char *text) {
  printf("%c%s%c", kind, text, 0);
  (void)fflush(stdout);
}

/// NULL if the model is in a file of its own.
static const void *map_model(const char *descriptor, size_t *size) {
  if (!*descriptor) return NULL;
  int file = (int)strtol(descriptor, NULL, 10);
  struct stat status;
  if (fstat(file, &status) != 0 || !status.st_size) return "";
  void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, file, 0);
  if (bytes == MAP_FAILED) {
    answer(ERROR, "there is not enough memory to read the model");
    exit(1);
  }
  *size = (size_t)status.st_size;
  return bytes;
}

static void tell_of_compile(const char *stage, void *has_told) {
  if (!*(bool *)has_told) answer(COMPILING, stage);
  *(bool *)has_told = true;
}

static bool compile(const cairn_options *options, const char *name, const void *bytes, size_t size,
                    const char *path) {
  cairn_module *module = bytes ? cairn_module_load_memory(options, bytes, size, name)
                               : cairn_module_load_file(options, name);
  return cairn_module_emit_file(module, "shared", path);
}

int main(int count, char **words) {
  // A large model's weights file is named after the artifact, and must clash with no other.
  char *own;
  if (count < OPTIONS || asprintf(&own, "%s/%s.so", words[FOLDER], basename(words[FOLDER])) < 0)
    return 2;
  (void)signal(SIGXFSZ, SIG_IGN); // a file that grows past its limit is then a failed write
  cairn_context *context = cairn_context_create();
  cairn_options *options = cairn_options_create(context);
  for (int k = OPTIONS; k + 1 < count; k += 2) cairn_options_set(options, words[k], words[k + 1]);
  cairn_options_set_progress(options, tell_of_compile, &(bool){false});

  size_t size = 0;
  const void *bytes = map_model(words[DESCRIPTOR], &size);
  const char *name = bytes && !*words[MODEL] ? NULL : words[MODEL];
  const char *artifact = cairn_cache_artifact(options, name, bytes, size);
  if (!artifact && compile(options, name, bytes, size, own)) artifact = own;
  answer(artifact ? ARTIFACT : ERROR, artifact ? artifact : cairn_context_error(context)->text);
  (void)getchar(); // the cache keeps the artifact until it has been loaded
  cairn_context_destroy(context);
  free(own);
  return 0;
}
