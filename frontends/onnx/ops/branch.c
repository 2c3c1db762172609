// If. Where only one branch can run, it is imported in the node's place, so its shapes stay exact.
// That is so when the condition is known, and also, behind a check at run time, when the other
// branch is wrong for these shapes or gives another rank.
#include "frontends/onnx/datum.h"
#include "frontends/onnx/importer.h"

enum { THEN, ELSE };

static const char *const branch_names[] = {"then_branch", "else_branch"};

typedef struct Arm {
  Data results;
  bool is_dead;
  Diagnostic error; // why
} Arm;

static Data import_results(Node *node, int which) {
  Data results = import_subgraph(node, branch_names[which], (Data){0});
  if (results.count != node->outputs.count)
    reject(node, "its %s gives %d values, but it has %d outputs", branch_names[which],
           results.count, node->outputs.count);
  return results;
}

/// While another If may have kept the wrong rank, a failure is a reason to try the other one.
static bool may_be_dead(const Importer *importer) {
  return !importer->failure_is_final && importer->ctx->error.fault == FAULT_INPUT &&
         (importer->is_last_resort || !importer->dilemmas_met.count);
}

static Arm import_arm(Node *node, Op *branch, int which) {
  Context *ctx = node->b->ctx;
  enter_region(node->b, &branch->regions[which]);
  Arm arm = {.results = import_results(node, which)};
  if (ctx->failed && may_be_dead(node->scope->importer)) {
    arm = (Arm){.is_dead = true, .error = ctx->error};
    ctx->failed = false;
  }
  return arm;
}

/// Replaces the `if` by one of its arms, and a check that it is the one to run.
static Data keep_arm(Node *node, Op *branch, const Arm *arms, int which, const char *otherwise) {
  Builder *b = node->b;
  leave_op(b, branch);
  Value *condition = operand(branch, 0);
  const char *message = arena_printf(b->ctx->arena, "its %s is to run, but %s",
                                     branch_names[!which], literal_text(b->ctx, otherwise));
  require(b, which == THEN ? condition : unary(b, OP_NOT, condition), message, NO_DIMS);
  FOR_OPS (op, &branch->regions[which]) op_insert(op, b->region, b->before);
  op_erase(branch);
  return arms[which].results;
}

static Data keep_live_arm(Node *node, Op *branch, const Arm *arms) {
  Context *ctx = node->b->ctx;
  int dead = arms[THEN].is_dead ? THEN : ELSE;
  Diagnostic error = arms[dead].error;
  if (arms[!dead].is_dead) fail(ctx, error.location, "%s", error.message);
  return keep_arm(node, branch, arms, !dead,
                  arena_printf(ctx->arena, "cannot: %s: %s", location_text(ctx, error.location),
                               error.message));
}

static bool ranks_differ(const Arm *arms) {
  FOR_EACH (x, arms[THEN].results) {
    Datum y = arms[ELSE].results.items[x_at];
    if (x.tensor && y.tensor && rank_of(x.tensor) != rank_of(y.tensor)) return true;
  }
  return false;
}

static Data keep_one_rank(Node *node, Op *branch, const Arm *arms) {
  Importer *importer = node->scope->importer;
  Arena *arena = importer->ctx->arena;
  Dilemma *dilemma = map_get(&importer->dilemmas, node->proto);
  if (!dilemma) {
    dilemma = NEW(arena, Dilemma);
    map_put(arena, &importer->dilemmas, node->proto, dilemma);
  }
  PUSH(arena, importer->dilemmas_met, dilemma);
  return keep_arm(node, branch, arms, dilemma->keeps_else ? ELSE : THEN,
                  "it gives another rank than the model was compiled for\n"
                  "  fix the sizes that the condition depends on with --shape or --dim");
}

static Data join_arms(Node *node, Op *branch, const Arm *arms) {
  Builder *b = node->b;
  VEC(Form) forms = {0};
  FOR_EACH (x, arms[THEN].results) {
    Form other = form_of(arms[ELSE].results.items[x_at]);
    PUSH(b->ctx->arena, forms, join_forms(b, form_of(x), other, branch));
  }
  Values parts[2] = {0};
  for (int which = ELSE; which >= THEN; which--) {
    enter_region(b, &branch->regions[which]);
    FOR_EACH (form, forms) add_parts(b, &parts[which], arms[which].results.items[form_at], form);
  }
  begin_else(b, branch, parts[THEN]);
  Values joined = end_if(b, branch, parts[ELSE]);
  Data results = {0};
  FOR_EACH (form, forms) PUSH(b->ctx->arena, results, take_parts(b, &joined, form));
  return results;
}

static Data import_both(Node *node, Value *condition) {
  Op *branch = begin_if(node->b, condition);
  Arm arms[2] = {import_arm(node, branch, THEN)};
  if (!has_failed(node)) arms[ELSE] = import_arm(node, branch, ELSE);
  leave_op(node->b, branch);
  if (has_failed(node)) return (Data){0};
  if (arms[THEN].is_dead || arms[ELSE].is_dead) return keep_live_arm(node, branch, arms);
  return ranks_differ(arms) ? keep_one_rank(node, branch, arms) : join_arms(node, branch, arms);
}

static Value *import_if(Node *node) {
  Value *condition = condition_of(node->b, input(node, 0));
  if (has_failed(node)) return NULL;
  Scalar known;
  Data results = known_uniform(condition, &known)
                     ? import_results(node, known.integer ? THEN : ELSE)
                     : import_both(node, condition);
  FOR_EACH (datum, results) set_datum(node, datum_at, datum);
  return NULL;
}

const Operator branch_operators[] = {OPERATOR("If", 1, 1, import_if), {0}};
