// Reads what is given of a schedule, and completes it from the kinds' candidates.
#include <inttypes.h>
#include <string.h>

#include "ir/remark.h"
#include "ir/verify.h"
#include "passes/schedule/round_factors.h"
#include "support/integer.h"

static const ScheduleKind *const KINDS[] = {
#define SCHEDULE(id) &id##_schedule,
#include "passes/schedule/kinds.def"
#undef SCHEDULE
};

typedef struct Parameter {
  const char *attribute;
  size_t offset;
  int64_t most;
} Parameter;

static const Parameter PARAMETERS[] = {
#define PARAMETER(name, most) {"schedule." #name, offsetof(Schedule, name), most},
    SCHEDULE_PARAMETERS(PARAMETER)
#undef PARAMETER
};

#define FOR_PARAMETERS(p)                                                                          \
  for (const Parameter *p = PARAMETERS; p < PARAMETERS + COUNT_OF(PARAMETERS); p++)

static const char *name_of(const Parameter *p) { return strchr(p->attribute, '.') + 1; }

static int64_t *field(const Schedule *schedule, const Parameter *p) {
  return (int64_t *)((char *)schedule + p->offset);
}

// --- The attribute

static const ScheduleKind *read_kind(const Op *op) {
  const char *name = get_text(op, "schedule.kind");
  Text known = {.arena = op->ctx->arena};
  for (int k = 0; k < COUNT_OF(KINDS) && *name; k++) {
    if (!strcmp(KINDS[k]->name, name)) return KINDS[k];
    text_printf(&known, "%s%s", k ? ", " : "", KINDS[k]->name);
  }
  if (*name)
    invalid(op, "has the unknown schedule '%s'; the kinds are %s", name, text_string(&known));
  return NULL;
}

static Schedule read_schedule(const Op *op) {
  const char *multiply = get_text(op, "schedule.multiply");
  Schedule schedule = {.kind = read_kind(op), .multiply = multiply_named(multiply)};
  if (*multiply && !schedule.multiply) invalid(op, "has the unknown instruction '%s'", multiply);
  FOR_PARAMETERS (p)
    if (has_attr(op, p->attribute))
      *field(&schedule, p) = min_int(max_int(get_int(op, p->attribute), 1), p->most);
  return schedule;
}

void remove_schedule(Op *op) {
  remove_attr(op, "schedule.kind");
  remove_attr(op, "schedule.multiply");
  FOR_PARAMETERS (p) remove_attr(op, p->attribute);
}

void write_schedule(Op *op, const Schedule *schedule) {
  remove_schedule(op);
  set_text(op, "schedule.kind", schedule->kind->name);
  if (schedule->multiply) set_text(op, "schedule.multiply", schedule->multiply->name);
  FOR_PARAMETERS (p)
    if (*field(schedule, p)) set_int(op, p->attribute, min_int(*field(schedule, p), p->most));
}

// --- Choosing

static void gather_candidates(const Site *site, Candidates *all) {
  bool wants_loops = site->is_plain && !loops_schedule.objection(site);
  for (int k = 0; k < COUNT_OF(KINDS); k++) {
    const ScheduleKind *kind = KINDS[k], *given = site->given.kind;
    if (site->rounding && !kind->can_round) continue;
    if (kind != given && (kind == site->barred || (wants_loops && kind != &loops_schedule)))
      continue;
    const char *objection = kind->objection(site);
    if (objection && !site->rounding && (given ? kind == given : *objection))
      remark(site->op, "does not get the %s schedule: %s", kind->name,
             *objection ? objection : "that is for other work");
    int first = all->count;
    if (!objection) kind->propose(site, all);
    for (int j = first; j < all->count; j++) all->items[j].kind = kind;
  }
}

/// The given kind counts most, then the given algorithm, and then the given instruction.
static int agreement(const Schedule *candidate, const Schedule *given) {
  return 4 * (candidate->kind == given->kind) + 2 * (given_or(candidate->m, 1) == given->m) +
         (given->multiply && candidate->multiply == given->multiply);
}

