#include "support/text.h"

#include <stdio.h>
#include <string.h>

static char *extend(Text *text, size_t size) {
  if (text->length + size >= text->capacity) {
    size_t capacity = 2 * (text->length + size) + 16;
    char *larger = arena_allocate(text->arena, capacity);
    text->capacity = capacity;
    if (text->length) memcpy(larger, text->chars, text->length);
    text->chars = larger;
  }
  char *room = text->chars + text->length;
  text->length += size;
  text->chars[text->length] = '\0';
  return room;
}

void text_append_bytes(Text *text, const void *bytes, size_t size) {
  if (size) memcpy(extend(text, size), bytes, size);
}

void text_append(Text *text, const char *string) {
  text_append_bytes(text, string, strlen(string));
}

void text_vprintf(Text *text, const char *pattern, va_list values) {
  va_list again;
  va_copy(again, values);
  int size = vsnprintf(NULL, 0, pattern, again);
  va_end(again);
  if (size > 0) (void)vsnprintf(extend(text, (size_t)size), (size_t)size + 1, pattern, values);
}

void text_printf(Text *text, const char *pattern, ...) {
  va_list values;
  va_start(values, pattern);
  text_vprintf(text, pattern, values);
  va_end(values);
}

const char *text_string(const Text *text) { return text->chars ? text->chars : ""; }

const char *arena_printf(Arena *arena, const char *pattern, ...) {
  Text text = {.arena = arena};
  va_list values;
  va_start(values, pattern);
  text_vprintf(&text, pattern, values);
  va_end(values);
  return text_string(&text);
}

char *trimmed(Arena *arena, const char *begin, const char *end) {
  while (begin < end && strchr(" \t\r\n", *begin)) begin++;
  while (begin < end && strchr(" \t\r\n", end[-1])) end--;
  return arena_copy_text(arena, begin, (size_t)(end - begin));
}

bool has_word(const char *words, const char *word) {
  size_t length = strlen(word);
  for (const char *at = words; *at; at += *at == ' ') {
    size_t span = strcspn(at, " ");
    if (span == length && !memcmp(at, word, length)) return true;
    at += span;
  }
  return false;
}
