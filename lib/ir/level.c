#include "ir/level.h"

#include <string.h>

const char *level_name(Level level) {
  static const char *const names[] = {"graph", "kernel", "buffer", "loop", "legal"};
  return names[level];
}

Level level_of(const Op *module) {
  const char *name = get_text(module, "level");
  Level level = LEVEL_GRAPH;
  while (level < LEVEL_COUNT && strcmp(name, level_name(level)) != 0) level++;
  return level;
}

void set_level(Op *module, Level level) { set_text(module, "level", level_name(level)); }
