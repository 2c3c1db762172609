// The commands, one to a file.
#pragma once

#include "arguments.h"

// clang-format off
#define INPUT_OPTIONS \
  {"input", "NAME=FILE", "one input, from a .npy file or a TensorProto .pb"}, \
  {"inputs", "PATH", "all inputs, from a .npz file or a folder of input_K.pb"}
#define THREADS_OPTION \
  {"threads", "N", "how many threads a call uses. Default: one per processor"}
#define JSON_OPTION {"json", NULL, "print one JSON object"}
// clang-format on

extern const Command compile_command, run_command, bench_command, inspect_command, verify_command,
    tune_command, cache_command;
