// --verify-diagnostics. A comment says on which line an error or a remark is due, and part of its
// message:
//
//   %y = neg %x : i32 // expected-error {{needs f32}}
//   // expected-remark @+1 {{is not vectorized}}
//
// A remark about a model's node has no line, and may be expected on any.
#include "expected.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/// A piece of a text, which is also the rest that is still to be read.
typedef struct Span {
  const char *begin, *end;
  int line;
} Span;

static const char *find(Span span, const char *needle) {
  return memmem(span.begin, (size_t)(span.end - span.begin), needle, strlen(needle));
}

static Span span_of(const char *text, int line) { return (Span){text, text + strlen(text), line}; }
static int length_of(Span span) { return (int)(span.end - span.begin); }

static bool next_line(Span *rest, Span *line) {
  if (rest->begin == rest->end) return false;
  const char *newline = find(*rest, "\n");
  *line = (Span){rest->begin, newline ? newline : rest->end, ++rest->line};
  rest->begin = newline ? newline + 1 : rest->end;
  return true;
}

/// The words in the next comment of this kind, and the line that it means. They begin at NULL if
/// the comment is malformed.
static bool next_expectation(Span *rest, const char *kind, Span *words) {
  char marker[32];
  (void)snprintf(marker, sizeof marker, "// expected-%s", kind);
  for (Span line; next_line(rest, &line);) {
    if (!(line.begin = find(line, marker))) continue;
    const char *open = find(line, "{{");
    const char *close = open ? find((Span){.begin = open, line.end}, "}}") : NULL;
    *words = (Span){.line = line.line};
    if (!close) return true;
    while (close + 2 < line.end && close[2] == '}') close++;
    const char *at = find((Span){.begin = line.begin, open}, "@");
    *words = (Span){open + 2, close, line.line + (at ? (int)strtol(at + 1, NULL, 10) : 0)};
    return true;
  }
  return false;
}

static bool holds(Span message, Span words) {
  return words.begin &&
         memmem(message.begin, (size_t)length_of(message), words.begin, (size_t)length_of(words));
}

static void report_missing(const char *name, const char *kind, Span words) {
  if (words.begin)
    (void)fprintf(stderr, "%s:%d: error: this expected %s did not come: %.*s\n", name, words.line,
                  kind, length_of(words), words.begin);
  else
    (void)fprintf(stderr, "%s:%d: error: expected-%s needs {{text}}\n", name, words.line, kind);
}

static bool check_error(const char *name, Span text, const cairn_diagnostic *error) {
  bool all_came = true, was_expected = false;
  for (Span words; next_expectation(&text, "error", &words);) {
    bool came = error && error->line == words.line && holds(span_of(error->message, 0), words);
    if (!came) report_missing(name, "error", words);
    all_came = all_came && came;
    was_expected = was_expected || came;
  }
  if (error && !was_expected) (void)fprintf(stderr, "%s\n", error->text);
  return all_came && (!error || was_expected);
}

// --- Remarks

/// Reads "[FILE:LINE:COLUMN: ]remark: MESSAGE" from a line of the log.
static bool read_remark(const char *name, Span line, Span *message) {
  static const char label[] = "remark: ";
  const char *start = find(line, label);
  if (!start) return false;
  *message = (Span){start + strlen(label), line.end, 0};
  if (start == line.begin) return true;
  if (strncmp(line.begin, name, strlen(name)) != 0) return false;
  message->line = (int)strtol(line.begin + strlen(name) + 1, NULL, 10);
  return true;
}

static bool answers(Span message, Span words) {
  return (!message.line || message.line == words.line) && holds(message, words);
}

static bool has_come(const char *name, Span log, Span words) {
  for (Span line, message; next_line(&log, &line);)
    if (read_remark(name, line, &message) && answers(message, words)) return true;
  return false;
}

static bool is_expected(Span text, Span message) {
  for (Span words; next_expectation(&text, "remark", &words);)
    if (answers(message, words)) return true;
  return false;
}

static bool check_remarks(const char *name, Span text, Outcome outcome) {
  bool agrees = true;
  Span log = span_of(outcome.log, 0);
  for (Span rest = text, words; next_expectation(&rest, "remark", &words);) {
    if (has_come(name, log, words)) continue;
    report_missing(name, "remark", words);
    agrees = false;
  }
  for (Span line, message; next_line(&log, &line);) {
    bool is_remark = read_remark(name, line, &message);
    if (is_remark && (!outcome.wants_every_remark || is_expected(text, message))) continue;
    (void)fprintf(stderr, "%.*s\n", length_of(line), line.begin);
    agrees = agrees && !is_remark;
  }
  return agrees;
}

bool check_expected(const char *name, const char *text, size_t size, Outcome outcome) {
  Span all = {text, text + size, 0};
  bool remarks_agree = check_remarks(name, all, outcome);
  return check_error(name, all, outcome.error) && remarks_agree;
}
