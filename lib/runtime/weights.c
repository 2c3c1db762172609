// A weights file is mapped read-only, so processes share its pages and loading reads none of them.

#include "runtime/weights.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/checksum.h"
#include "runtime/format.h"
#include "runtime/reason.h"
#include "runtime/section.h"

static int open_beside(const char *neighbour, const char *name) {
  const char *slash = strrchr(neighbour, '/');
  char *path;
  if (asprintf(&path, "%.*s%s", slash ? (int)(slash + 1 - neighbour) : 0, neighbour, name) < 0)
    return -1;
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), cause = errno;
  free(path);
  errno = cause;
  return file;
}

/// The artifact may be reached through a link, and the two files may have been moved into one
/// folder.
static int open_weights(const char *artifact_path, const char *name) {
  char *real = realpath(artifact_path, NULL);
  const char *slash = strrchr(name, '/');
  int file = open_beside(real ? real : artifact_path, name), cause = errno;
  free(real);
  if (file >= 0 || cause != ENOENT) {
    errno = cause;
    return file;
  }
  return open_beside(artifact_path, slash ? slash + 1 : name);
}

static bool check_file(int file, const cairn_description *description, cairn_reason *why) {
  struct {
    char magic[MAGIC_SIZE];
    uint64_t stamp;
  } header;
  struct stat status;
  const char *name = description->weights_file;
  uint64_t size = WEIGHTS_HEADER_SIZE + description->weight_bytes;
  if (fstat(file, &status) != 0 || !cairn_read_at(file, &header, sizeof header, 0) ||
      memcmp(header.magic, WEIGHTS_MAGIC, MAGIC_SIZE) != 0)
    return cairn_explain(why, "its weights file '%s' is cut short, or is no weights file", name);
  if (header.stamp != description->weights_stamp)
    return cairn_explain(why,
                         "its weights file '%s' is from another compile\n"
                         "  use the two files that one `cairn compile` wrote",
                         name);
  if ((uint64_t)status.st_size == size) return true;
  return cairn_explain(why, "its weights file '%s' is %s: it has %" PRIu64 " bytes, not %" PRIu64,
                       name, (uint64_t)status.st_size < size ? "cut short" : "too long",
                       (uint64_t)status.st_size, size);
}

bool cairn_weights_map(cairn_model *model, const char *artifact_path, cairn_reason *why) {
  const char *name = model->description->weights_file;
  int file = open_weights(artifact_path, name);
  if (file < 0)
    return cairn_explain(why, "its weights file '%s' %s%s\n  keep it beside the artifact", name,
                         errno == ENOENT ? "is missing" : "cannot be read: ",
                         errno == ENOENT ? "" : strerror(errno));
  if (check_file(file, model->description, why)) {
    model->weights_size = WEIGHTS_HEADER_SIZE + model->description->weight_bytes;
    void *start = mmap(NULL, model->weights_size, PROT_READ, MAP_SHARED, file, 0);
    if (start == MAP_FAILED)
      cairn_explain(why, "its weights file '%s' cannot be mapped: %s", name, strerror(errno));
    else
      model->weights = start;
  }
  close(file);
  return model->weights;
}

cairn_status cairn_model_check_weights(const cairn_model *model, cairn_reason *why) {
  const char *file = model->weights;
  uint64_t checksum = 0;
  if (file) memcpy(&checksum, file + WEIGHTS_CHECKSUM_AT, sizeof checksum);
  if (!checksum) {
    cairn_explain(why, "the model has no weights file with a checksum");
    return CAIRN_BAD_ARGUMENT;
  }
  if (checksum == stored_checksum(XXH3_64bits(file + WEIGHTS_HEADER_SIZE,
                                              model->weights_size - WEIGHTS_HEADER_SIZE)))
    return CAIRN_OK;
  cairn_explain(why,
                "the weights file '%s' is damaged: its bytes do not match its checksum\n"
                "  copy it again, or compile the model again",
                model->description->weights_file);
  return CAIRN_BAD_WEIGHTS;
}
