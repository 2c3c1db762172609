// Running another program, with no shell, in a temporary folder of its own.
#pragma once

#include "ir/op.h"

typedef struct Command {
  Context *ctx;
  const char *folder;
  Texts words;
  Texts files; // to remove afterwards
} Command;

#define WORDS(...) LIST_OF(Texts, const char *, __VA_ARGS__)

/// After a failure, here or later, the functions below do nothing.
Command begin_command(Context *ctx);
void add_words(Command *command, Texts words);
void write_input(Command *command, const char *name, const void *bytes, size_t size);
/// The same, and adds the file's name to the words.
void add_file(Command *command, const char *name, const void *bytes, size_t size);
/// Runs the program, which must write the file "out", and returns that file's path. `title` is such
/// as "the linker", and `advice` is for when the program is missing.
const char *run_command(Command *command, const char *program, const char *title,
                        const char *advice);
/// Removes a Command's folder. It is for DEFER.
void end_command(void *data);
