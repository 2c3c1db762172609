// The stored memory plan, evaluated at given sizes for the public API.

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/plan.h"
#include "runtime/reason.h"

static bool check_sizes(const cairn_description *description, const int64_t *sizes,
                        cairn_reason *why) {
  for (int k = 0; k < description->symbol_count; k++) {
    const cairn_symbol_info *symbol = &description->symbols[k];
    bool low = sizes[k] < symbol->low;
    if (low || sizes[k] > symbol->high)
      return cairn_explain(why, "'%s' is %" PRId64 ", but the model is compiled for at %s %" PRId64,
                           symbol->name, sizes[k], low ? "least" : "most",
                           low ? symbol->low : symbol->high);
  }
  return true;
}

/// One allocation holds the result, then its buffers, then its nodes.
static cairn_memory_plan *publish(const Plan *plan, PlanTotals totals, const PlanBuffer *placed) {
  cairn_memory_plan *result = malloc(sizeof *result + plan->buffer_count * sizeof *result->buffers +
                                     plan->node_count * sizeof(char *));
  if (!result) return NULL;
  cairn_buffer_info *buffers = (cairn_buffer_info *)(result + 1);
  const char **nodes = (const char **)(buffers + plan->buffer_count);
  for (int k = 0; k < plan->buffer_count; k++) {
    PlanBuffer b = placed[k];
    buffers[k] = (cairn_buffer_info){b.name, b.first, b.last, b.offset, b.size};
  }
  for (int k = 0; k < plan->node_count; k++) nodes[k] = plan_allocating_node(plan, k);
  *result = (cairn_memory_plan){.arena_bytes = (uint64_t)totals.arena_bytes,
                                .live_bytes = (uint64_t)totals.live_bytes,
                                .buffer_count = plan->buffer_count,
                                .allocating_node_count = plan->node_count,
                                .buffers = buffers,
                                .allocating_nodes = nodes};
  return result;
}

/// The plan's symbols are the description's, in the same order, with any pitches among them. No
/// buffer's size depends on a pitch, so those stay 0.
static void arrange_sizes(const Plan *plan, const cairn_description *description,
                          const int64_t *sizes, int64_t *arranged) {
  int next = 0;
  for (int k = 0; k < plan->symbol_count && next < description->symbol_count; k++)
    if (plan->symbol_count - k == description->symbol_count - next ||
        strcmp(plan_symbol_name(plan, k), description->symbols[next].name) == 0)
      arranged[k] = sizes[next++];
}

cairn_memory_plan *cairn_memory_plan_create(const cairn_description *description,
                                            const int64_t *sizes, int32_t workers,
                                            cairn_reason *why) {
  Plan plan;
  if (!plan_open(&plan, description->plan, description->plan_size))
    return cairn_explain(why, "the artifact holds no memory plan that this runtime can read");
  if (!check_sizes(description, sizes, why)) return NULL;

  int64_t *arranged = calloc((size_t)plan.symbol_count + 1, sizeof *arranged);
  PlanBuffer *buffers = calloc((size_t)plan.buffer_count + 1, sizeof *buffers);
  PlanTotals totals;
  PlanStatus status = PLAN_NO_MEMORY;
  if (arranged && buffers) {
    arrange_sizes(&plan, description, sizes, arranged);
    status = plan_evaluate(&plan, arranged, workers > 1 ? workers : 1, &totals, buffers);
  }
  cairn_memory_plan *result = status == PLAN_OK ? publish(&plan, totals, buffers) : NULL;
  free(arranged);
  free(buffers);
  if (!result)
    return cairn_explain(why, status == PLAN_OVERFLOW ? "at these sizes the arena's size overflows"
                                                      : "out of memory");
  result->weight_bytes = description->weight_bytes;
  return result;
}

void cairn_memory_plan_destroy(cairn_memory_plan *plan) { free(plan); }
