// What the files of cairn-opt share.
#pragma once

#include <stdio.h>

#include "cairn/compiler.h"

enum { EXIT_REFUSED = 1, EXIT_USAGE = 2, EXIT_BUG = 70 };

typedef struct Setting {
  const char *name, *value;
} Setting;

typedef struct Command {
  const char *input, *output; // NULL for the standard streams
  Setting *settings;          // for `cairn_options_set`
  int setting_count;
  char *pipeline; // from --pass-pipeline and the flags that name a pass
  bool has_level, split_input, verify_diagnostics;
  bool help, version, list_passes, print_pipeline;
} Command;

// command.c
/// Reports a mistake itself. Either way, the command must be released.
bool parse_command(int argc, char **argv, Command *command);
void release_command(Command *command);
void print_help(void);
void print_passes(cairn_context *context);

// expected.c
/// Compares the outcome with the text's `expected-error` comments, and reports any difference.
bool check_expected(const char *name, const char *text, size_t size, const cairn_diagnostic *error);
