// Takes a graph's nodes in turn, and imports each in the cases that it belongs in; see cases.h.
//
// With no fork open, that is just the graph's order. With one, the nodes that may bring its ranks
// together come first, and a node that reads nothing from the cases is imported once, before it.
#include "frontends/onnx/cases.h"

/// The steps that have to do with a name.
typedef struct Use {
  int definer; // -1 for none
  Ints readers;
  int readers_done; // so many of the first are known to be
  bool is_result;
} Use;

typedef struct Walk {
  Importer *importer;
  Scope *root;
  const Order *order;
  const Goal *goal;
  bool *is_done;
  int first_pending;
  Ints wanted; // a stack of steps, each of which needs the one above it
  Map uses;    // by name, once there has been a fork
  int copies_around, nodes_in_cases;
} Walk;

// --- What is still needed

static Use *use_of(Walk *w, const char *name) {
  Arena *arena = w->importer->ctx->arena;
  Use *use = map_get_text(&w->uses, name);
  if (use) return use;
  use = NEW(arena, Use);
  use->definer = -1;
  map_put_text(arena, &w->uses, name, use);
  return use;
}

static void index_uses(Walk *w) {
  if (w->uses.count) return;
  FOR_EACH (step, w->order->steps) {
    FOR_EACH (read, step.reads) {
      Use *use = use_of(w, read.name);
      PUSH(w->importer->ctx->arena, use->readers, step_at);
    }
    for (size_t k = 0; k < step.node->n_output; k++)
      use_of(w, step.node->output[k])->definer = step_at;
  }
  FOR_EACH (result, w->goal->results) use_of(w, result.name)->is_result = true;
}

/// The first step that is yet to read the name, or -1.
static int next_reader(Walk *w, const char *name) {
  Use *use = use_of(w, name);
  for (; use->readers_done < use->readers.count; use->readers_done++)
    if (!w->is_done[use->readers.items[use->readers_done]])
      return (int)use->readers.items[use->readers_done];
  return -1;
}

static bool is_live(Walk *w, const char *name) {
  return use_of(w, name)->is_result || next_reader(w, name) >= 0;
}

/// The names that the scope's fork has to give. The others are forgotten.
static Texts names_of_fork(Walk *w, const Scope *scope) {
  Texts *names = &scope->fork->cases[YES]->defined;
  int count = 0;
  FOR_EACH (name, *names)
    if (w->goal->keeps_all || is_live(w, name)) names->items[count++] = name;
  names->count = count;
  return *names;
}

static Texts live_names_in_cases(Walk *w) {
  Texts names = {0};
  for (const Scope *scope = w->root; scope->fork; scope = scope->fork->cases[YES]) {
    Texts own = names_of_fork(w, scope);
    FOR_EACH (name, own)
      if (is_live(w, name)) PUSH(w->importer->ctx->arena, names, name);
  }
  return names;
}

// --- Joining

static bool is_innermost(const Fork *fork) {
  return !fork->cases[YES]->fork && !fork->cases[NO]->fork;
}

/// A live name that keeps an innermost fork open, or NULL. With `is_read`, one that has a reader.
static const char *torn_name(Walk *w, const Scope *scope, bool is_read) {
  Texts names = names_of_fork(w, scope);
  FOR_EACH (name, names)
    if ((is_read ? next_reader(w, name) >= 0 : is_live(w, name)) &&
        difference_in(scope->fork, name) != ALIKE)
      return name;
  return NULL;
}

static void join(void *walk, Scope *scope) {
  Walk *w = walk;
  Texts all = names_of_fork(w, scope), names = {0};
  FOR_EACH (name, all)
    if (is_defined(scope->fork->cases[NO], name) && difference_in(scope->fork, name) != RANKS_APART)
      PUSH(w->importer->ctx->arena, names, name);
  join_cases(scope, names);
}

static void join_if_agreed(Walk *w, Scope *scope) {
  if (w->importer->ctx->failed) return;
  if (is_innermost(scope->fork) && !torn_name(w, scope, false))
    join(w, scope);
  else
    scope->fork->was_torn = true;
}

static void join_all_that_agree(Walk *w, Scope *scope) {
  if (!scope->fork) return;
  join_all_that_agree(w, scope->fork->cases[YES]);
  join_all_that_agree(w, scope->fork->cases[NO]);
  join_if_agreed(w, scope);
}

static void reconcile(Walk *w) {
  reconcile_cases(w->root, &(Reconciliation){live_names_in_cases(w), w->goal, join, w});
}

