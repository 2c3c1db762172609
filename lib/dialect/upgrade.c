#include "dialect/upgrade.h"

#include <string.h>

#include "dialect/ops.h"
#include "ir/level.h"

/// An op has the first of the new names that it declares.
static const struct {
  const char *old, *current;
} RENAMED[] = {
    {"loose", "in_range"},       {"loose", "ignores_nan"},        {"loose", "small_weights"},
    {"algorithm", "schedule.m"}, {"vectors", "schedule.vectors"}, {"height", "schedule.height"},
    {"cache", "schedule.cache"}, {"tasks", "schedule.tasks"},
};

const char *current_attr_name(const Op *op, const char *name) {
  bool is_product = op->kind == OP_MATMUL || op->kind == OP_CONV || op->kind == OP_PRODUCT ||
                    op->kind == OP_WINOGRAD;
  for (int k = 0; k < COUNT_OF(RENAMED); k++)
    if (!strcmp(name, RENAMED[k].old) && attr_info(op, RENAMED[k].current) &&
        (is_product || !strchr(RENAMED[k].current, '.')))
      return RENAMED[k].current;
  return name;
}

/// Whether one character more, fewer or different makes one of the other.
static bool is_near(const char *a, const char *b) {
  for (; *a && *a == *b; a++) b++;
  return (*a && !strcmp(a + 1, b)) || (*b && !strcmp(a, b + 1)) ||
         (*a && *b && !strcmp(a + 1, b + 1));
}

static bool is_misspelt(const Op *op, const char *name) {
  for (int k = 0; k < op->info->attr_count; k++)
    if (is_near(name, op->info->attrs[k].name)) return true;
  return false;
}

void upgrade_op(Op *op, int64_t version) {
  if (version > 1) return;
  if (op->kind == OP_MODULE && has_attr(op, "legal")) {
    remove_attr(op, "legal");
    set_level(op, LEVEL_LEGAL);
  }
  if (op->kind == OP_MODULE && has_attr(op, "bf16")) {
    remove_attr(op, "bf16");
    set_text(op, "precision", "bf16");
  }
  VEC(Attr) attrs = {0};
  FOR_EACH (attr, op->attrs) PUSH(op->ctx->arena, attrs, attr);
  FOR_EACH (attr, attrs) {
    remove_attr(op, attr.name);
    attr.name = current_attr_name(op, attr.name);
    set_attr(op, attr);
    // Version 1 let an embedder's attributes go without quotes.
    if (version == 1 && !is_misspelt(op, attr.name)) mark_foreign(op, attr.name);
  }
}
