// The schedule `branches`: a small forest as nested `if`s. A row reads only the features on its
// way, but a deep pipeline pays for each wrong guess.
#include "dialect/forest.h"
#include "passes/schedule/schedule.h"
#include "support/integer.h"

/// Larger code would miss the instruction cache, and be slow to compile.
enum { MOST_STATEMENTS = 4096, MOST_LEVELS = 48, MOST_TARGETS = 64 };

/// Of a forest as code, in which a shared branch is written once for each way to it.
typedef struct Extent {
  int64_t statements, leaves, levels; // the last are summed over the leaves
} Extent;

static void measure(const Forest *f, int64_t node, int level, Extent *extent) {
  if (level > MOST_LEVELS) extent->statements += MOST_STATEMENTS;
  if (extent->statements > MOST_STATEMENTS) return;
  extent->statements += is_leaf_node(node) ? leaf_width(f) : 1;
  if (is_leaf_node(node)) {
    extent->leaves++;
    extent->levels += level;
    return;
  }
  measure(f, f->low.items[node], level + 1, extent);
  measure(f, f->high.items[node], level + 1, extent);
}

static Extent extent_of(const Forest *f) {
  Extent extent = {0};
  FOR_EACH (root, f->roots) measure(f, root, 0, &extent);
  return extent;
}

static const char *objection(const Site *site) {
  if (site->op->kind != OP_FOREST) return NOT_ITS_WORK;
  Forest f = forest_of(site->op);
  bool fits = extent_of(&f).statements <= MOST_STATEMENTS &&
              size_of(result(site->op, 0), 1)->constant <= MOST_TARGETS;
  if (fits) return NULL;
  return site->given.kind ? "its trees are too large to be code" : NOT_ITS_WORK;
}

static void propose(const Site *site, Candidates *candidates) {
  const double wrong_guesses = 0.35, instructions = 4; // for each branch
  const Costs *costs = site->target.costs;
  Forest f = forest_of(site->op);
  Extent extent = extent_of(&f);
  double branch = instructions / costs->instructions + wrong_guesses * costs->misprediction;
  double tree = branch * (double)extent.levels / (double)extent.leaves + leaf_width(&f);
  int64_t rows = max_int(typical_size(site->module, size_of(result(site->op, 0), 0)), 1);
  PUSH(site->op->ctx->arena, *candidates, (Schedule){.cost = (double)rows * f.roots.count * tree});
}

const ScheduleKind branches_schedule = {"branches", objection, .propose = propose};
