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
  uint32_t options = PCRE2_ANCHORED | PCRE2_ENDANCHORED | PCRE2_MATCH_INVALID_UTF;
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

int cairn_pattern_matches(const Pattern *p, const char *text) {
  int outcome = FUNCTION(p, pcre2_match)(p->code, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, 0,
                                         p->data, NULL);
  return outcome >= 0 ? 1 : outcome == PCRE2_ERROR_NOMATCH ? 0 : -1;
}
