// Reading and loading artifacts. The description is read from the file and checked before the
// dynamic linker sees it, so a foreign or damaged file never gets to run anything.

#include "runtime/model.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/cpu.h"
#include "runtime/format.h"
#include "runtime/reason.h"
#include "runtime/section.h"
#include "runtime/system.h"
#include "runtime/weights.h"

typedef struct Artifact {
  cairn_description *description;
  int file; // open, unless there is no description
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
  uint64_t size;
  int file = cairn_file_open(path);
  if (file < 0)
    cairn_explain(why, "%s", strerror(errno));
  else if (!cairn_file_size(file, &size))
    cairn_explain(why, "it is not a regular file");
  else
    artifact.description = read_section(file, &section, why);
  if (file >= 0 && !artifact.description) cairn_file_close(file);
  artifact.file = file;
  artifact.is_object = section.in_object;
  return artifact;
}

cairn_description *cairn_description_read(const char *path, cairn_reason *why) {
  cairn_reason cause;
  Artifact artifact = read_artifact(path, &cause);
  if (!artifact.description) return cairn_explain(why, "cannot read '%s': %s", path, cause.text);
  cairn_file_close(artifact.file);
  return artifact.description;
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

static void *find_export(const cairn_model *model, const char *suffix) {
  char *name;
  if (asprintf(&name, "%s_%s", model->description->name, suffix) < 0) return NULL;
  void *address = cairn_library_find(model->code, name);
  free(name);
  return address;
}

static bool link_library(cairn_model *model, const char *path, int file, cairn_reason *why) {
  model->code = cairn_library_load(path, file, why);
  model->unload = cairn_library_close;
  if (!model->code) return false;
  model->run = (cairn_run_function *)find_export(model, "run");
  model->arena_size = (cairn_arena_size_function *)find_export(model, "arena_size");
  if (!model->run || !model->arena_size) return cairn_explain(why, "it lacks a model's functions");
  return true;
}

static bool load(cairn_model *model, const char *path, Artifact artifact, cairn_reason *why) {
  model->description = artifact.description;
  if (artifact.is_object)
    return cairn_explain(why, "it is an object file, to link into a program\n"
                              "  compile the model with --emit shared to load it");
  return cairn_model_runs_here(model->description, why) &&
         (!*model->description->weights_file || cairn_weights_map(model, path, why)) &&
         link_library(model, path, artifact.file, why);
}

cairn_model *cairn_model_load(const char *path, cairn_reason *why) {
  cairn_reason cause = {"out of memory"};
  cairn_model *model = calloc(1, sizeof *model);
  Artifact artifact = model ? read_artifact(path, &cause) : (Artifact){0};
  bool is_loaded = artifact.description && load(model, path, artifact, &cause);
  if (artifact.description) cairn_file_close(artifact.file);
  if (is_loaded) return model;
  cairn_model_destroy(model);
  return cairn_explain(why, "cannot load '%s': %s", path, cause.text);
}

void cairn_model_destroy(cairn_model *model) {
  if (!model) return;
  if (model->code) model->unload(model->code);
  if (model->weights) cairn_unmap(model->weights, model->weights_size);
  cairn_description_destroy(model->description);
  free(model);
}

const cairn_description *cairn_model_description(const cairn_model *model) {
  return model->description;
}
