// Opens a fork, and closes it again: by joining its cases, or by dropping one; see cases.h.
#include "frontends/onnx/cases.h"
#include "frontends/onnx/datum.h"

Scope *new_case(Scope *outer, Region *region, const Premise *premises) {
  Scope *scope = NEW(outer->importer->ctx->arena, Scope);
  *scope = (Scope){outer->importer,         outer,
                   .opsets = outer->opsets, .call = outer->call,
                   .premises = premises,    .region = region,
                   .is_case = true};
  return scope;
}

static Value *condition_for(Builder *b, const Question *q) {
  if (q->size) return holds_equal(b, q->size, number(b, q->value));
  return q->flag ? holds_le(b, number(b, 1), q->flag) : condition_of(b, q->tensor);
}

static Builder builder_for(const Scope *scope, const Question *question) {
  return (Builder){scope->importer->ctx, scope->region, NULL, question->location};
}

void open_fork(Scope *scope, const Question *question) {
  Builder b = builder_for(scope, question);
  Fork *fork = scope->fork = NEW(b.ctx->arena, Fork);
  fork->question = question;
  fork->op = begin_if(&b, condition_for(&b, question));
  set_flag(fork->op, TENTATIVE);
  for (Answer answer = YES; answer <= NO; answer++) {
    Premise *premise = NEW(b.ctx->arena, Premise);
    *premise = (Premise){question, answer, scope->premises};
    fork->cases[answer] = new_case(scope, &fork->op->regions[answer], premise);
  }
  if (!question->size) return;
  const Dim *excess = dim_add_int(question->size, -question->value);
  PUSH(b.ctx->arena, fork->cases[YES]->assumed, excess);
  PUSH(b.ctx->arena, fork->cases[YES]->assumed, dim_mul_int(excess, -1));
}

int count_cases(const Scope *scope) {
  const Fork *fork = scope->fork;
  return fork ? count_cases(fork->cases[YES]) + count_cases(fork->cases[NO]) : 1;
}

bool is_defined_in_cases(const Scope *scope, const char *name) {
  for (const Fork *fork = scope->fork; fork; fork = fork->cases[YES]->fork)
    if (is_defined(fork->cases[YES], name)) return true;
  return false;
}

Scope *usual_case(Scope *scope) {
  while (scope->fork) scope = scope->fork->cases[usual_answer(scope->fork->question)];
  return scope;
}

void drop_case(Scope *scope, Answer answer, const char *why) {
  const Fork *fork = scope->fork;
  Scope *kept = fork->cases[!answer];
  Builder b = builder_for(scope, fork->question);
  Value *condition = operand(fork->op, 0);
  const char *message = arena_printf(b.ctx->arena, "%s, %s", fork->question->answers[answer], why);
  require(&b, answer == NO ? condition : unary(&b, OP_NOT, condition), literal_text(b.ctx, message),
          NO_DIMS);
  FOR_OPS (op, kept->region) op_insert(op, scope->region, NULL);
  op_erase(fork->op);
  FOR_EACH (name, kept->defined) define_name(scope, name, datum_named(kept, name));
  scope->premises = kept->premises;
  scope->fork = kept->fork;
}

// --- Comparing the cases

static bool is_short_list(const Value *x) {
  return rank_of(x) == 1 && is_integer(element_of(x)) && dim_is_constant(size_of(x, 0)) &&
         size_of(x, 0)->constant <= (int64_t)2 * MAX_RANK;
}

/// Whether y, from the case NO, may stand for x, from the case YES, after the fork.
static bool stands_for(const Fork *fork, const Dim *x, const Dim *y) {
  return is_fixed_outside(y, fork->op) && are_equal_given(fork->question, x, y);
}

typedef enum Contents { UNKNOWN, SHARED, DIFFERENT } Contents;

/// Compares what is known of the elements of small tensors, such as shapes, and gives those of y.
static Contents compare_contents(const Fork *fork, const Value *x, const Value *y, Dims *of_y) {
  Dims of_x = {0};
  if (x->type != y->type || !known_dims(x, &of_x) || !known_dims(y, of_y)) return UNKNOWN;
  FOR_EACH (element, of_x)
    if (!stands_for(fork, element, of_y->items[element_at])) return DIFFERENT;
  return SHARED;
}

