// Reads a tuning record, and gives its choices to the products as {precision} and {schedule}.
// See docs/tuning.md for the format.

#include <stdlib.h>
#include <string.h>

#include "dialect/precision.h"
#include "dialect/schedule.h"
#include "dialect/upgrade.h"
#include "driver/driver.h"

typedef VEC(Attr) Choices;

static const char header[] = "cairn-tuning ", node_word[] = "node=";
enum { VERSION = 2 };

static const char *skip_spaces(const char *text) { return text + strspn(text, " \t"); }

/// False unless the name and the value are those of a choice.
static bool read_choice(const char *name, const char *value, Attr *choice) {
  if (!strcmp(name, "precision")) {
    *choice = (Attr){name, ATTR_TEXT, .text = value};
    return precision_named(value) != PRECISION_COUNT;
  }
  char *end;
  *choice = (Attr){name, ATTR_INTEGER, .integer = strtoll(value, &end, 10)};
  return choice->integer > 0 && !*end && (is_tuned(name) || !strcmp(name, "algorithm"));
}

/// Reads `choice=value ... node=name`.
static bool read_line(Context *ctx, const char *line, Map *by_node, Texts *names) {
  Choices *choices = NEW(ctx->arena, Choices);
  while (strncmp(line, node_word, strlen(node_word)) != 0) {
    size_t length = strcspn(line, "=");
    if (!line[length]) return false;
    const char *name = arena_copy_text(ctx->arena, line, length);
    line = skip_spaces(line + length + 1);
    length = strcspn(line, " \t");
    Attr choice;
    if (!read_choice(name, arena_copy_text(ctx->arena, line, length), &choice)) return false;
    PUSH(ctx->arena, *choices, choice);
    line = skip_spaces(line + length);
  }
  map_put_text(ctx->arena, by_node, line + strlen(node_word), choices);
  PUSH(ctx->arena, *names, line + strlen(node_word));
  return true;
}

static bool read_record(Context *ctx, const char *path, char *text, Map *by_node, Texts *names) {
  if (!strncmp(text, "\xef\xbb\xbf", 3)) text += 3;
  if (strncmp(text, header, strlen(header)) != 0)
    return fail(ctx, NULL, "'%s' is not a tuning record\n  `cairn tune` writes one", path);
  long version = strtol(text + strlen(header), NULL, 10);
  if (version < 1 || version > VERSION)
    return fail(ctx, NULL, "the tuning record '%s' is for a later Cairn\n  run `cairn tune` again",
                path);
  for (int number = 1; *text; number++) {
    char *end = text + strcspn(text, "\r\n"), *line = trimmed(ctx->arena, text, end);
    text = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != '\0');
    if (number > 1 && *line && *line != '#' && !read_line(ctx, line, by_node, names))
      return fail(ctx, NULL, "%s:%d: a line must read like: precision=int16 height=6 node=NAME",
                  path, number);
  }
  return true;
}

bool apply_tuning(Op *module, const Blob *file, const char *path) {
  Context *ctx = module->ctx;
  Map by_node = {0}, present = {0};
  Texts names = {0};
  char *text = arena_copy_text(ctx->arena, file->size ? file->bytes : "", file->size);
  if (!read_record(ctx, path, text, &by_node, &names)) return false;
  FOR_NESTED (op, module) {
    const char *node = op->location ? op->location->node : NULL;
    const Choices *choices = node ? map_get_text(&by_node, node) : NULL;
    if (!choices) continue;
    map_put_text(ctx->arena, &present, node, op);
    if (op->kind != OP_MATMUL && op->kind != OP_CONV) continue;
    FOR_EACH (choice, *choices) {
      choice.name = current_attr_name(op, choice.name);
      set_attr(op, choice);
    }
  }
  if (!names.count || present.count) return true;
  return fail(ctx, NULL,
              "the tuning record '%s' is for another model: this one has no node '%s'\n"
              "  run `cairn tune` on it",
              path, names.items[0]);
}
