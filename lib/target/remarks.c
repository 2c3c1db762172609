// A remark on a kernel's function holds for every layer that shares it. One that was made before
// there were such functions holds for the kernels that compute its node.
#include "target/remarks.h"

#include <string.h>

/// Keeps the description in step with the number of kernels.
enum { MOST_FOR_A_KERNEL = 8 };

static void file_under(Arena *arena, Map *map, const char *key, const Remark *remark) {
  Texts *texts = map_get_text(map, key);
  if (!texts) map_put_text(arena, map, key, texts = NEW(arena, Texts));
  const Location *at = remark->location;
  const char *subject = at && at->node_kind ? at->node_kind : remark->subject;
  PUSH(arena, *texts, arena_printf(arena, "%s %s", subject, remark->text));
}

/// The kernel's remarks are those from `first` on.
static void add_new(Arena *arena, KernelRemarks *all, int first, int kernel, const Texts *texts) {
  for (int k = 0; texts && k < texts->count && all->count - first < MOST_FOR_A_KERNEL; k++) {
    bool is_new = true;
    for (int j = first; j < all->count; j++)
      is_new = is_new && strcmp(all->items[j].text, texts->items[k]) != 0;
    if (is_new) PUSH(arena, *all, (KernelRemark){kernel, texts->items[k]});
  }
}

KernelRemarks kernel_remarks(const Catalog *catalog) {
  Context *ctx = catalog->module->ctx;
  Map traced = {0}, by_function = {0}, by_node = {0};
  FOR_EACH (trace, catalog->kernels)
    map_put_text(ctx->arena, &traced, get_text(trace, "kernel"), trace);
  FOR_EACH (remark, ctx->remarks) {
    if (remark.module != catalog->module) continue;
    if (remark.function && map_get_text(&traced, remark.function))
      file_under(ctx->arena, &by_function, remark.function, &remark);
    else if (remark.location && remark.location->node)
      file_under(ctx->arena, &by_node, remark.location->node, &remark);
  }

  KernelRemarks all = {0};
  FOR_EACH (trace, catalog->kernels) {
    int first = all.count;
    add_new(ctx->arena, &all, first, trace_at,
            map_get_text(&by_function, get_text(trace, "kernel")));
    Texts nodes = get_texts(trace, "nodes");
    FOR_EACH (node, nodes) add_new(ctx->arena, &all, first, trace_at, map_get_text(&by_node, node));
  }
  return all;
}
