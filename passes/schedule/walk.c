// The schedule `walk`: a forest as tables, through which several walks advance in step.
//
// A step costs the same at any level, while to compare a whole level with a tile of rows costs as
// many vector operations as the level has branches. So vectors take the top of each tree, and all
// of a boosted one. The model does not say how rows spread, so every leaf counts as equally likely.
#include <math.h>

#include "passes/analysis/forest_order.h"
#include "passes/schedule/schedule.h"
#include "support/integer.h"

enum {
  LEVELS = 64,         // that are told apart. Deeper ones count as the last
  TASK_CYCLES = 20000, // that are worth waking a thread for
  RECORD_BYTES = 8,
  TILE_VECTORS = 8,
  MOST_WAYS = 10,    // that leave x86-64 the registers for a step
  ROWS_IN_PLACE = 8, // that share the cost of starting the threads
  MOST_TILES = 4,    // in a task, for the sake of the cache
};

typedef struct Census {
  double branches[LEVELS + 1], leaves[LEVELS + 1], trees[LEVELS + 1]; // by level, or by depth
  double tree_count, leaf_count, columns, leaf_width, bytes;
  int depth;
} Census;

static Census take_census(const Op *op) {
  Arena scratch = {0};
  Forest f = forest_of(op);
  ForestOrder order = order_forest(op, &f, &scratch);
  Census c = {.tree_count = f.roots.count,
              .columns = order.columns.count + 1,
              .leaf_width = leaf_width(&f),
              .leaf_count = 1};
  FOR_EACH (place, order.places) {
    int leaves = is_leaf_node(f.low.items[place.branch]) + is_leaf_node(f.high.items[place.branch]);
    c.branches[min_int(place.level, LEVELS)]++;
    c.leaves[min_int(place.level + 1, LEVELS)] += leaves;
    c.leaf_count += leaves;
  }
  FOR_EACH (depth, order.depths) {
    c.trees[min_int(depth, LEVELS)]++;
    c.depth = (int)max_int(c.depth, min_int(depth, LEVELS));
  }
  c.bytes = (2.0 * order.places.count + c.tree_count) * RECORD_BYTES;
  if (c.leaf_width > 1)
    c.bytes += (double)f.weights.count * element_bytes(element_of(result(op, 0)));
  arena_release(&scratch);
  return c;
}

// --- Cycles for one row

/// Two loads in turn, a comparison and an addition, unless other walks fill the time.
static double step_cycles(const Costs *costs, const Schedule *s) {
  const double instructions = s->in_place ? 20 : 5, others = s->in_place ? 12 : 4;
  return fmax((2.0 * costs->load_latency + others) / (double)s->ways,
              instructions / costs->instructions);
}

/// From this level down. Past its fixed steps, a group goes on until its slowest walk arrives.
static double walk_cycles(const Census *c, const Costs *costs, const Schedule *s, int level) {
  const double checked_step = 1.3;
  double fixed = 0, checked = 0, checks = 0, arrived = 1, more = 0;
  for (int depth = 0; depth <= c->depth; depth++) {
    if (depth > max_int(s->steps, level))
      more += more == 0 ? 1 : 1 - pow(arrived / c->leaf_count, (double)s->ways);
    arrived += c->leaves[depth];
    fixed += c->trees[depth] * (double)max_int(min_int(depth, s->steps) - level, 0);
    checked += c->trees[depth] * more;
    checks += more == 0 ? 0 : c->trees[depth];
  }
  return (fixed + checked_step * checked) * step_cycles(costs, s) +
         checks * costs->misprediction / (double)s->ways;
}

static double lone_row_cycles(const Census *c, const Costs *costs, const Schedule *s) {
  const double key = 10, leaf = 9; // instructions
  double filled = (double)round_up((int64_t)c->tree_count, s->ways) / c->tree_count;
  return ((s->in_place ? 0 : key * c->columns) + (leaf + c->leaf_width) * c->tree_count) /
             costs->instructions +
         filled * walk_cycles(c, costs, s, 0);
}

/// Two comparisons and a blend for each vector, unless those of the test before keep them waiting.
static double test_cycles(Target target, int lanes, const Schedule *s) {
  const double latency = 10, setup = 2, vector = target.vector_bits > 256 ? 2.3 : 1.5;
  return fmax(latency, setup + vector * (double)ceil_div(s->tile_rows, lanes)) /
         (double)s->tile_rows;
}

static double tile_row_cycles(const Census *c, Target target, int lanes, const Schedule *s) {
  const double key = 6, leaf = 5; // instructions
  int level = (int)min_int(s->walk_level - 1, c->depth);
  double tests = 0, copies = 1 + (level > 0 && level < c->depth), leaves = c->tree_count;
  for (int k = 0; k < level; k++) tests += c->branches[k];
  if (level && level == c->depth && c->leaf_width == 1) leaves /= lanes;
  double instructions =
      key * copies * c->columns + (leaf * copies + c->leaf_width / lanes) * leaves;
  double cycles = instructions / target.costs->instructions +
                  tests * test_cycles(target, lanes, s) + walk_cycles(c, target.costs, s, level);
  // Keys that the second cache cannot hold wait for memory.
  return c->columns * (double)s->tile_rows * copies * 4 > target.l2_bytes ? 2 * cycles : cycles;
}

// --- Choices

