// --verify-diagnostics. A comment says on which line an error is due, and part of its message:
//
//   %y = neg %x : i32 // expected-error {{needs f32}}
//   // expected-error @+1 {{is not defined}}
#include "expected.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Expectation {
  int line;
  const char *text; // NULL if the comment is malformed
  int length;
} Expectation;

static const char *find(const char *begin, const char *end, const char *needle) {
  return memmem(begin, (size_t)(end - begin), needle, strlen(needle));
}

/// `begin` is just after the marker.
static Expectation read_expectation(const char *begin, const char *end, int line) {
  const char *open = find(begin, end, "{{"), *close = open ? find(open, end, "}}") : NULL;
  if (!close) return (Expectation){.line = line};
  while (close + 2 < end && close[2] == '}') close++;
  const char *at = find(begin, open, "@");
  int distance = at ? (int)strtol(at + 1, NULL, 10) : 0;
  return (Expectation){line + distance, open + 2, (int)(close - open - 2)};
}

static bool matches(Expectation expected, const cairn_diagnostic *error) {
  return error && expected.text && error->line == expected.line &&
         memmem(error->message, strlen(error->message), expected.text, (size_t)expected.length);
}

bool check_expected(const char *name, const char *text, size_t size,
                    const cairn_diagnostic *error) {
  static const char marker[] = "// expected-error";
  bool all_came = true, was_expected = false;
  const char *end = text + size;
  for (int line = 1; text < end; line++) {
    const char *newline = find(text, end, "\n"), *line_end = newline ? newline : end;
    const char *comment = find(text, line_end, marker);
    text = newline ? newline + 1 : end;
    if (!comment) continue;
    Expectation expected = read_expectation(comment + strlen(marker), line_end, line);
    if (matches(expected, error)) {
      was_expected = true;
      continue;
    }
    all_came = false;
    (void)fprintf(stderr, "%s:%d: error: %s%.*s\n", name, expected.line,
                  expected.text ? "this expected error did not come: "
                                : "expected-error needs {{text}}",
                  expected.length, expected.text ? expected.text : "");
  }
  if (error && !was_expected) (void)fprintf(stderr, "%s\n", error->text);
  return all_came && (!error || was_expected);
}
