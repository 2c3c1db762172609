// schedule: decides how each kernel is computed, and writes that down for `lower` to obey.
//
//   graph.conv %x, %w [1, 1]   =>   graph.conv %x, %w [1, 1]
//                                     {schedule = {kind = winograd, m = 4, height = 6, vectors =
//                                     2}}
//
// At the graph level it takes the products that have weights to lay out. At the buffer level it
// takes every kernel, and adds what depends on fusion and on strides.
#include "passes/schedule/schedule.h"

#include "passes/passes.h"

enum { OPTION_WINOGRAD, OPTION_THOROUGH };

static void schedule(PassRun *run) {
  Constants constants = {0};
  bool is_graph = level_of(run->module) == LEVEL_GRAPH;
  Site site = {.module = run->module,
               .constants = is_graph ? &constants : NULL,
               .barred = run->options[OPTION_WINOGRAD] ? NULL : &winograd_schedule,
               .is_thorough = run->options[OPTION_THOROUGH]};
  Ops ops = nested_ops(run->module);
  FOR_EACH (op, ops) {
    if (is_graph) note_constants(&constants, op);
    site.op = op;
    if (is_graph ? is_scheduled_early(&constants, op) : has_attr(op, "root"))
      choose_schedule(&site);
  }
}

const Pass schedule_pass = {
    .name = "schedule",
    .summary = "Choose each kernel's algorithm, register tile, blocks and tasks",
    .takes = AT(GRAPH) | AT(BUFFER) | AT(LOOP),
    .options = {{"winograd", 1, "use Winograd's algorithm where it is cheaper"},
                {"thorough", 0, "also consider F(6, 3), and windows other than 3x3"}},
    .run = schedule,
};
