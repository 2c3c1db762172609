// The commands, one to a file.
#pragma once

#include "arguments.h"

extern const Command compile_command, run_command, bench_command, inspect_command, verify_command,
    tune_command;
