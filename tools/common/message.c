#include "message.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "label.h"

enum { LONGEST_GUESS = 128 };

PRINTF_LIKE(2, 0) static void extend(Problem *problem, const char *pattern, va_list values) {
  size_t length = strlen(problem->text);
  (void)vsnprintf(problem->text + length, sizeof problem->text - length, pattern, values);
}

bool refuse(Problem *problem, const char *pattern, ...) {
  *problem = (Problem){.status = REFUSED};
  va_list values;
  va_start(values, pattern);
  extend(problem, pattern, values);
  va_end(values);
  return false;
}

bool misuse(Problem *problem, const char *pattern, ...) {
  *problem = (Problem){.status = MISUSED};
  va_list values;
  va_start(values, pattern);
  extend(problem, pattern, values);
  va_end(values);
  return false;
}

bool out_of_memory(Problem *problem) { return refuse(problem, "out of memory"); }

bool prepend(Problem *problem, const char *pattern, ...) {
  Problem inner = *problem;
  problem->text[0] = '\0';
  va_list values;
  va_start(values, pattern);
  extend(problem, pattern, values);
  va_end(values);
  return append(problem, "%s", inner.text);
}

bool append(Problem *problem, const char *pattern, ...) {
  va_list values;
  va_start(values, pattern);
  extend(problem, pattern, values);
  va_end(values);
  return false;
}

void adopt_diagnostic(Problem *problem, const cairn_diagnostic *diagnostic) {
  static const Status statuses[] = {
      [CAIRN_FAULT_INPUT] = REFUSED, [CAIRN_FAULT_USAGE] = MISUSED, [CAIRN_FAULT_BUG] = BUG};
  *problem = (Problem){.status = statuses[diagnostic->fault], .is_complete = true};
  append(problem, "%s", diagnostic->text);
}

static bool is_terminal(void) {
  const char *kind = getenv("TERM");
  return isatty(STDERR_FILENO) && !(kind && !strcmp(kind, "dumb"));
}

static void print_heading(const char *word, const char *colour) {
  const char *no_colour = getenv("NO_COLOR");
  if (is_terminal() && !(no_colour && *no_colour))
    fprintf(stderr, "\033[%sm%s:\033[0m ", colour, word);
  else
    fprintf(stderr, "%s: ", word);
}

Status report(const Problem *problem) {
  if (problem->status == DONE) return DONE;
  const char *text = problem->text, word[] = "error: ";
  bool has_word = problem->is_complete && !strncmp(text, word, strlen(word));
  if (has_word || !problem->is_complete) print_heading("error", "1;31");
  print_lines(stderr, has_word ? text + strlen(word) : text);
  fputc('\n', stderr);
  return problem->status;
}

void progress(const char *pattern, ...) {
  if (!is_terminal()) return;
  va_list values;
  va_start(values, pattern);
  fputs("\r\033[K", stderr);
  vfprintf(stderr, pattern, values);
  va_end(values);
}

void note(const char *pattern, ...) {
  va_list values;
  va_start(values, pattern);
  print_heading("note", "1;36");
  vfprintf(stderr, pattern, values);
  fputc('\n', stderr);
  va_end(values);
}

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

static bool same_letter(char a, char b) {
  return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/// How many letters must be added, dropped, changed or swapped with a neighbour.
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
  unsigned char edits[LONGEST_GUESS + 1][LONGEST_GUESS + 1];
  for (size_t i = 0; i <= a_length; i++) {
    for (size_t j = 0; j <= b_length; j++) {
      size_t best = i + j;
      if (i && j) {
        best = least(edits[i - 1][j], edits[i][j - 1]) + 1;
        best = least(best, edits[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
      }
      if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
        best = least(best, edits[i - 2][j - 2] + 1U);
      edits[i][j] = (unsigned char)best;
    }
  }
  return edits[a_length][b_length];
}

void guess_consider(Guess *guess, const char *candidate) {
  size_t typed_length = strlen(guess->typed), length = strlen(candidate);
  if (typed_length > LONGEST_GUESS || length > LONGEST_GUESS) return;
  size_t distance = edit_distance(guess->typed, typed_length, candidate, length);
  bool is_abbreviation = typed_length >= 3 && !strncmp(guess->typed, candidate, typed_length);
  if (!is_abbreviation && 3 * distance > typed_length + 1) return;
  if (guess->best && guess->distance <= distance) return;
  guess->best = candidate;
  guess->distance = distance;
}

bool append_guess(Problem *problem, const Guess *guess, const char *prefix) {
  if (guess->best) append(problem, "\n  did you mean '%s%s'?", prefix, label(guess->best).text);
  return false;
}
