#include "ir/pass_manager.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "ir/print.h"
#include "ir/remark.h"
#include "ir/verify.h"

// --- Reading a pipeline

typedef struct Reader {
  Context *ctx;
  const char *text, *next;
} Reader;

static void skip_space(Reader *r) { r->next += strspn(r->next, " \t\r\n"); }

static bool accept_char(Reader *r, char c) {
  skip_space(r);
  if (*r->next != c) return false;
  r->next++;
  return true;
}

static bool fail_expected(Reader *r, const char *what) {
  return fail_as(r->ctx, FAULT_USAGE, NULL,
                 "expected %s at character %d of the pipeline '%s'\n"
                 "  a pipeline reads like: cse,name{option=1,flag},dce",
                 what, (int)(r->next - r->text) + 1, r->text);
}

static const char *read_name(Reader *r, const char *what) {
  skip_space(r);
  size_t length = strcspn(r->next, " \t\r\n,={}");
  if (!length) fail_expected(r, what);
  r->next += length;
  return arena_copy_text(r->ctx->arena, r->next - length, length);
}

static int count_options(const Pass *pass) {
  int count = 0;
  while (count < MAX_PASS_OPTIONS && pass->options[count].name) count++;
  return count;
}

static bool fail_unknown_option(Context *ctx, const Pass *pass, const char *name) {
  Text known = {.arena = ctx->arena};
  for (int k = 0; k < count_options(pass); k++)
    text_printf(&known, "%s%s", k ? ", " : "", pass->options[k].name);
  return fail_as(ctx, FAULT_USAGE, NULL, "the pass '%s' has no option '%s'; it has %s", pass->name,
                 name, known.length ? text_string(&known) : "none");
}

static bool read_option(Reader *r, PassStep *step) {
  const char *name = read_name(r, "an option");
  int k = 0, count = count_options(step->pass);
  while (k < count && strcmp(step->pass->options[k].name, name) != 0) k++;
  if (k == count) return fail_unknown_option(r->ctx, step->pass, name);
  step->options[k] = 1;
  if (!accept_char(r, '=')) return true;
  char *end;
  errno = 0;
  step->options[k] = strtoll(r->next, &end, 10);
  if (end == r->next || errno) return fail_expected(r, "an integer");
  r->next = end;
  return true;
}

static bool read_step(Reader *r, Passes known, PassStep *step) {
  const char *name = read_name(r, "a pass");
  step->pass = find_pass(r->ctx, known, name);
  if (!step->pass) return false;
  for (int k = 0; k < MAX_PASS_OPTIONS; k++) step->options[k] = step->pass->options[k].fallback;
  if (!accept_char(r, '{') || accept_char(r, '}')) return true;
  do
    if (!read_option(r, step)) return false;
  while (accept_char(r, ','));
  return accept_char(r, '}') || fail_expected(r, "',' or '}'");
}

const Pass *find_pass(Context *ctx, Passes known, const char *name) {
  FOR_EACH (pass, known)
    if (!strcmp(pass->name, name)) return pass;
  fail_as(ctx, FAULT_USAGE, NULL, "there is no pass named '%s'\n  try: cairn-opt --list-passes",
          name);
  return NULL;
}

bool parse_pipeline(Context *ctx, Passes known, const char *text, Pipeline *pipeline) {
  Reader reader = {ctx, text, text};
  if (accept_char(&reader, '\0')) return true;
  do {
    PassStep step = {0};
    if (!read_step(&reader, known, &step)) return false;
    PUSH(ctx->arena, *pipeline, step);
  } while (accept_char(&reader, ','));
  return accept_char(&reader, '\0') || fail_expected(&reader, "','");
}

// --- Running it

static bool check_no_custom_op(const Op *module, const Pass *pass) {
  FOR_NESTED (op, module)
    if (op->info->dialect == DIALECT_CUSTOM)
      return fail_as(op->ctx, FAULT_USAGE, op->location,
                     "the pass '%s' cannot run while there is a %s\n"
                     "  it needs an expansion, or a code generator that accepts it",
                     pass->name, op->info->name);
  return true;
}

static bool check_accepts(const PassManager *manager, const Op *module, const Pass *pass) {
  Level level = level_of(module), wanted = LEVEL_GRAPH;
  if (pass->takes >> level & 1) return !pass->leaves || check_no_custom_op(module, pass);
  while (!(pass->takes >> wanted & 1)) wanted++;
  Text advice = {.arena = module->ctx->arena};
  FOR_EACH (other, manager->known)
    if (other->leaves > level && other->leaves <= wanted)
      text_printf(&advice, "%s'%s'", advice.length ? ", " : "", other->name);
  return fail_as(module->ctx, FAULT_USAGE, NULL,
                 "the pass '%s' takes the %s level, but the module is at the %s level\n  run %s%s",
                 pass->name, level_name(wanted), level_name(level), text_string(&advice),
                 advice.length ? " before it" : "it earlier");
}

