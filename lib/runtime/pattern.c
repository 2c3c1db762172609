#include "runtime/pattern.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

struct Pattern {
  void *library;
  pcre2_code *code;
  pcre2_match_data *data;
};

#define FUNCTION(pattern, name) ((__typeof__(name##_8) *)dlsym((pattern)->library, #name "_8"))

Pattern *cairn_pattern_create(const char *expression) {
  Pattern *p = calloc(1, sizeof *p);
  if (p) p->library = dlopen("libpcre2-8.so.0", RTLD_NOW | RTLD_LOCAL);
  if (!p || !p->library) {
    free(p);
    return NULL;
  }
  // The last two give ^ and $ the meaning that they have in RE2.
  uint32_t options =
      PCRE2_ANCHORED | PCRE2_ENDANCHORED | PCRE2_UTF | PCRE2_ALT_CIRCUMFLEX | PCRE2_DOLLAR_ENDONLY;
  p->code = FUNCTION(p, pcre2_compile)((PCRE2_SPTR)expression, PCRE2_ZERO_TERMINATED, options,
                                       &(int){0}, &(PCRE2_SIZE){0}, NULL);
  p->data = FUNCTION(p, pcre2_match_data_create)(1, NULL);
  if (p->code && p->data) return p;
  cairn_pattern_destroy(p);
  return NULL;
}

void cairn_pattern_destroy(Pattern *p) {
  if (!p) return;
  FUNCTION(p, pcre2_code_free)(p->code);
  FUNCTION(p, pcre2_match_data_free)(p->data);
  dlclose(p->library);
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
