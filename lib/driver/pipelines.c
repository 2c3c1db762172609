// The opt levels, as pipelines. Levels change speed only: each accepts the same models.
#include "dialect/extension.h"
#include "driver/driver.h"
#include "passes/passes.h"

typedef struct Step {
  Level towards;
  int lowest, highest; // the opt levels that run it
  const char *passes;
} Step;

static const Step STEPS[] = {
    {LEVEL_GRAPH, 0, 3, "inline,partition,generate-external,expand-custom"},
    {LEVEL_GRAPH, 0, 3, "expand-softmax,dce,hoist-asserts"},
    {LEVEL_GRAPH, 1, 3, "canonicalize,cse,dce,hoist-slices,dce"},

    // From here on, passes read the target.
    {LEVEL_KERNEL, 0, 0, "fuse{alone}"},
    {LEVEL_KERNEL, 2, 3, "hoist-products"},
    {LEVEL_KERNEL, 1, 3, "narrow-products,pack-blocks,cse,dce"},
    {LEVEL_KERNEL, 1, 1, "schedule{winograd=0}"},
    {LEVEL_KERNEL, 2, 3, "split-taps,keep-planes,group-pixels,sink-transposes,dce"},
    {LEVEL_KERNEL, 2, 3, "requantize,dce,split-reductions,flatten-windows,dce"},
    {LEVEL_KERNEL, 2, 3, "merge-products,canonicalize,split-batch,dce,split-rows,dce"},
    {LEVEL_KERNEL, 2, 2, "schedule"},
    {LEVEL_KERNEL, 3, 3, "strassen,dce,schedule{thorough}"},
    {LEVEL_KERNEL, 1, 3, "pack-weights,cse,dce,fold-constants,flush-weights,split-outliers"},
    {LEVEL_KERNEL, 1, 3, "canonicalize,cse,dce,fuse"},

    {LEVEL_BUFFER, 0, 0, "bufferize{share=0}"},
    {LEVEL_BUFFER, 1, 3, "bufferize,schedule,share-kernels"},

    {LEVEL_LOOP, 0, 0, "lower{schedules=0},dce"},
    {LEVEL_LOOP, 1, 3, "lower,canonicalize,dce"},

    {LEVEL_LEGAL, 0, 3, "flatten-buffers"},
    {LEVEL_LEGAL, 1, 3, "unravel,coalesce,tile,parallelize,peel,vectorize,unroll,canonicalize,dce"},
    {LEVEL_LEGAL, 0, 3, "hoist-scratch,plan-memory,outline-parallel,expand-math,legalize-types"},
    {LEVEL_LEGAL, 1, 3, "cse,hoist-invariants"},
    {LEVEL_LEGAL, 0, 3, "dce,lower-abi,legalize-index"},
};

static void append_passes(Text *text, const char *passes) {
  if (passes) text_printf(text, "%s%s", text->length ? "," : "", passes);
}

const char *pipeline_between(const cairn_options *options, Level from, Level to) {
  Text text = {.arena = options->ctx->arena};
  if (from == LEVEL_GRAPH) append_passes(&text, options->added_first);
  for (Level level = from == LEVEL_GRAPH ? from : from + 1; level <= to; level++) {
    for (const Step *step = STEPS; step < STEPS + COUNT_OF(STEPS); step++)
      if (step->towards == level && options->opt_level >= step->lowest &&
          options->opt_level <= step->highest)
        append_passes(&text, step->passes);
    append_passes(&text, options->added[level]);
  }
  return text_string(&text);
}

Passes all_passes(Context *ctx) {
  Passes passes = {0};
#define PASS(id) PUSH(ctx->arena, passes, &id##_pass);
#include "passes/passes.def"
#undef PASS
  FOR_EACH (pass, extensions_of(ctx)->passes) PUSH(ctx->arena, passes, pass);
  return passes;
}
