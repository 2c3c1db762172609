// A loaded model, as the loader and the JIT make it.
#pragma once

#include "cairn/runtime.h"

/// Allocated with malloc. It owns its description and its code.
struct cairn_model {
  cairn_description *description;
  cairn_run_function *run;
  cairn_arena_size_function *arena_size;
  void *code;
  void (*unload)(void *code);
};

/// Whether this processor can run the model's code.
bool cairn_model_runs_here(const cairn_description *description, cairn_reason *why);
