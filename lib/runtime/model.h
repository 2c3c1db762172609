// A loaded model, as the loader and the JIT make it.
#pragma once

#include "cairn/runtime.h"

/// Allocated with malloc. It owns its description, its code and its weights.
struct cairn_model {
  cairn_description *description;
  cairn_run_function *run;
  cairn_arena_size_function *arena_size;
  void *code;
  void (*unload)(void *code);
  void *weights; // a mapping in the layout of a weights file, or NULL if the code holds them
  uint64_t weights_size;
};

/// Whether this processor can run the model's code.
bool cairn_model_runs_here(const cairn_description *description, cairn_reason *why);
