// The opt levels, as pipelines. Levels change speed only: each accepts the same models.
#include "driver/driver.h"
#include "passes/passes.h"

typedef struct Step {
  Level towards;
  int from_opt_level;
  const char *passes;
} Step;

static const Step STEPS[] = {
    {LEVEL_GRAPH, 0, "cse,dce"},

    {LEVEL_LEGAL, 0, "hoist-scratch,plan-memory,outline-parallel,expand-math,legalize-types"},
    {LEVEL_LEGAL, 1, "cse,hoist-invariants"},
    {LEVEL_LEGAL, 0, "dce,lower-abi,legalize-index"},
};

const char *pipeline_between(Context *ctx, int opt_level, Level from, Level to) {
  Text text = {.arena = ctx->arena};
  for (const Step *step = STEPS; step < STEPS + COUNT_OF(STEPS); step++)
    if (step->towards > from && step->towards <= to && opt_level >= step->from_opt_level)
      text_printf(&text, "%s%s", text.length ? "," : "", step->passes);
  return text_string(&text);
}

Passes all_passes(Context *ctx) {
  Passes passes = {0};
#define PASS(id) PUSH(ctx->arena, passes, &id##_pass);
#include "passes/passes.def"
#undef PASS
  return passes;
}
