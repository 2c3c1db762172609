#include "runtime/strings.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/pattern.h"
#include "runtime/system.h"

enum { FAILED = -1, FIRST_CAPACITY = 64, MOST_TO_DROP = 1 << 16 };

typedef struct String {
  char *text;
  size_t length;
  Pattern *pattern, *searcher; // once it has served as one
  bool is_utf8;                // known to be
} String;

struct StringPool {
  String *strings;
  size_t count, capacity;
  size_t model_count; // the first are the model's
  size_t *slots;      // twice the capacity: a handle plus one, or 0
  void *locale;
};

// --- The pool

static size_t *find_slot(const StringPool *pool, const char *text, size_t length) {
  size_t hash = 5381, mask = 2 * pool->capacity - 1;
  for (size_t k = 0; k < length; k++) hash = hash * 33 + (unsigned char)text[k];
  for (;; hash++) {
    size_t *slot = &pool->slots[hash & mask];
    const String *known = *slot ? &pool->strings[*slot - 1] : NULL;
    if (!known || (known->length == length && !memcmp(known->text, text, length))) return slot;
  }
}

static bool grow(StringPool *pool) {
  size_t capacity = pool->capacity ? 2 * pool->capacity : FIRST_CAPACITY;
  String *strings = realloc(pool->strings, capacity * sizeof *strings);
  if (strings) pool->strings = strings;
  size_t *slots = strings ? calloc(2 * capacity, sizeof *slots) : NULL;
  if (!slots) return false;
  free(pool->slots);
  pool->slots = slots;
  pool->capacity = capacity;
  for (size_t k = 0; k < pool->count; k++)
    *find_slot(pool, strings[k].text, strings[k].length) = k + 1;
  return true;
}

int64_t cairn_strings_add(StringPool *pool, const char *text, size_t length) {
  if (pool->count == pool->capacity && !grow(pool)) return FAILED;
  size_t *slot = find_slot(pool, text, length);
  if (!*slot) {
    char *copy = malloc(length + 1);
    if (!copy) return FAILED;
    memcpy(copy, text, length);
    copy[length] = 0;
    pool->strings[pool->count] = (String){.text = copy, .length = length};
    *slot = ++pool->count;
  }
  return (int64_t)*slot - 1;
}

static String *string_at(const StringPool *pool, int64_t handle) {
  return &pool->strings[(uint64_t)handle < pool->count ? handle : 0];
}

const char *cairn_strings_text(const StringPool *pool, int64_t handle) {
  return string_at(pool, handle)->text;
}

StringPool *cairn_strings_create(const cairn_description *description) {
  StringPool *pool = calloc(1, sizeof *pool);
  if (!pool) return NULL;
  pool->locale = cairn_locale_create();
  bool ok = pool->locale && cairn_strings_add(pool, "", 0) >= 0;
  for (int k = 0; ok && k < description->string_count; k++)
    ok = cairn_strings_add(pool, description->strings[k], strlen(description->strings[k])) >= 0;
  pool->model_count = pool->count;
  if (ok) return pool;
  cairn_strings_destroy(pool);
  return NULL;
}

static void release(const String *string) {
  free(string->text);
  cairn_pattern_destroy(string->pattern);
  cairn_pattern_destroy(string->searcher);
}

/// Last first, so that no search passes a slot that has been emptied.
StringPool *cairn_strings_end_call(StringPool *pool) {
  if (pool && pool->count - pool->model_count > MOST_TO_DROP) {
    cairn_strings_destroy(pool);
    return NULL;
  }
  for (; pool && pool->count > pool->model_count; pool->count--) {
    const String *last = &pool->strings[pool->count - 1];
    *find_slot(pool, last->text, last->length) = 0;
    release(last);
  }
  return pool;
}

void cairn_strings_destroy(StringPool *pool) {
  if (!pool) return;
  for (size_t k = 0; k < pool->count; k++) release(&pool->strings[k]);
  if (pool->locale) cairn_locale_destroy(pool->locale);
  free(pool->strings);
  free(pool->slots);
  free(pool);
}

// --- The helpers, which run in the pool's locale

static int64_t add_and_free(StringPool *pool, char *text) {
  int64_t handle = text ? cairn_strings_add(pool, text, strlen(text)) : FAILED;
  free(text);
  return handle;
}

static char *joined(const String *s, const String *t) {
  char *text;
  return asprintf(&text, "%s%s", s->text, t->text) < 0 ? NULL : text;
}

/// Bytes that are no UTF-8 stay as they are.
static char *with_case(const String *s, bool to_upper) {
  char *text = calloc(s->length + 1, LONGEST_LETTER), *end = text;
  for (size_t at = 0; text && at < s->length;) {
    size_t used = cairn_change_case(s->text + at, s->length - at, to_upper, &end);
    if (!used) *end++ = s->text[at++];
    at += used;
  }
  return text;
}

