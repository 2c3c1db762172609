// The schedule `attention`: two matmuls with work on rows between them, (f(Q Kᵀ)) V.
#include <math.h>

#include "dialect/precision.h"
#include "ir/remark.h"
#include "passes/schedule/softmax_rows.h"
#include "passes/schedule/tile_shape.h"
#include "support/integer.h"

enum { TILES_TO_AMORTIZE_PACKING = 8, TILES_IN_BLOCK = 4, TASKS_PER_WORKER = 2, MOST_VECTORS = 4 };

static const char *objection(const Site *site) {
  const Op *second = site->constants ? NULL : later_anchor(site->op);
  if (!second) return NOT_ITS_WORK;
  if (site->op->kind != OP_MATMUL || second->kind != OP_MATMUL)
    return "its two products are not both matmuls; run pack-weights before fuse";
  Domain scores = follow_root(site->op);
  if (scores.row_axis != scores.shape.rank - 1 || !position_in(&scores, operand(second, 0)))
    return "the second product does not take the rows of the first";
  return NULL;
}

// --- A running softmax

enum { FEW_QUERIES = 6, TILES_OF_KEYS = 16, TALLEST = 8, LARGEST_HEAD = 512 };

static const char *why_not_running(const Domain *scores, const Op *second) {
  const Dim *sizes[] = {size_of(operand(scores->root, 0), -1), size_of(result(second, 0), -1)};
  if (element_of(result(second, 0)) != F32 || element_of(result(scores->root, 0)) != F32)
    return "it is not in f32";
  for (int k = 0; k < COUNT_OF(sizes); k++)
    if (!dim_is_constant(sizes[k]) || sizes[k]->constant < 1 || sizes[k]->constant > LARGEST_HEAD)
      return "the size of its heads is not fixed, or is too large";
  return read_softmax_rows(scores, second, &(SoftmaxRows){0}) ? NULL
                                                              : "its rows are not a plain softmax";
}

/// Whether the element at `position` is the same for all values of `variable`.
static bool is_same_along(Value *tensor, Index position, const Dim *variable) {
  Access x = trace_access(tensor, position);
  if (!has_trait(x.tensor->op, ELEMENTWISE))
    return defined_by(x.tensor, OP_CONSTANT) || !shape_uses(x.position, variable);
  FOR_EACH (value, x.tensor->op->operands)
    if (!is_same_along(value, x.position, variable)) return false;
  return true;
}

static bool is_shared_by(Value *side, int64_t heads) {
  Context *ctx = side->type->ctx;
  int axis = rank_of(side) - 3;
  const Dim *all = size_of(side, axis);
  if (!dim_is_constant(all) || all->constant % heads) return false;
  Index at = variable_index(ctx, shape_of(side));
  Index split = variable_index(ctx, shape_of_ints(ctx, INTS(all->constant / heads, heads)));
  at.at[axis] = dim_add(dim_mul_int(split.at[0], heads), split.at[1]);
  return is_same_along(side, at, split.at[1]);
}

static int64_t sharing_heads(const Site *site, const Op *second) {
  int64_t heads = given_or(site->given.heads, max_int(site->target.registers / 2 - 1, 1));
  if (rank_of(result(second, 0)) < 3) return 1;
  while (heads > 1 &&
         !(is_shared_by(operand(site->op, 1), heads) && is_shared_by(operand(second, 1), heads)))
    heads--;
  return heads;
}

/// With the queries along the lanes, a bias for each query and key would have to be gathered.
static bool reads_bias(const Op *first, Value *tensor, Index position, Index variables, int depth) {
  enum { DEEPEST = 8 };
  Access x = trace_access(tensor, position);
  const Op *op = x.tensor->op;
  const Dim *query = variables.at[variables.rank - 2], *key = variables.at[variables.rank - 1];
  if (op == first || dim_is_constant(query) || dim_is_constant(key) ||
      !shape_uses(x.position, query) || !shape_uses(x.position, key))
    return false;
  if (!has_trait(op, ELEMENTWISE) || depth > DEEPEST)
    return op->kind != OP_CONSTANT && !(op->kind == OP_GENERATE && is_recomputed(op));
  FOR_EACH (value, op->operands)
    if (reads_bias(first, value, x.position, variables, depth + 1)) return true;
  return false;
}

static bool is_read(Value *tensor) { return defined_by(source_tensor(tensor), OP_READ); }

/// With narrow vectors, a panel holds so few queries that it pays only by what it need not read.
static bool are_panels_faster(const Site *site, const Domain *scores, const Schedule *s) {
  FOR_EACH (op, scores->members)
    if (op->kind == OP_SELECT && is_uniformly(operand(op, 2), -INFINITY)) return true;
  return s->heads > 1 || site->target.vector_bits > 256 || site->given.query_vectors;
}

