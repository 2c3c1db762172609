// What a pass is. `pass_manager.h` runs them.
#pragma once

#include "ir/level.h"

typedef struct PassOption {
  const char *name;
  int64_t fallback; // options are integers; `{name}` alone means 1
  const char *help;
} PassOption;

enum { MAX_PASS_OPTIONS = 6 };

/// Runs a module's entry function, which takes only tensors of static shape and returns only such
/// tensors, on this machine. Fills `outputs` with one blob per result.
typedef bool Evaluator(Op *module, const Blob *const *inputs, const Blob **outputs);

typedef struct PassRun {
  Context *ctx;
  Op *module;
  int64_t options[MAX_PASS_OPTIONS]; // in the order in which the pass declares them
  Evaluator *evaluate;               // NULL if the driver has none
  const struct Pass *pass;
} PassRun;

/// A set of levels, such as AT(GRAPH) | AT(KERNEL).
typedef unsigned Levels;
#define AT(level) (1U << LEVEL_##level)
#define AT_ANY_LEVEL ((1U << LEVEL_COUNT) - 1)

typedef struct Pass {
  const char *name;
  const char *summary;
  Levels takes;
  Level leaves;    // where the pass lowers the module; else 0
  bool is_foreign; // an embedder wrote it, so its outcome is always verified
  PassOption options[MAX_PASS_OPTIONS];
  /// Reports a failure on the context.
  void (*run)(PassRun *run);
} Pass;
