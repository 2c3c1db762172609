// Short texts for people to read. Names come from models and files, so none is trusted to be UTF-8
// or to be free of a terminal's control codes.
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "cairn/runtime.h"
#include "message.h"

/// Returned by value, so that `label(name).text` can be an argument. Too long a text is cut.
typedef struct Label {
  char text[1024];
} Label;

/// The name, with \xNN for each byte that a terminal should not be given.
Label label(const char *name);
void label_append(Label *label, const char *pattern, ...) PRINTF_LIKE(2, 3);

/// "float32"
Label dtype_label(int32_t dtype);
/// "float32[2, 3]"
Label tensor_label(const cairn_tensor *tensor);
/// "float32[batch, 3]"
Label type_label(const cairn_value_info *info);
/// "97.5 MiB"
Label bytes_label(uint64_t bytes);
/// A path as one would type it to a shell.
Label shell_label(const char *path);

/// Escapes as `label` does, but keeps line breaks and never cuts.
void print_lines(FILE *stream, const char *text);

/// The bytes in the UTF-8 character that `text` starts with; 0 if it is malformed or the end.
size_t character_length(const char *text);
/// The same, but also 0 for a control character.
size_t printable_length(const char *text);

static inline const char *plural(int64_t count) { return count == 1 ? "" : "s"; }
