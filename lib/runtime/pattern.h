// Regular expressions, by PCRE2. It is loaded on first use, so that no other model needs it.
#pragma once

typedef struct Pattern Pattern;

/// NULL if the expression is wrong, or the library is not installed.
Pattern *cairn_pattern_create(const char *expression);
void cairn_pattern_destroy(Pattern *pattern);
/// 1 if all of the text matches, 0 if not, and negative if PCRE2 gave up.
int cairn_pattern_matches(const Pattern *pattern, const char *text);