static bool is_better(const Schedule *a, const Schedule *b, const Schedule *given) {
  int lead = agreement(a, given) - agreement(b, given);
  return lead ? lead > 0 : a->cost < b->cost;
}

static void sort_candidates(Candidates all, const Schedule *given) {
  for (int k = 1; k < all.count; k++) {
    Schedule next = all.items[k];
    int at = k;
    for (; at && is_better(&next, &all.items[at - 1], given); at--)
      all.items[at] = all.items[at - 1];
    all.items[at] = next;
  }
}

/// The graph level has no use for the fields that are chosen in the kernel, and hands them on.
static void keep_for_kernel(const Schedule *given, Schedule *chosen) {
  int64_t m = chosen->m;
  FOR_PARAMETERS (p) *field(chosen, p) = given_or(*field(chosen, p), *field(given, p));
  chosen->m = m;
}

static void remark_on_changes(const Op *op, const Schedule *chosen) {
  FOR_PARAMETERS (p) {
    int64_t asked = get_int(op, p->attribute), got = *field(chosen, p);
    if (has_attr(op, p->attribute) && got && got != asked)
      remark(op, "cannot have %s = %" PRId64 ", and gets %" PRId64, name_of(p), asked, got);
  }
}

/// Gives `tune` the runners-up, as lines of a tuning record that say how each differs.
static void list_alternatives(const Site *site, Candidates all) {
  Arena *arena = site->op->ctx->arena;
  const char *node = site->op->location ? site->op->location->node : NULL;
  if (!node || strpbrk(node, "\r\n") || site->given.kind) return;
  Texts lines = get_texts(site->module, "alternatives");
  for (const Schedule *s = all.items + 1; s < all.items + all.count; s++) {
    if (s->multiply != all.items->multiply || (s->m != all.items->m && (s->cache || s->tasks)))
      continue;
    Text line = {.arena = arena};
    if (s->m != all.items->m) text_printf(&line, "algorithm=%" PRId64 " ", given_or(s->m, 1));
    FOR_PARAMETERS (p)
      if (is_tuned(name_of(p)) && *field(s, p) && *field(s, p) != *field(all.items, p))
        text_printf(&line, "%s=%" PRId64 " ", name_of(p), *field(s, p));
    if (line.length && s->kind != &loops_schedule)
      PUSH(arena, lines, arena_printf(arena, "%snode=%s", text_string(&line), node));
  }
  set_attr(site->module, (Attr){"alternatives", ATTR_TEXTS, .texts = lines});
}

Schedule choose_schedule(Site *site) {
  enum { ALL = 100 };
  Op *op = site->op;
  site->given = read_schedule(op);
  site->target = target_of(site->module);
  site->target.l1_bytes = (int)(site->target.l1_bytes * given_or(site->given.cache, ALL) / ALL);
  site->target.l2_bytes = (int)(site->target.l2_bytes * given_or(site->given.cache, ALL) / ALL);
  Candidates all = {0};
  Multiplies roundings = find_roundings(site);
  gather_candidates(site, &all);
  FOR_EACH (rounding, roundings) {
    site->rounding = rounding;
    gather_candidates(site, &all);
  }
  site->rounding = NULL;
  if (!all.count) invalid(op, "has no schedule that can compute it\n  --remarks says why");
  if (op->ctx->failed) return (Schedule){0};
  sort_candidates(all, &site->given);
  if (has_attr(site->module, "alternatives")) list_alternatives(site, all);
  if (roundings.count && !site->given.kind && !rounds_factors(op, all.items))
    remark(op, "stays in f32: rounding its factors would cost more than it saves");
  if (site->constants) keep_for_kernel(&site->given, all.items);
  remark_on_changes(op, all.items);
  write_schedule(op, all.items);
  return *all.items;
}

bool is_scheduled_early(const Constants *constants, const Op *op) {
  return op->kind == OP_CONV || (op->kind == OP_MATMUL && rank_of(operand(op, 1)) == 2 &&
                                 is_constant(constants, operand(op, 1)));
}
