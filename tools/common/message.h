// What goes wrong, and how it is put to the user on standard error.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "cairn/compiler.h"

#define PRINTF_LIKE(format_at, values_at) __attribute__((format(printf, format_at, values_at)))

/// The program's exit status.
typedef enum Status { DONE = 0, REFUSED = 1, MISUSED = 2, BUG = 70 } Status;

/// Why a command stopped. A function that takes one fills it in when it returns false.
typedef struct Problem {
  Status status;
  bool is_complete; // the text is the compiler's, which has its own "error: "
  char text[16384];
} Problem;

// These return false, for `return refuse(...)`.

/// The model or its input is at fault.
bool refuse(Problem *problem, const char *pattern, ...) PRINTF_LIKE(2, 3);
/// The command line is at fault.
bool misuse(Problem *problem, const char *pattern, ...) PRINTF_LIKE(2, 3);
bool out_of_memory(Problem *problem);
bool prepend(Problem *problem, const char *pattern, ...) PRINTF_LIKE(2, 3);
bool append(Problem *problem, const char *pattern, ...) PRINTF_LIKE(2, 3);
void adopt_diagnostic(Problem *problem, const cairn_diagnostic *diagnostic);

/// Prints the problem, if there is one, and gives its status.
Status report(const Problem *problem);
void note(const char *pattern, ...) PRINTF_LIKE(1, 2);

/// A line that the next one replaces, on a terminal only.
void progress(const char *pattern, ...) PRINTF_LIKE(1, 2);

/// The search for what a mistyped word was meant to be. Start one as `{.typed = word}`.
typedef struct Guess {
  const char *typed;
  const char *best; // NULL while nothing is near enough
  size_t distance;
} Guess;

void guess_consider(Guess *guess, const char *candidate);
/// Appends "did you mean", with `prefix` before the word, if there is a guess. Returns false.
bool append_guess(Problem *problem, const Guess *guess, const char *prefix);
