// The schedule `thin`: a few rows by a matrix, or a matrix by a few columns. Each element of the
// matrix is used so few times that reading it is all the work, so it is read once, where it lies,
// and in the order in which it lies.
#include "passes/schedule/thin.h"

#include "support/integer.h"

enum {
  SMALLEST_MATRIX = 256, // elements. Plain loops write out a smaller one
  SHORTEST_SUM = 64,     // beside a shorter one, adding up a vector's lanes is too much work
  STREAMS = 8,           // lines of the matrix that are read side by side
  TASKS_PER_WORKER = 2,
};

/// Follows the first operand of what is computed on the way, which has the codes of narrow weights.
static bool is_dense_along(Value *tensor, Index position, const Dim *variable) {
  Access access = trace_access(tensor, position);
  const Op *op = access.tensor->op;
  if (op && has_trait(op, ELEMENTWISE))
    return is_dense_along(operand(op, 0), access.position, variable);
  if (op && op->kind == OP_CONCAT) return is_dense_along(operand(op, 0), access.position, variable);
  int last = access.position.rank - 1;
  while (last >= 0 && dim_is(size_of(access.tensor, last), 1)) last--;
  return last >= 0 && dim_uses(access.position.at[last], variable);
}

Thin read_thin(Op *matmul) {
  const Dim *rows = size_of(result(matmul, 0), -2), *columns = size_of(result(matmul, 0), -1);
  int side = columns->range.high > FEW_VECTORS || rows->range.high <= columns->range.high;
  Thin thin = {matmul, side, side ? rows : columns, side ? columns : rows,
               .depth = size_of(operand(matmul, 0), -1)};
  Value *matrix = operand(matmul, side);
  Index at = variable_index(matmul->ctx, shape_of(matrix));
  const Dim *step = at.at[at.rank - 1 - side];
  thin.is_along_depth =
      !dim_is_constant(step) && (dim_is(thin.outputs, 1) || is_dense_along(matrix, at, step));
  return thin;
}

static const char *objection(const Site *site) {
  Op *op = site->op;
  if (op->kind != OP_MATMUL || (!site->constants && later_anchor(op))) return NOT_ITS_WORK;
  Thin thin = read_thin(op);
  if (thin.vectors->range.high > FEW_VECTORS) return NOT_ITS_WORK;
  // Constant weights are packed at no cost, unless they are too few columns to fill a vector.
  if (site->constants && (thin.side || thin.depth->range.high < SHORTEST_SUM ||
                          2 * thin.vectors->range.high >= target_lanes(site->target, F32) ||
                          element_of(operand(op, 0)) != element_of(result(op, 0))))
    return NOT_ITS_WORK;
  bool is_small = dim_mul(thin.depth, thin.outputs)->range.high < SMALLEST_MATRIX;
  return is_small ? "its matrix is so small that plain loops do better" : NULL;
}

void plan_thin(const Site *site, Schedule *s) {
  Thin thin = read_thin(site->op);
  int64_t bytes = element_bytes(element_of(result(site->op, 0)));
  s->strip = given_or(site->given.strip, thin.is_along_depth ? STREAMS / 2 : STREAMS);
  // The lines stay in the first cache for the next vector.
  int64_t fit = site->target.l1_bytes / 2 / bytes / (dim_is(thin.vectors, 1) ? 1 : STREAMS / 2);
  s->sum_block = given_or(site->given.sum_block, max_int(fit, 1));
}

static void propose(const Site *site, Candidates *candidates) {
  Schedule s = {.multiply = &FMA,
                .cache = site->given.cache,
                .tasks = given_or(site->given.tasks, TASKS_PER_WORKER)};
  if (!site->constants) plan_thin(site, &s);
  PUSH(site->op->ctx->arena, *candidates, s);
}

const ScheduleKind thin_schedule = {"thin", objection, propose, .pack = NULL};
