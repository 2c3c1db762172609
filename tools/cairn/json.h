// Building a JSON object with cJSON. Running out of memory is remembered, and reported once.
#pragma once

#include <cjson/cJSON.h>
#include <stdint.h>
#include <stdio.h>

#include "cairn/runtime.h"
#include "message.h"

/// An object or an array, to be added to.
typedef struct Json {
  cJSON *node;
  bool *failed;
} Json;

Json json_create(bool *failed);

// `key` is a string literal, or NULL to add to an array.

Json json_object(Json parent, const char *key);
Json json_array(Json parent, const char *key);
/// Bytes that are not UTF-8 become U+FFFD.
void json_text(Json parent, const char *key, const char *text);
void json_texts(Json parent, const char *key, const char *const *texts, int count);
void json_integer(Json parent, const char *key, int64_t value);
void json_real(Json parent, const char *key, double value);
/// Adds "remarks", the texts of those on the kernel at this position.
void json_remarks(Json parent, const cairn_description *description, int kernel);

/// Prints it, and frees it.
bool json_finish(Json root, FILE *file, Problem *problem);
