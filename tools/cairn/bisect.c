#include "bisect.h"

#include <stdlib.h>
#include <string.h>

#include "model.h"

/// Up to the next comma outside braces.
static size_t pass_length(const char *pass) {
  size_t length = strcspn(pass, ",{");
  return pass[length] == '{' ? length + strcspn(pass + length, "}") + !!strchr(pass, '}') : length;
}

static const char *next_pass(const char *pass) {
  pass += pass_length(pass);
  return pass + strspn(pass, ", ");
}

static bool is_same_pass(const char *a, const char *b) {
  size_t length = strcspn(a, ",{ ");
  return length == strcspn(b, ",{ ") && !strncmp(a, b, length);
}

bool bisection_open(Bisection *b, const Arguments *arguments, Problem *problem) {
  cairn_context *context = cairn_context_create();
  cairn_options *plain = cairn_options_create(context);
  cairn_options_set(plain, "opt-level", "0");
  const char *texts[] = {cairn_options_pipeline(plain),
                         cairn_options_pipeline(options_of(context, arguments))};
  *b = (Bisection){0};
  if (texts[0] && texts[1])
    *b = (Bisection){.plain = strdup(texts[0]),
                     .names = calloc(strlen(texts[1]) + 1, sizeof(char *)),
                     .storage = strdup(texts[1]),
                     .mixed = malloc(strlen(texts[0]) + strlen(texts[1]) + 2)};
  cairn_context_destroy(context);
  if (!b->plain || !b->names || !b->storage || !b->mixed) return out_of_memory(problem);
  for (char *pass = b->storage, *next; *pass; pass = next) {
    next = (char *)next_pass(pass);
    pass[pass_length(pass)] = '\0';
    b->names[b->count++] = pass;
  }
  return true;
}

const char *bisection_pipeline(Bisection *b, int count) {
  char *end = b->mixed;
  const char *rest = b->plain;
  for (int k = 0; k < count; k++) {
    end = stpcpy(stpcpy(end, b->names[k]), k + 1 < count ? "," : "");
    if (is_same_pass(b->names[k], rest)) rest = next_pass(rest);
  }
  stpcpy(stpcpy(end, count && *rest ? "," : ""), rest);
  return b->mixed;
}

void bisection_close(Bisection *b) {
  free(b->plain);
  free((void *)b->names);
  free(b->storage);
  free(b->mixed);
}
