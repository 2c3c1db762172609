#include "runtime/pattern.h"

#include <stdlib.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "runtime/system.h"

struct Pattern {
  void *library;
  pcre2_code *code;
  pcre2_match_data *data;
  __typeof__(pcre2_dfa_match_8) *search;
  const PCRE2_SIZE *span; // of the last match
};

#define FUNCTION(pattern, name)                                                                    \
  ((__typeof__(name##_8) *)cairn_library_find((pattern)->library, #name "_8"))

Pattern *cairn_pattern_create(const char *expression, bool searches) {
  Pattern *p = calloc(1, sizeof *p);
  if (p) p->library = cairn_library_load_pcre2();
  if (!p || !p->library) {
    free(p);
    return NULL;
  }
  // The last two give ^ and $ the meaning that they have in RE2.
  uint32_t options = PCRE2_UTF | PCRE2_ALT_CIRCUMFLEX | PCRE2_DOLLAR_ENDONLY;
  if (!searches) options |= PCRE2_ANCHORED | PCRE2_ENDANCHORED;
  p->code = FUNCTION(p, pcre2_compile)((PCRE2_SPTR)expression, PCRE2_ZERO_TERMINATED, options,
                                       &(int){0}, &(PCRE2_SIZE){0}, NULL);
  p->data = FUNCTION(p, pcre2_match_data_create)(1, NULL);
  p->search = FUNCTION(p, pcre2_dfa_match);
  if (p->data) p->span = FUNCTION(p, pcre2_get_ovector_pointer)(p->data);
  if (p->code && p->data) return p;
  cairn_pattern_destroy(p);
  return NULL;
}

void cairn_pattern_destroy(Pattern *p) {
  if (!p) return;
  FUNCTION(p, pcre2_code_free)(p->code);
  FUNCTION(p, pcre2_match_data_free)(p->data);
  cairn_library_close(p->library);
  free(p);
}

/// Follows all ways through the pattern at once, so its time cannot explode as backtracking's can.
static int match_breadth_first(const Pattern *p, const char *text) {
  enum { WORKSPACE = 1 << 16 };
  int *workspace = malloc(WORKSPACE * sizeof *workspace);
  int outcome = workspace
                    ? FUNCTION(p, pcre2_dfa_match)(p->code, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED,
                                                   0, 0, p->data, NULL, workspace, WORKSPACE)
                    : PCRE2_ERROR_NOMEMORY;
  free(workspace);
  return outcome;
}

int cairn_pattern_matches(const Pattern *p, const char *text) {
  int outcome = FUNCTION(p, pcre2_match)(p->code, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, 0,
                                         p->data, NULL);
  if (outcome == PCRE2_ERROR_MATCHLIMIT) outcome = match_breadth_first(p, text);
  bool is_garbled = outcome <= PCRE2_ERROR_UTF8_ERR1 && outcome >= PCRE2_ERROR_UTF8_ERR21;
  return outcome >= 0 ? 1 : outcome == PCRE2_ERROR_NOMATCH || is_garbled ? 0 : -1;
}

int cairn_pattern_search(const Pattern *p, const char *text, size_t span[2], bool is_sound) {
  int states[1000];
  int outcome =
      p->search(p->code, (PCRE2_SPTR)text, span[1], span[0], is_sound ? PCRE2_NO_UTF_CHECK : 0,
                p->data, NULL, states, sizeof states / sizeof *states);
  if (outcome < 0) return outcome == PCRE2_ERROR_NOMATCH ? 0 : -1;
  span[0] = p->span[0];
  span[1] = p->span[1];
  return 1;
}
