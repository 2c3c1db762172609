// Reads a tuning record, and gives its choices to the products as fields of their {schedule}.
// See docs/schedules.md for the format.

#include <stdlib.h>
#include <string.h>

#include "dialect/ops.h"
#include "dialect/schedule.h"
#include "dialect/upgrade.h"
#include "driver/driver.h"

typedef VEC(Attr) Choices;

static const char header[] = "cairn-tuning ", node_word[] = "node=";
enum { VERSION = 1 };

static const char *skip_spaces(const char *text) { return text + strspn(text, " \t"); }

/// Reads `choice=number ... node=name`.
static bool read_line(Context *ctx, const char *line, Map *by_node, Texts *names) {
  Choices *choices = NEW(ctx->arena, Choices);
  while (strncmp(line, node_word, strlen(node_word)) != 0) {
    size_t length = strcspn(line, "=");
    const char *name = arena_copy_text(ctx->arena, line, length);
    char *end;
    if (!line[length] || (!is_tuned(name) && strcmp(name, "algorithm") != 0)) return false;
    int64_t value = strtoll(line + length + 1, &end, 10);
    if (value < 1 || end == skip_spaces(end)) return false;
    PUSH(ctx->arena, *choices, (Attr){name, ATTR_INTEGER, .integer = value});
    line = skip_spaces(end);
  }
  map_put_text(ctx->arena, by_node, line + strlen(node_word), choices);
  PUSH(ctx->arena, *names, line + strlen(node_word));
  return true;
}

static bool read_record(Context *ctx, const char *path, char *text, Map *by_node, Texts *names) {
  if (!strncmp(text, "\xef\xbb\xbf", 3)) text += 3;
  if (strncmp(text, header, strlen(header)) != 0)
    return fail(ctx, NULL, "'%s' is not a tuning record\n  `cairn tune` writes one", path);
  if (strtol(text + strlen(header), NULL, 10) != VERSION)
    return fail(ctx, NULL, "the tuning record '%s' is for a later Cairn\n  run `cairn tune` again",
                path);
  for (int number = 1; *text; number++) {
    char *end = text + strcspn(text, "\r\n"), *line = trimmed(ctx->arena, text, end);
    text = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != '\0');
    if (number > 1 && *line && *line != '#' && !read_line(ctx, line, by_node, names))
      return fail(ctx, NULL, "%s:%d: a line must read like: vectors=2 height=6 node=NAME", path,
                  number);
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
    FOR_EACH (choice, *choices) set_int(op, current_attr_name(op, choice.name), choice.integer);
  }
  if (!names.count || present.count) return true;
  return fail(ctx, NULL,
              "the tuning record '%s' is for another model: this one has no node '%s'\n"
              "  run `cairn tune` on it",
              path, names.items[0]);
}