// --- One step

static void import_in(Walk *w, Scope *scope, Step step);

static void erase_after(Region *region, const Op *mark) {
  while (region->last != mark) op_erase(region->last);
}

/// Drops the case if the step cannot be imported there, and returns whether it stays. What Cairn
/// lacks is refused outright only if it is in an If's own branch: elsewhere a rank may be to blame.
static bool survives(Walk *w, Scope *scope, Answer answer, Step step) {
  Context *ctx = w->importer->ctx;
  const Fork *fork = scope->fork;
  Scope *inside = fork->cases[answer];
  int facts = ctx->facts.count;
  FOR_EACH (nonnegative, inside->assumed) dim_assume(nonnegative);
  import_in(w, inside, step);
  inside->assumed = dim_assumed_since(ctx, facts);
  dim_forget(ctx, facts);
  if (!ctx->failed) return true;
  bool is_own_branch = fork->question->topic == ABOUT_BRANCH && !fork->was_torn;
  if (ctx->error.fault != FAULT_INPUT || (w->importer->failure_is_final && is_own_branch))
    return false;
  ctx->failed = w->importer->failure_is_final = false;
  drop_case(scope, answer,
            arena_printf(ctx->arena, "but then %s fails: %s",
                         location_text(ctx, ctx->error.location), ctx->error.message));
  FOR_EACH (nonnegative, fork->cases[!answer]->assumed) dim_assume(nonnegative);
  return false;
}

/// The usual case comes last, so that its failure is the one to report if both fail.
static void import_in_cases(Walk *w, Scope *scope, Step step) {
  Fork *fork = scope->fork;
  Answer usual = usual_answer(fork->question);
  if (!survives(w, scope, !usual, step)) {
    if (!w->importer->ctx->failed) import_in(w, scope, step);
  } else if (survives(w, scope, usual, step)) {
    join_if_agreed(w, scope);
  }
}

static void import_in_leaf(Walk *w, Scope *scope, Step step) {
  Importer *importer = w->importer;
  const Op *mark = scope->region->last;
  enter_region(&importer->builder, scope->region);
  import_node(scope, step);
  if (scope->fork && !importer->ctx->failed) { // from a function or a branch
    index_uses(w);
    join_all_that_agree(w, scope);
  }
  const Question *question = importer->question;
  if (!question) return;

  importer->question = NULL;
  importer->ctx->failed = importer->failure_is_final = false;
  erase_after(scope->region, mark);
  index_uses(w);
  bool has_room = w->copies_around * (count_cases(w->root) + 1) <= MAX_CASES;
  open_fork(scope, question);
  if (has_room || question->topic == ABOUT_BRANCH) {
    import_in_cases(w, scope, step);
    return;
  }
  drop_case(scope, !usual_answer(question),
            arena_printf(importer->ctx->arena,
                         "but the model's ranks have more than %d cases, and this one was left "
                         "out\n  fix the sizes that they depend on with --shape or --dim",
                         MAX_CASES));
  import_in_leaf(w, scope, step);
}

/// Returns false, with nothing changed, if the step would leave a second fork open.
static bool import_before_fork(Walk *w, Scope *scope, Step step) {
  Fork *fork = scope->fork;
  const Premise *premises = scope->premises;
  int facts = w->importer->ctx->facts.count;
  scope->fork = NULL;
  import_in_leaf(w, scope, step);
  bool is_whole = !scope->fork || w->importer->ctx->failed;
  if (is_whole) {
    op_insert(fork->op, scope->region, NULL);
  } else {
    erase_after(scope->region, fork->op);
    scope->premises = premises;
    dim_forget(w->importer->ctx, facts);
  }
  scope->fork = fork;
  return is_whole;
}

static bool reads_from_cases(const Scope *scope, Step step) {
  FOR_EACH (read, step.reads)
    if (is_defined_in_cases(scope, read.name)) return true;
  return false;
}

static void import_in(Walk *w, Scope *scope, Step step) {
  if (!scope->fork)
    import_in_leaf(w, scope, step);
  else if (reads_from_cases(scope, step) || !import_before_fork(w, scope, step))
    import_in_cases(w, scope, step);
}

/// An initializer becomes a constant where every case can see it.
static void read_outside_cases(Walk *w, const char *name) {
  enter_region(&w->importer->builder, w->root->region);
  datum_named(w->root, name);
  if (w->root->fork) op_insert(w->root->fork->op, w->root->region, NULL);
}

