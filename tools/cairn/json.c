#include "json.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "label.h"

Json json_create(bool *failed) {
  Json root = {cJSON_CreateObject(), failed};
  *failed = !root.node;
  return root;
}

static Json add(Json parent, const char *key, cJSON *item) {
  if (key ? cJSON_AddItemToObjectCS(parent.node, key, item)
          : cJSON_AddItemToArray(parent.node, item))
    return (Json){item, parent.failed};
  cJSON_Delete(item);
  *parent.failed = true;
  return (Json){NULL, parent.failed};
}

Json json_object(Json parent, const char *key) { return add(parent, key, cJSON_CreateObject()); }
Json json_array(Json parent, const char *key) { return add(parent, key, cJSON_CreateArray()); }

void json_text(Json parent, const char *key, const char *text) {
  static const char replacement[] = "\xef\xbf\xbd";
  char *valid = calloc(strlen(text) + 1, strlen(replacement));
  for (char *end = valid; end && *text;) {
    size_t length = character_length(text);
    end = length ? mempcpy(end, text, length) : stpcpy(end, replacement);
    text += length ? length : 1;
  }
  add(parent, key, valid ? cJSON_CreateString(valid) : NULL);
  free(valid);
}

void json_texts(Json parent, const char *key, const char *const *texts, int count) {
  Json array = json_array(parent, key);
  for (int k = 0; k < count; k++) json_text(array, NULL, texts[k]);
}

void json_integer(Json parent, const char *key, int64_t value) {
  // cJSON's own numbers are doubles, which it may print with an exponent.
  Label digits = {0};
  label_append(&digits, "%" PRId64, value);
  add(parent, key, cJSON_CreateRaw(digits.text));
}

void json_real(Json parent, const char *key, double value) {
  add(parent, key, cJSON_CreateNumber(value));
}

void json_remarks(Json parent, const cairn_description *description, int kernel) {
  Json array = json_array(parent, "remarks");
  for (int k = 0; k < description->remark_count; k++)
    if (description->remarks[k].kernel == kernel)
      json_text(array, NULL, description->remarks[k].text);
}

bool json_finish(Json root, FILE *file, Problem *problem) {
  char *text = *root.failed ? NULL : cJSON_Print(root.node);
  cJSON_Delete(root.node);
  if (!text) return out_of_memory(problem);
  fprintf(file, "%s\n", text);
  cJSON_free(text);
  return true;
}
