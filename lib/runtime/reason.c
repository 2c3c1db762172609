// Failures in words. Generated code records only a status, a site and some numbers.

#include "runtime/reason.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void *cairn_explain(cairn_reason *why, const char *pattern, ...) {
  if (!why) return NULL;
  va_list values;
  va_start(values, pattern);
  vsnprintf(why->text, sizeof why->text, pattern, values);
  va_end(values);
  return NULL;
}

void cairn_append(cairn_reason *why, const char *pattern, ...) {
  size_t length = strlen(why->text);
  va_list values;
  va_start(values, pattern);
  vsnprintf(why->text + length, sizeof why->text - length, pattern, values);
  va_end(values);
}

static void append_value(cairn_reason *why, const cairn_error *error, int position, bool is_dtype) {
  if (position >= CAIRN_MAX_ERROR_VALUES) {
    cairn_append(why, "?");
    return;
  }
  int64_t value = error->values[position];
  const char *name = is_dtype ? cairn_dtype_name((int32_t)value) : NULL;
  if (name)
    cairn_append(why, "%s", name);
  else
    cairn_append(why, "%s%" PRId64, is_dtype ? "number " : "", value);
}

static void append_message(cairn_reason *why, const char *message, const cairn_error *error) {
  int position = 0;
  for (const char *at = message; *at; at++) {
    bool is_dtype = strncmp(at, "{t}", 3) == 0;
    if (is_dtype || strncmp(at, "{}", 2) == 0) {
      append_value(why, error, position++, is_dtype);
      at = strchr(at, '}');
    } else {
      cairn_append(why, "%c", *at);
      at += strncmp(at, "{{", 2) == 0;
    }
  }
}

/// For a site that has no message of its own.
static const char *message_of_status(int32_t status) {
  switch (status) {
  case CAIRN_OK: return "";
  case CAIRN_BAD_CONTEXT: return "the call's context is smaller than this model expects";
  case CAIRN_SIZE_OVERFLOW: return "a size overflows: a tensor is too large for any memory";
  case CAIRN_OUT_OF_MEMORY: return "out of memory: cannot allocate {} bytes";
  case CAIRN_ARENA_TOO_SMALL: return "these inputs need an arena of {} bytes, but it has {}";
  case CAIRN_OUTPUT_TOO_SMALL: return "it needs {} bytes, but the buffer given for it has {}";
  case CAIRN_CANCELLED: return "the call was cancelled";
  case CAIRN_UNSUPPORTED_CPU:
    return "this processor lacks instructions that the model needs; compile it with an older --cpu";
  case CAIRN_BAD_WEIGHTS:
    return "the model needs its own weights file, of {} bytes, but was given {} bytes of another";
  default: return "a check failed";
  }
}

void cairn_error_text(const cairn_description *description, const cairn_error *error,
                      cairn_reason *why) {
  if (!why) return;
  cairn_site_info site = {"", ""};
  if (error->status != CAIRN_OK && error->site >= 0 && error->site < description->site_count)
    site = description->sites[error->site];
  cairn_explain(why, "%s%s", site.where, *site.where ? ": " : "");
  append_message(why, *site.message ? site.message : message_of_status(error->status), error);
}