static void take_step(Walk *w, int position) {
  Importer *importer = w->importer;
  Step step = w->order->steps.items[position];
  w->is_done[position] = true;
  FOR_EACH (read, step.reads) read_outside_cases(w, read.name);

  int copies = reads_from_cases(w->root, step) ? count_cases(w->root) : 1;
  int before = importer->nodes_imported;
  importer->copies = w->copies_around * copies;
  import_in(w, w->root, step);
  importer->copies = w->copies_around;
  if (copies > 1) w->nodes_in_cases += importer->nodes_imported - before;

  bool is_too_much =
      w->copies_around * count_cases(w->root) > MAX_CASES || w->nodes_in_cases > MAX_NODES_IN_CASES;
  if (w->root->fork && is_too_much && !importer->ctx->failed) reconcile(w);
  if (!w->root->fork) w->nodes_in_cases = 0;
}

// --- The order of the steps

/// A step that reads what keeps one of the innermost forks open, or -1.
static int reader_of_torn(Walk *w, const Scope *scope) {
  const Fork *fork = scope->fork;
  if (!fork) return -1;
  if (is_innermost(fork)) {
    const char *name = torn_name(w, scope, true);
    return name ? next_reader(w, name) : -1;
  }
  int reader = reader_of_torn(w, fork->cases[NO]);
  return reader >= 0 ? reader : reader_of_torn(w, fork->cases[YES]);
}

static int reader_of_cases(Walk *w) {
  int reader = reader_of_torn(w, w->root);
  Texts names = reader < 0 ? live_names_in_cases(w) : (Texts){0};
  FOR_EACH (name, names)
    if (next_reader(w, name) >= 0) return next_reader(w, name);
  return reader;
}

/// A pending step that this one needs, or -1.
static int missing_step(Walk *w, int position) {
  FOR_EACH (read, w->order->steps.items[position].reads) {
    int definer = use_of(w, read.name)->definer;
    if (definer >= 0 && !w->is_done[definer]) return definer;
  }
  return -1;
}

/// The first of the steps that lead to `target`, or to the one that was wanted before it.
static int step_towards(Walk *w, int target) {
  for (int step = w->wanted.count ? (int)w->wanted.items[--w->wanted.count] : target;;) {
    int missing = missing_step(w, step);
    if (missing < 0) return step;
    PUSH(w->importer->ctx->arena, w->wanted, step);
    step = missing;
  }
}

/// A fork in a loop's body whose answer is the same in every iteration can go around the loop.
static bool raise_to_holder(Walk *w) {
  const Question *q = w->root->fork->question;
  Node *holder = w->goal->holder;
  uint32_t newest = q->size ? q->size->newest : q->flag ? q->flag->newest : q->tensor->id;
  if (!holder || newest > holder->newest_value) return false;
  raise_question(holder, q);
  return true;
}

/// -1 if there is none.
static int next_step(Walk *w) {
  if (w->importer->ctx->failed) return -1;
  int target = w->root->fork ? reader_of_cases(w) : -1;
  if (target >= 0) return step_towards(w, target);
  w->wanted.count = 0;
  if (w->root->fork && !w->goal->is_in_place && !raise_to_holder(w)) reconcile(w);
  while (w->first_pending < w->order->steps.count && w->is_done[w->first_pending])
    w->first_pending++;
  bool is_over = w->first_pending == w->order->steps.count || w->importer->ctx->failed;
  return is_over ? -1 : w->first_pending;
}

void import_nodes(Scope *scope, const Order *order, const Goal *goal) {
  Importer *importer = scope->importer;
  Builder *b = &importer->builder;
  const Location *around = b->location;
  Walk w = {importer, scope, order, goal, .copies_around = importer->copies};
  w.is_done = NEW_ARRAY(b->ctx->arena, bool, order->steps.count);
  scope->region = b->region;
  if (!scope->order) scope->order = order;
  int facts = b->ctx->facts.count; // a subgraph's hold only where it runs
  importer->nesting++;
  for (int position; (position = next_step(&w)) >= 0;) {
    Location *at = locate_node(b->ctx, order->steps.items[position].node);
    if (scope->call && !scope->outer)
      at->node = arena_printf(b->ctx->arena, "%s/%s", around->node, at->node);
    b->location = at;
    take_step(&w, position);
  }
  importer->nesting--;
  dim_forget(b->ctx, facts);
  b->location = around;
  enter_region(b, scope->region);
  FOR_EACH (result, goal->results)
    if (scope->fork && !b->ctx->failed) read_outside_cases(&w, result.name);
}
