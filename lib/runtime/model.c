// Reading and loading artifacts. The description is read from the file and checked before the
// dynamic linker sees it, so a foreign or damaged file never gets to run anything.

#include "runtime/model.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/cpu.h"
#include "runtime/format.h"
#include "runtime/reason.h"
#include "runtime/section.h"
#include "runtime/weights.h"

typedef struct Artifact {
  cairn_description *description;
  struct stat status;
  bool is_object;
} Artifact;

static cairn_description *read_section(int file, Section *section, cairn_reason *why) {
  switch (cairn_section_find(file, DESCRIPTION_SECTION, section)) {
  case SECTION_FOUND: break;
  case SECTION_DAMAGED: return cairn_explain(why, "the artifact is damaged or cut short");
  case SECTION_ABSENT: return cairn_explain(why, "it is native code, but not a Cairn artifact");
  case SECTION_NOT_CODE:
    return cairn_explain(why, "it is not a Cairn artifact\n  `cairn compile` makes one of a model");
  }
  uint64_t size = section->size;
  void *bytes = size < INT32_MAX ? malloc(size + 1) : NULL;
  cairn_description *description = bytes && cairn_read_at(file, bytes, size, section->offset)
                                       ? cairn_description_parse(bytes, size, why)
                                       : cairn_explain(why, "its description cannot be read");
  free(bytes);
  return description;
}

static Artifact read_artifact(const char *path, cairn_reason *why) {
  Artifact artifact = {0};
  Section section = {0};
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // a pipe must not hold us up
  if (file < 0 || fstat(file, &artifact.status) != 0)
    cairn_explain(why, "%s", strerror(errno));
  else if (!S_ISREG(artifact.status.st_mode))
    cairn_explain(why, "it is not a regular file");
  else
    artifact.description = read_section(file, &section, why);
  if (file >= 0) close(file);
  artifact.is_object = section.in_object;
  return artifact;
}

cairn_description *cairn_description_read(const char *path, cairn_reason *why) {
  cairn_reason cause;
  cairn_description *description = read_artifact(path, &cause).description;
  return description ? description : cairn_explain(why, "cannot read '%s': %s", path, cause.text);
}

bool cairn_model_runs_here(const cairn_description *description, cairn_reason *why) {
  if (strcmp(description->triple, PORTABLE_TARGET) == 0) return true;
  if (!cairn_cpu_runs_triple(description->triple))
    return cairn_explain(why, "it is compiled for %s, which this machine is not",
                         description->triple);
  CpuWords here = cairn_cpu_probe();
  const char *missing = cairn_cpu_find_missing(description->triple, description->features, &here);
  if (!missing) return true;
  missing += *missing == '+';
  return cairn_explain(why,
                       "it is compiled for the CPU %s and needs %.*s, which this processor lacks\n"
                       "  compile it on this machine, or with an older --cpu",
                       description->cpu, (int)strcspn(missing, ","), missing);
}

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

static void *find_export(const cairn_model *model, const char *suffix) {
  char *name;
  if (asprintf(&name, "%s_%s", model->description->name, suffix) < 0) return NULL;
  void *address = dlsym(model->code, name);
  free(name);
  return address;
}

static void close_library(void *library) { dlclose(library); }

static bool link_library(cairn_model *model, const char *path, const struct stat *checked,
                         cairn_reason *why) {
  char *name = name_for_linker(path, checked);
  if (!name) return cairn_explain(why, "%s", strerror(errno));
  model->code = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  model->unload = close_library;
  free(name);
  if (!model->code) return cairn_explain(why, "%s", dlerror());

  struct stat now;
  if (stat(path, &now) != 0 || now.st_ino != checked->st_ino || now.st_dev != checked->st_dev)
    return cairn_explain(why, "it was replaced while it was being loaded; try again");
  model->run = (cairn_run_function *)find_export(model, "run");
  model->arena_size = (cairn_arena_size_function *)find_export(model, "arena_size");
  if (!model->run || !model->arena_size) return cairn_explain(why, "it lacks a model's functions");
  return true;
}

static bool load(cairn_model *model, const char *path, cairn_reason *why) {
  Artifact artifact = read_artifact(path, why);
  model->description = artifact.description;
  if (!artifact.description) return false;
  if (artifact.is_object)
    return cairn_explain(why, "it is an object file, to link into a program\n"
                              "  compile the model with --emit shared to load it");
  return cairn_model_runs_here(model->description, why) &&
         (!*model->description->weights_file || cairn_weights_map(model, path, why)) &&
         link_library(model, path, &artifact.status, why);
}

cairn_model *cairn_model_load(const char *path, cairn_reason *why) {
  cairn_reason cause = {"out of memory"};
  cairn_model *model = calloc(1, sizeof *model);
  if (model && load(model, path, &cause)) return model;
  cairn_model_destroy(model);
  return cairn_explain(why, "cannot load '%s': %s", path, cause.text);
}

void cairn_model_destroy(cairn_model *model) {
  if (!model) return;
  if (model->code) model->unload(model->code);
  if (model->weights) munmap(model->weights, model->weights_size);
  cairn_description_destroy(model->description);
  free(model);
}

const cairn_description *cairn_model_description(const cairn_model *model) {
  return model->description;
}
