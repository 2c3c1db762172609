// Where the ranks of the cases never agree, as at a graph's output, one case is chosen. Those that
// have its ranks stay, and each of the others becomes an error at run time; see cases.h.
#include <string.h>

#include "frontends/onnx/cases.h"

static const char *const WAY_OUT = "fix the sizes that this depends on with --shape or --dim";

static int rank_in(Scope *scope, const char *name) {
  const Value *tensor = datum_named(scope, name).tensor;
  return tensor ? rank_of(tensor) : ANY;
}

static Result result_named(const Reconciliation *r, const char *name) {
  FOR_EACH (result, r->goal->results)
    if (!strcmp(result.name, name)) return result;
  return (Result){name, ANY, false};
}

/// How many results have another rank than they must or, with `counts_declared`, than they should.
static int count_misfits(const Reconciliation *r, Scope *leaf, bool counts_declared) {
  int count = 0;
  FOR_EACH (name, r->names) {
    Result result = result_named(r, name);
    if (result.rank != ANY && (result.is_required || counts_declared))
      count += rank_in(leaf, name) != result.rank;
  }
  return count;
}

/// A declared rank is that of the exporter's example, whose sizes are often 1, so it does not
/// overrule the usual answer about a size of 1.
static Scope *best_case(const Reconciliation *r, Scope *scope) {
  if (!scope->fork) return scope;
  const Question *q = scope->fork->question;
  Scope *usual = best_case(r, scope->fork->cases[usual_answer(q)]);
  Scope *other = best_case(r, scope->fork->cases[!usual_answer(q)]);
  int lead = count_misfits(r, usual, false) - count_misfits(r, other, false);
  if (!lead && q->topic != ABOUT_ONE)
    lead = count_misfits(r, usual, true) - count_misfits(r, other, true);
  return lead > 0 ? other : usual;
}

/// A name whose rank in some case is not the chosen one.
typedef struct Misfit {
  const char *name; // NULL for none
  int rank, chosen;
} Misfit;

static void drop_misfit(const Reconciliation *r, Scope *scope, Answer answer, Misfit misfit) {
  Importer *importer = scope->importer;
  const Question *q = scope->fork->question;
  if (q->topic == ABOUT_LENGTH && result_named(r, misfit.name).rank != misfit.chosen) {
    importer->failure_is_final = true;
    fail(importer->ctx, q->location,
         "the rank of '%s' must be known when the model is compiled, but depends on whether %s\n"
         "  %s",
         misfit.name, q->answers[YES], WAY_OUT);
  }
  drop_case(scope, answer,
            arena_printf(importer->ctx->arena,
                         "which gives '%s' rank %d, but the model was compiled for rank %d\n  %s",
                         misfit.name, misfit.rank, misfit.chosen, WAY_OUT));
}

/// Closes the forks in the scope, unless none of its cases has these ranks.
static Misfit keep_ranks(const Reconciliation *r, Scope *scope, const int *ranks) {
  if (!scope->fork) {
    FOR_EACH (name, r->names)
      if (rank_in(scope, name) != ranks[name_at] && rank_in(scope, name) != ANY &&
          ranks[name_at] != ANY)
        return (Misfit){name, rank_in(scope, name), ranks[name_at]};
    return (Misfit){0};
  }
  Misfit yes = keep_ranks(r, scope->fork->cases[YES], ranks);
  Misfit no = keep_ranks(r, scope->fork->cases[NO], ranks);
  if (yes.name && no.name) return usual_answer(scope->fork->question) == YES ? yes : no;
  if (scope->importer->ctx->failed) return (Misfit){0};
  if (yes.name || no.name)
    drop_misfit(r, scope, yes.name ? YES : NO, yes.name ? yes : no);
  else
    r->join(r->data, scope);
  return (Misfit){0};
}

void reconcile_cases(Scope *scope, const Reconciliation *r) {
  Scope *best = best_case(r, scope);
  int *ranks = NEW_ARRAY(scope->importer->ctx->arena, int, r->names.count);
  FOR_EACH (name, r->names) ranks[name_at] = rank_in(best, name);
  keep_ranks(r, scope, ranks);
}
