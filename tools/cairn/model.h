// The file that a command names: a model, which is compiled first, or an artifact.
#pragma once

#include "arguments.h"
#include "cairn/compiler.h"
#include "cairn/runtime.h"

/// By its content, except that a file named .onnx never is: loading an artifact runs its code.
bool is_artifact(const char *path);

typedef bool ModuleAction(cairn_module *module, void *data);

/// Loads the model under the command line's compile options, and acts on it.
bool with_module(const Arguments *arguments, ModuleAction *action, void *data, Problem *problem);

typedef struct Model {
  const cairn_description *description;
  int64_t *sizes; // one for each symbol, as --dim gives it, or else NO_SIZE
  cairn_model *code;
  cairn_description *read_description; // in place of `code`
} Model;

enum { NO_SIZE = -1, MOST_THREADS = 1024 };

/// Close the model even after a failure.
bool model_open(Model *model, const Arguments *arguments, Problem *problem);
/// The same, but an artifact is only read, so it may be for any target and cannot be run.
bool model_open_description(Model *model, const Arguments *arguments, Problem *problem);
void model_close(Model *model);

/// Gives each symbol that has NO_SIZE the size nearest to 1 that it may have, with a note.
void model_assume_sizes(Model *model);