/// Whatever is wrong with the IR now, the pass did it.
static bool check_outcome(const PassManager *manager, Op *module, const Pass *pass) {
  Context *ctx = module->ctx;
  if (!(manager->verify_each || pass->is_foreign) || verify_module(module)) return true;
  if (!pass->is_foreign) ctx->error.fault = FAULT_BUG;
  ctx->error.message =
      arena_printf(ctx->arena, "the pass '%s' left invalid IR: %s", pass->name, ctx->error.message);
  return false;
}

static void log_text(const PassManager *manager, Context *ctx, const Text *text) {
  if (manager->log && !manager->log(manager->log_data, text_string(text), text->length))
    fail(ctx, NULL, "cannot write the log");
}

static void log_module(const PassManager *manager, const Op *module, const Pass *pass) {
  Arena scratch = {0};
  Text text = {.arena = &scratch};
  text_printf(&text, "// ----- after %s\n", pass->name);
  print_op(&text, module, (PrintOptions){.locations = manager->print_locations});
  log_text(manager, module->ctx, &text);
  arena_release(&scratch);
}

/// Gives the remarks from `first` on the name of their pass, and logs those that are new.
static void sign_remarks(const PassManager *manager, Context *ctx, int first, const Pass *pass) {
  Map seen = {0};
  for (Remark *r = ctx->remarks.items + first; r < ctx->remarks.items + ctx->remarks.count; r++) {
    r->text = arena_printf(ctx->arena, "%s [%s]", r->text, pass->name);
    if (!manager->remarks) continue;
    Text line = {.arena = ctx->arena};
    print_remark(&line, ctx, r);
    if (!map_get_text(&seen, text_string(&line))) log_text(manager, ctx, &line);
    map_put_text(ctx->arena, &seen, text_string(&line), r);
  }
}

static bool run_step(const PassManager *manager, Op *module, const PassStep *step, Text *timings) {
  Context *ctx = module->ctx;
  if (!check_accepts(manager, module, step->pass)) return false;
  PassRun run = {.pass = step->pass, .ctx = ctx, .module = module, .evaluate = manager->evaluate};
  memcpy(run.options, step->options, sizeof run.options);
  Stopwatch start = start_stopwatch();
  int remarks = ctx->remarks.count;
  step->pass->run(&run);
  if (step->pass->leaves && !ctx->failed) set_level(module, step->pass->leaves);
  sign_remarks(manager, ctx, remarks, step->pass);
  print_stopwatch(timings, start, step->pass->name);
  if (!ctx->failed && manager->print_after_all) log_module(manager, module, step->pass);
  return !ctx->failed && check_outcome(manager, module, step->pass);
}

/// Drops what follows the first run of the pass.
static bool cut_after(Context *ctx, Pipeline *pipeline, const char *name) {
  for (int k = 0; k < pipeline->count; k++) {
    if (strcmp(pipeline->items[k].pass->name, name) != 0) continue;
    pipeline->count = k + 1;
    return true;
  }
  return fail_as(ctx, FAULT_USAGE, NULL,
                 "cannot stop after '%s', which this pipeline does not run\n"
                 "  try: cairn-opt -O2 --print-pipeline",
                 name);
}

bool run_pipeline(const PassManager *manager, Op *module, Pipeline pipeline) {
  Context *ctx = module->ctx;
  if (manager->stop_after && !cut_after(ctx, &pipeline, manager->stop_after)) return false;
  Text timings = {.arena = ctx->arena};
  Stopwatch start = start_stopwatch();
  FOR_EACH (step, pipeline) {
    if (manager->progress) manager->progress(step.pass->name, manager->progress_data);
    hold_failure(ctx);
    run_step(manager, module, &step, &timings);
    if (!release_failure(ctx)) return false;
  }
  print_stopwatch(&timings, start, "all passes");
  if (manager->time_passes) log_text(manager, ctx, &timings);
  return !ctx->failed;
}

void log_stage(const PassManager *manager, Context *ctx, Stopwatch start, const char *stage) {
  if (!manager->time_passes || ctx->failed) return;
  Text line = {.arena = ctx->arena};
  print_stopwatch(&line, start, stage);
  log_text(manager, ctx, &line);
}
