// The command line: what each command accepts, its parser and its help.
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "cairn/compiler.h"
#include "message.h"

typedef struct Arguments Arguments;

/// A list for `Command.options`.
#define OPTIONS(...) ((const cairn_option_info[]){__VA_ARGS__, {0}})

/// The name of the setting that holds a flag such as `--cse`, without its dashes.
#define PASS_FLAG "pass"

typedef struct Command {
  const char *name, *operand;
  const char *summary;              // one line
  const char *details;              // whole lines, ending with examples
  const cairn_option_info *options; // its own. Every command also takes the compiler's
  const char *listed;               // one of those, which several values may follow
  bool is_opt; // a program by itself, which needs no file, and takes an unknown flag for a pass
  bool takes_no_model; // so its operand may be left out, and its help has no compile options
  bool (*run)(const Arguments *arguments, Problem *problem);
} Command;

/// One use of an option.
typedef struct Setting {
  const char *name;  // without dashes
  const char *value; // NULL for a flag
  bool is_for_compiler;
} Setting;

/// Borrows the words that it was parsed from.
struct Arguments {
  const char *path; // of the model or the artifact
  bool wants_help;
  Setting *settings; // in the order given
  int setting_count;
};

/// `words` are those after the command's name. Release the arguments even after a failure.
bool arguments_parse(Arguments *arguments, const Command *command, int count, char **words,
                     Problem *problem);
/// A copy with more settings at its end.
bool arguments_extend(Arguments *copy, const Arguments *arguments, const Setting *more, int count,
                      Problem *problem);
void arguments_release(Arguments *arguments);

bool option_given(const Arguments *arguments, const char *name);
/// The last value given, or `otherwise`.
const char *option_value(const Arguments *arguments, const char *name, const char *otherwise);
/// For an option that repeats: its next value from `*position`, which starts at 0; then NULL.
const char *option_next(const Arguments *arguments, const char *name, int *position);
/// A whole number from 1 to `most`, or 0 if the option is not given.
bool option_count(const Arguments *arguments, const char *name, int most, int *count,
                  Problem *problem);

/// The command line's compile options.
cairn_options *options_of(cairn_context *context, const Arguments *arguments);

/// A decimal number, which may have spaces around it.
bool parse_integer(const char *text, int64_t *value);

void print_command_help(const Command *command);
