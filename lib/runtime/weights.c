// A weights file is mapped read-only, so processes share its pages and loading reads none of them.

#include "runtime/weights.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/checksum.h"
#include "runtime/format.h"
#include "runtime/reason.h"
#include "runtime/system.h"

static int open_beside(const char *neighbour, const char *name) {
  const char *base = neighbour;
  for (const char *slash; (slash = strpbrk(base, FOLDER_SEPARATORS));) base = slash + 1;
  char *path;
  if (asprintf(&path, "%.*s%s", (int)(base - neighbour), neighbour, name) < 0) return -1;
  int file = cairn_file_open(path), cause = errno;
  free(path);
  errno = cause;
  return file;
}

/// The artifact may be reached through a link, and the two files may have been moved into one
/// folder.
static int open_weights(const char *artifact_path, const char *name) {
  char *real = cairn_real_path(artifact_path);
  const char *slash = strrchr(name, '/');
  int file = open_beside(real ? real : artifact_path, name);
  if (file < 0 && errno == ENOENT) file = open_beside(artifact_path, slash ? slash + 1 : name);
  int cause = errno;
  free(real);
  errno = cause;
  return file;
}

static bool check_file(int file, const cairn_description *description, cairn_reason *why) {
  struct {
    char magic[MAGIC_SIZE];
    uint64_t stamp;
  } header;
  uint64_t found;
  const char *name = description->weights_file;
  uint64_t size = WEIGHTS_HEADER_SIZE + description->weight_bytes;
  if (!cairn_file_size(file, &found) || !cairn_read_at(file, &header, sizeof header, 0) ||
      memcmp(header.magic, WEIGHTS_MAGIC, MAGIC_SIZE) != 0)
    return cairn_explain(why, "its weights file '%s' is cut short, or is no weights file", name);
  if (header.stamp != description->weights_stamp)
    return cairn_explain(why,
                         "its weights file '%s' is from another compile\n"
                         "  use the two files that one `cairn compile` wrote",
                         name);
  if (found == size) return true;
  return cairn_explain(why, "its weights file '%s' is %s: it has %" PRIu64 " bytes, not %" PRIu64,
                       name, found < size ? "cut short" : "too long", found, size);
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
    model->weights = cairn_map_file(file, model->weights_size);
    if (!model->weights)
      cairn_explain(why, "its weights file '%s' cannot be mapped: %s", name, strerror(errno));
  }
  cairn_file_close(file);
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