static size_t clamped(const String *s, int64_t position) {
  return position < 0 ? 0 : (uint64_t)position > s->length ? s->length : (size_t)position;
}

static int64_t find(const String *s, const String *t, int64_t from) {
  const char *found = strstr(s->text + clamped(s, from), t->text);
  return found ? found - s->text : (int64_t)s->length;
}

static int64_t match(const String *s, String *t) {
  if (!t->pattern) t->pattern = cairn_pattern_create(t->text, false);
  return t->pattern ? cairn_pattern_matches(t->pattern, s->text) : FAILED;
}

static int64_t search(String *s, String *t, int64_t from) {
  if (!t->searcher) t->searcher = cairn_pattern_create(t->text, true);
  if (!t->searcher || s->length > INT32_MAX) return FAILED;
  size_t span[2] = {clamped(s, from), s->length};
  // To check the text in every search would take time in the square of its length.
  bool is_sound = s->is_utf8 && (s->text[span[0]] & 0xC0) != 0x80;
  int found = cairn_pattern_search(t->searcher, s->text, span, is_sound);
  if (found < 0) return FAILED;
  s->is_utf8 |= from <= 0;
  return (int64_t)((uint64_t)span[!found] << 32 | span[1]);
}

/// On Windows the locale is the program's, and may have a decimal comma.
static bool has_decimal_point(void) { return strtod(".5", NULL) > 0; }

/// A float gets the fewest digits that give it back.
static int64_t of_number(StringPool *pool, int64_t bits, int64_t dtype) {
  enum { MOST_DIGITS = 17 };
  char text[32];
  double real;
  memcpy(&real, &bits, sizeof real);
  if (dtype == CAIRN_I64)
    snprintf(text, sizeof text, "%" PRId64, bits);
  else if (dtype == CAIRN_U64)
    snprintf(text, sizeof text, "%" PRIu64, (uint64_t)bits);
  else if (!isfinite(real))
    snprintf(text, sizeof text, "%s", isnan(real) ? "NaN" : real < 0 ? "-INF" : "INF");
  else
    for (int digits = 6; digits <= MOST_DIGITS; digits++) {
      snprintf(text, sizeof text, "%.*g", digits, real);
      if ((dtype == CAIRN_F32 ? strtof(text, NULL) : strtod(text, NULL)) == real) break;
    }
  return cairn_strings_add(pool, text, strlen(text));
}

static bool is_number(const String *s) {
  char *end;
  (void)strtod(s->text, &end);
  return end > s->text && !end[strspn(end, " \t\r\n")];
}

static int64_t to_number(const String *s, int64_t dtype) {
  char *end;
  int64_t bits =
      dtype == CAIRN_U64 ? (int64_t)strtoull(s->text, &end, 10) : strtoll(s->text, &end, 10);
  double real = strtod(s->text, NULL);
  if (dtype == CAIRN_F64)
    memcpy(&bits, &real, sizeof bits);
  else if (*end && fabs(real) < 0x1p63)
    bits = (int64_t)real;
  return bits;
}

static int64_t help(StringPool *pool, int32_t helper, int64_t first, int64_t second,
                    int64_t third) {
  String *s = string_at(pool, first), *t = string_at(pool, second);
  size_t begin = clamped(s, second), end = clamped(s, third);
  switch (helper) {
  case CAIRN_JOIN: return add_and_free(pool, joined(s, t));
  case CAIRN_LOWER: return add_and_free(pool, with_case(s, false));
  case CAIRN_UPPER: return add_and_free(pool, with_case(s, true));
  case CAIRN_MATCHES: return match(s, t);
  case CAIRN_SLICE: return cairn_strings_add(pool, s->text + begin, end > begin ? end - begin : 0);
  case CAIRN_LENGTH: return (int64_t)s->length;
  case CAIRN_BYTE: return second < 0 ? 0 : (unsigned char)s->text[begin];
  case CAIRN_FIND: return find(s, t, third);
  case CAIRN_OF_NUMBER: return has_decimal_point() ? of_number(pool, first, second) : FAILED;
  case CAIRN_IS_NUMBER: return has_decimal_point() ? is_number(s) : FAILED;
  case CAIRN_TO_NUMBER: return to_number(s, second);
  case CAIRN_SEARCH: return search(s, t, third);
  default: return FAILED;
  }
}

int64_t cairn_strings_help(void *pool, int32_t helper, int64_t first, int64_t second,
                           int64_t third) {
  void *outer = cairn_locale_use(((StringPool *)pool)->locale);
  int64_t answer = help(pool, helper, first, second, third);
  cairn_locale_use(outer);
  return answer;
}
