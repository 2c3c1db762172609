// Writes a module as text.
#include <string.h>

#include "driver/driver.h"
#include "ir/print.h"

static Blobs module_text(const cairn_module *module) {
  Context *ctx = module->op->ctx;
  Text text = {.arena = ctx->arena};
  print_op(&text, module->op, (PrintOptions){.locations = module->options.manager.print_locations});
  Blobs file = {0};
  add_piece(ctx, &file, text.chars, text.length, 0);
  return file;
}

bool cairn_module_print(cairn_module *module, cairn_writer *write, void *data) {
  ENTER(context_of_module(module), false);
  return is_usable(module) && send_blobs(module->op->ctx, module_text(module), write, data);
}

bool cairn_module_print_file(cairn_module *module, const char *path) {
  ENTER(context_of_module(module), false);
  if (!is_usable(module)) return false;
  Context *ctx = module->op->ctx;
  const char *side = arena_printf(ctx->arena, "%s.data", path);
  Blobs constants = is_device(path) ? (Blobs){0} : move_constants_to(module->op, basename(side));
  FileContents files[] = {{path, module_text(module)}, {side, constants}};
  return write_files(ctx, files, constants.count ? 2 : 1);
}