/// Rounding the keys and values once pays only if many queries then read them.
static const Multiply *multiply_for_panels(const Site *site) {
  enum { FEWEST_QUERIES = 64, SMALLEST_HEAD = 16 };
  const Op *op = site->op;
  const Multiply *given = site->given.multiply, *m = find_multiply(site->target, I16, false);
  if (given && given->left == I16 && given != &FMA) m = given;
  if (!m || given == &FMA || !precision_allows(precision_of(site->module, op), m)) return &FMA;
  int64_t size = size_of(operand(op, 0), -1)->constant;
  bool pays = size >= SMALLEST_HEAD &&
              typical_size(site->module, size_of(result(op, 0), -2)) >= FEWEST_QUERIES;
  if (size % 2 == 0 && (pays || given == m)) return m;
  remark(op, "stays in f32: %s",
         size % 2 ? "its heads have an odd size" : "its queries are few or small");
  return &FMA;
}

/// Each panel reads all keys and values again, so it is wide, while a head still makes a few tasks.
/// The weights of one block take a quarter of the first cache.
static void shape_panels(const Site *site, Schedule *s) {
  enum { PANELS_IN_HEAD = 4, FEWEST_VECTORS = 2 };
  const Schedule *given = &site->given;
  Target target = site->target;
  int64_t lanes = target_lanes(target, F32);
  int64_t queries = typical_size(site->module, size_of(result(site->op, 0), -2));
  int64_t widest = min_int(target.registers / TALLEST, queries / (PANELS_IN_HEAD * lanes));
  s->query_vectors = given_or(given->query_vectors, max_int(widest, FEWEST_VECTORS));
  int64_t fit = (target.registers - s->multiply->spare_registers - 1) / s->query_vectors - 1;
  s->height = max_int(min_int(given_or(given->height, TALLEST), fit), 1);
  int64_t tile_bytes = s->height * s->query_vectors * lanes * element_bytes(F32);
  int64_t tiles = max_int(min_int(target.l1_bytes / 4 / tile_bytes, TILES_OF_KEYS), 1);
  s->key_block =
      round_up(given_or(given->key_block, tiles * s->height), multiply_depth(s->multiply));
}

static void propose_running(const Site *site, const Op *second, Schedule *s) {
  const Schedule *given = &site->given;
  Domain scores = follow_root(site->op);
  const char *objection = why_not_running(&scores, second);
  if (objection) {
    remark(site->op, "takes whole rows of scores, and no running softmax: %s", objection);
    return;
  }
  s->few_rows = given_or(given->few_rows, FEW_QUERIES);
  s->key_block = given_or(given->key_block, TILES_OF_KEYS * (int64_t)TALLEST);
  s->heads = sharing_heads(site, second);
  SoftmaxRows rows;
  read_softmax_rows(&scores, second, &rows);
  if (!is_read(operand(site->op, 1)) || !is_read(operand(second, 1)) ||
      reads_bias(site->op, rows.scores, scores.variables, scores.variables, 0)) {
    if (precision_of(site->module, site->op) == PRECISION_INT16)
      remark(site->op,
             "stays in f32: it has a bias for each query and key, or computes its keys or values");
    return;
  }
  s->multiply = multiply_for_panels(site);
  if (s->multiply == &FMA && !are_panels_faster(site, &scores, s)) return;
  shape_panels(site, s);
}

// --- Candidates

static void propose(const Site *site, Candidates *candidates) {
  const Schedule *given = &site->given;
  const Value *scores = result(site->op, 0), *y = result(later_anchor(site->op), 0);
  const Dim *queries = size_of(scores, -2);
  Schedule s = {.multiply = &FMA, .cache = given->cache};
  s.vectors = given_or(min_int(given->vectors, MOST_VECTORS),
                       choose_tile_vectors(site, &s, queries, size_of(scores, -1)));
  s.value_vectors =
      given_or(given->value_vectors, choose_tile_vectors(site, &s, queries, size_of(y, -1)));
  s.height = choose_tile_height(site, &s, (int)max_int(s.vectors, s.value_vectors), queries);
  s.row_block = min_int(given_or(given->row_block, TILES_IN_BLOCK * s.height), 1 << 12);
  // While the packed sides fit in the cache, a single tile's scores stay closer still.
  s.cached = given_or(given->cached, site->target.l2_bytes / 2 / element_bytes(element_of(y)));
  s.task_rows = given_or(given->task_rows, TILES_TO_AMORTIZE_PACKING * s.height);
  s.tasks = given_or(given->tasks, TASKS_PER_WORKER);
  propose_running(site, later_anchor(site->op), &s);
  PUSH(site->op->ctx->arena, *candidates, s);
}

const ScheduleKind attention_schedule = {"attention", objection, propose, .pack = NULL};
