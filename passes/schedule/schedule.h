// How a kernel is computed, apart from what it computes; see docs/schedules.md.
#pragma once

#include "dialect/multiply.h"
#include "dialect/schedule.h"
#include "passes/analysis/constants.h"
#include "passes/analysis/domain.h"

typedef struct ScheduleKind ScheduleKind;

/// The attribute {schedule}. A field that it lacks is 0 or NULL.
typedef struct Schedule {
  const ScheduleKind *kind;
  const Multiply *multiply;
#define FIELD(name, most) int64_t name;
  SCHEDULE_PARAMETERS(FIELD)
#undef FIELD
  double cost; // of a candidate: about how many cycles it takes
} Schedule;
typedef VEC(Schedule) Candidates;

/// An op that needs a schedule. A product is scheduled twice: at the graph level, for what decides
/// the layout of its weights, and as the root of its kernel, for the rest.
typedef struct Site {
  Op *module, *op;
  const Constants *constants; // at the graph level; NULL in a kernel
  const ScheduleKind *barred; // by an option of the pass
  bool is_thorough;           // it may get what costs much compile time or weights
  bool is_plain;              // it gets plain loops if they can compute it

  // Set by `choose_schedule`.
  Schedule given;           // by a tuning record, an embedder, the text, or the graph level
  Target target;            // with as much of the caches as that allows
  const Multiply *rounding; // while candidates are proposed that round f32 factors for it
} Site;

struct ScheduleKind {
  const char *name;
  /// NULL if it applies. Otherwise why not, or NOT_ITS_WORK where nobody would ask.
  const char *(*objection)(const Site *site);
  /// Adds candidates, each with as many of the given fields as it can honour.
  void (*propose)(const Site *site, Candidates *candidates);
  /// If set, lays out the operands at the graph level. Returns what replaces the op, or NULL.
  Value *(*pack)(Builder *b, const Site *site, const Schedule *schedule);
  bool can_round; // it also proposes candidates for a site's {rounding}
};
#define NOT_ITS_WORK ""

#define SCHEDULE(id) extern const ScheduleKind id##_schedule;
#include "passes/schedule/kinds.def"
#undef SCHEDULE

/// Takes the cheapest candidate that agrees with the op's attribute, and writes it there. The kind
/// is NULL after a failure.
Schedule choose_schedule(Site *site);
void write_schedule(Op *op, const Schedule *schedule);
void remove_schedule(Op *op);

/// Whether the op is a product whose algorithm must be chosen before its weights are laid out.
bool is_scheduled_early(const Constants *constants, const Op *op);

static inline int64_t given_or(int64_t given, int64_t fallback) { return given ? given : fallback; }
