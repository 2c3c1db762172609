// Regular expressions, by PCRE2. It is loaded on first use, so that no other model needs it.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct Pattern Pattern;

/// NULL if the expression is wrong, or the library is not installed. It either searches, or
/// matches.
Pattern *cairn_pattern_create(const char *expression, bool searches);
void cairn_pattern_destroy(Pattern *pattern);
/// 1 if all of the text matches, 0 if not, and negative if PCRE2 gave up.
int cairn_pattern_matches(const Pattern *pattern, const char *text);
/// The same for the longest of the first matches from `span[0]` on, which replaces the span. It
/// fails on text that is not UTF-8, unless the caller vouches for what is left of it.
int cairn_pattern_search(const Pattern *pattern, const char *text, size_t span[2], bool is_sound);