static int64_t best_steps(const Census *c, const Costs *costs, Schedule s) {
  int64_t best = max_int(c->depth, 1);
  double least = INFINITY;
  for (s.steps = best; s.steps >= 1; s.steps--) {
    double cycles = walk_cycles(c, costs, &s, 0);
    if (cycles >= least) continue;
    least = cycles;
    best = s.steps;
  }
  return best;
}

/// A lone row finds no tree in the first cache. Small ones are worth fetching whole.
static int64_t lines_to_fetch(const Census *c, Target target, const Schedule *s) {
  double steps = 0;
  for (int depth = 0; depth <= c->depth; depth++) steps += c->trees[depth] * depth;
  double lines = c->bytes / 64 / fmax(steps, 1);
  return s->ways > 1 && c->bytes > target.l1_bytes && lines <= 1.5
             ? (int64_t)ceil(fmin(lines, 1) * (double)s->ways)
             : 0;
}

static int64_t worth_a_task(double cycles) { return (int64_t)ceil(TASK_CYCLES / cycles); }

static int64_t typical_rows(const Site *site) {
  return max_int(typical_size(site->module, size_of(result(site->op, 0), 0)), 1);
}

static void add_tiled(const Site *site, const Census *c, int lanes, Schedule s, Candidates *all) {
  const Schedule *given = &site->given;
  double lone = lone_row_cycles(c, site->target.costs, &s);
  double tiled = tile_row_cycles(c, site->target, lanes, &s), room = site->target.l2_bytes / 4.0;
  s.few_rows =
      given_or(given->few_rows, (int64_t)ceil((double)s.tile_rows * fmin(tiled / lone, 0.5)));
  s.task_rows = given_or(given->task_rows, worth_a_task(tiled));
  s.tree_block =
      given_or(given->tree_block, (int64_t)ceil(c->tree_count * fmin(room / c->bytes, 1)));
  // Only a forest that leaves the cache gains from several tiles in a task.
  double tiles = c->bytes < room ? 1 : MOST_TILES;
  double rows = fmax(tiles * (double)s.tile_rows, (double)s.task_rows);
  s.row_block = given_or(given->row_block, (int64_t)fmin(rows, room / (4 * c->columns)));
  s.row_block = round_up(max_int(s.row_block, 1), s.tile_rows);
  int64_t count = typical_rows(site);
  // Tiles that are not typical only break the tie.
  s.cost = count <= s.few_rows ? (double)count * lone + tiled / lone : (double)count * tiled;
  PUSH(site->op->ctx->arena, *all, s);
}

static const char *objection(const Site *site) {
  return site->op->kind == OP_FOREST ? NULL : NOT_ITS_WORK;
}

/// What a schedule needs for few rows, which all have.
static Schedule for_few_rows(const Site *site, const Census *c, Schedule s) {
  const Schedule *given = &site->given;
  s.walk_level = 1;
  s.steps = given_or(given->steps, best_steps(c, site->target.costs, s));
  s.lines = given_or(given->lines, lines_to_fetch(c, site->target, &s));
  double walk = lone_row_cycles(c, site->target.costs, &s) / c->tree_count;
  s.task_walks = given_or(given->task_walks, worth_a_task(walk));
  return s;
}

static void add_untiled(const Site *site, const Census *c, Schedule s, int64_t rows,
                        Candidates *all) {
  s.tile_rows = 1;
  s.few_rows = given_or(site->given.few_rows, rows);
  s.cost = (double)typical_rows(site) * lone_row_cycles(c, site->target.costs, &s);
  PUSH(site->op->ctx->arena, *all, s);
}

static void propose(const Site *site, Candidates *candidates) {
  const Schedule *given = &site->given;
  Census c = take_census(site->op);
  int lanes = target_lanes(site->target, element_of(result(site->op, 0)));
  // A core that has no vectors and runs in order has few registers, and as little memory for tiles.
  bool is_small = lanes == 1 && site->target.costs->instructions < 3;
  Schedule s = {.ways = given_or(given->ways, is_small                       ? 1
                                              : c.tree_count < 4 * MOST_WAYS ? 8
                                                                             : MOST_WAYS)};
  // A row may have far more features, such as words, than its walks will read.
  if (c.depth && (given->in_place || !given->tile_rows)) {
    Schedule in_place = for_few_rows(
        site, &c, (Schedule){.ways = given_or(given->ways, min_int(s.ways, 8)), .in_place = 1});
    add_untiled(site, &c, in_place, is_small ? 1 : ROWS_IN_PLACE, candidates);
    if (given->in_place) return;
  }
  s = for_few_rows(site, &c, s);
  bool is_lone = size_of(result(site->op, 0), 0)->range.high <= 1;
  if (given->tile_rows ? given->tile_rows == 1 : is_small || is_lone) {
    add_untiled(site, &c, s, 1, candidates);
    return;
  }
  int64_t unit = max_int(lanes, 8);
  int64_t tallest = round_up(given_or(given->tile_rows, max_int(TILE_VECTORS * lanes, 32)), unit);
  int last = lanes > 1 ? c.depth + 1 : 1, wanted = (int)min_int(given->walk_level, last);
  for (s.tile_rows = tallest; s.tile_rows % unit == 0; s.tile_rows /= 2) {
    for (s.walk_level = wanted ? wanted : 1; s.walk_level <= (wanted ? wanted : last);
         s.walk_level++)
      add_tiled(site, &c, lanes, s, candidates);
    if (given->tile_rows || s.tile_rows == unit) break;
  }
}

const ScheduleKind walk_schedule = {"walk", objection, .propose = propose};
