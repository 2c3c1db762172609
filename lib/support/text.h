// Strings and byte sequences built piece by piece in an arena.
#pragma once

#include <stdarg.h>
#include <stdbool.h>

#include "support/arena.h"

#define PRINTF_LIKE(format_at, values_at) __attribute__((format(printf, format_at, values_at)))

/// Those of a C identifier.
#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"

/// Start one as `Text text = {.arena = arena}`.
typedef struct Text {
  Arena *arena;
  char *chars;
  size_t length, capacity;
} Text;

void text_append_bytes(Text *text, const void *bytes, size_t size);
void text_append(Text *text, const char *string);
void text_printf(Text *text, const char *pattern, ...) PRINTF_LIKE(2, 3);
void text_vprintf(Text *text, const char *pattern, va_list values) PRINTF_LIKE(2, 0);

/// The text so far, NUL-terminated. Never NULL.
const char *text_string(const Text *text);

/// A copy of [begin, end) without the white space around it.
char *trimmed(Arena *arena, const char *begin, const char *end);

/// Whether `word` is one of these, which have spaces between them.
bool has_word(const char *words, const char *word);

const char *arena_printf(Arena *arena, const char *pattern, ...) PRINTF_LIKE(2, 3);