static bool loses_fixed_size(const Fork *fork, const Value *x, const Value *y) {
  for (int k = 0; k < rank_of(y); k++)
    if (dim_is_constant(size_of(y, k)) && !stands_for(fork, size_of(x, k), size_of(y, k)) &&
        (dim_is_constant(size_of(x, k)) || fork->question->topic == ABOUT_ONE))
      return true;
  return false;
}

Difference difference_in(const Fork *fork, const char *name) {
  Datum yes = datum_named(fork->cases[YES], name), no = datum_named(fork->cases[NO], name);
  if (yes.sequence && no.sequence) {
    int x = yes.sequence->likeness.rank, y = no.sequence->likeness.rank;
    return x >= 0 && y >= 0 && x != y ? KNOWN_APART : ALIKE;
  }
  const Value *x = yes.tensor, *y = no.tensor;
  if (!x || !y) return ALIKE;
  if (rank_of(x) != rank_of(y)) return RANKS_APART;
  if (is_short_list(x) && is_short_list(y) && size_of(x, 0) != size_of(y, 0)) return KNOWN_APART;
  // The results of an ordinary If are meant to differ. These are traces of a difference in rank.
  Dims elements = {0};
  bool has_trace = fork->was_torn && (loses_fixed_size(fork, x, y) ||
                                      compare_contents(fork, x, y, &elements) == DIFFERENT);
  return has_trace ? KNOWN_APART : ALIKE;
}

// --- Joining them

/// One value for both cases that needs no result of the `if`, or NULL.
static Value *shared_value(Builder *b, const Fork *fork, Value *x, Value *y) {
  if (!x || !y) return NULL;
  if (x == y) return x;
  Dims elements = {0};
  if (compare_contents(fork, x, y, &elements) != SHARED) return NULL;
  return tensor_of_dims(b, element_of(y), shape_of(y), elements);
}

/// Where n is 1, a size of 1 is also n. Saying so keeps that size's name after the fork.
static Value *in_terms_of(Builder *b, const Fork *fork, Value *x, const Value *y) {
  Shape shape = shape_of(x);
  for (int k = 0; k < shape.rank; k++)
    if (stands_for(fork, shape.at[k], size_of(y, k))) shape.at[k] = size_of(y, k);
  return reshape(b, x, shape);
}

typedef struct Joined {
  Value *shared;
  Form form; // otherwise
} Joined;

void join_cases(Scope *scope, Texts names) {
  const Fork *fork = scope->fork;
  Builder after = builder_for(scope, fork->question), inside[2] = {after, after};
  Arena *arena = after.ctx->arena;
  for (Answer answer = YES; answer <= NO; answer++)
    enter_region(&inside[answer], fork->cases[answer]->region);

  Joined *joined = NEW_ARRAY(arena, Joined, names.count);
  Values parts[2] = {0};
  FOR_EACH (name, names) {
    Datum yes = datum_named(fork->cases[YES], name), no = datum_named(fork->cases[NO], name);
    Joined *j = &joined[name_at];
    j->shared = shared_value(&after, fork, yes.tensor, no.tensor);
    if (j->shared) continue;
    if (yes.tensor && no.tensor)
      yes.tensor = in_terms_of(&inside[YES], fork, yes.tensor, no.tensor);
    j->form = join_forms(&after, form_of(yes), form_of(no), fork->op);
    add_parts(&inside[YES], &parts[YES], yes, j->form);
    add_parts(&inside[NO], &parts[NO], no, j->form);
  }
  begin_else(&inside[YES], fork->op, parts[YES]);
  Values results = end_if(&inside[NO], fork->op, parts[NO]), kept = {0};
  remove_attr(fork->op, TENTATIVE);
  scope->fork = NULL;

  FOR_EACH (name, names) {
    Datum datum = {.tensor = joined[name_at].shared};
    if (!datum.tensor) datum = take_parts(&after, &results, joined[name_at].form);
    add_values(arena, &kept, datum);
    define_name(scope, name, datum);
  }
  if (!after.ctx->failed) tidy_ops(scope->region, fork->op->previous, kept);
}
