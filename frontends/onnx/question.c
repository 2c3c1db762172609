// The questions that operators ask, and the answers that are known already; see cases.h.
#include <inttypes.h>

#include "frontends/onnx/cases.h"
#include "frontends/onnx/datum.h"
#include "support/integer.h"

/// 1 for YES and 0 for NO, or NULL if only the data can tell.
static const Dim *flag_of(const Question *q) {
  return q->size ? dim_equals(q->size, dim_constant(q->size->ctx, q->value)) : q->flag;
}

/// The expression, where the question's answer is YES.
static const Dim *given_yes(const Question *q, const Dim *d) {
  if (!q->size) return d;
  Value *symbol = dim_as_symbol(q->size);
  if (symbol) return dim_substitute(d, symbol, dim_constant(d->ctx, q->value));
  const Dim *factor = dim_exact_div(d, q->size);
  return factor ? dim_mul_int(factor, q->value) : d;
}

bool are_equal_given(const Question *q, const Dim *x, const Dim *y) {
  return x == y || given_yes(q, x) == given_yes(q, y) ||
         (dim_is_constant(x) && !dim_is_constant(y) && flag_of(q) == dim_equals(y, x));
}

void raise_question(Node *node, const Question *question) {
  if (has_failed(node)) return;
  node->scope->importer->question = question;
  reject(node, "it is not known whether %s", question->answers[YES]);
}

static bool ask(Node *node, Question q) {
  const Dim *asked = flag_of(&q), *flag = asked;
  for (const Premise *p = node->scope->premises; p; p = p->next) {
    if (flag && dim_is_constant(flag)) break;
    if (p->question->tensor == q.tensor && flag_of(p->question) == asked) return p->answer == YES;
    if (flag && p->answer == YES) flag = given_yes(p->question, flag);
  }
  if (flag && dim_is_constant(flag)) return flag->constant;
  Question *kept = NEW(node->b->ctx->arena, Question);
  *kept = q;
  kept->location = node->b->location;
  raise_question(node, kept);
  return false;
}

static bool ask_of_size(Node *node, Topic topic, const Dim *size, int64_t value, const char *yes,
                        const char *no) {
  return ask(node, (Question){topic, .size = size, .value = value, .answers = {yes, no}});
}

bool takes_then_branch(Node *node, Value *tensor) {
  Scalar known;
  if (known_uniform(condition_of(node->b, tensor), &known)) return known.integer;
  Question q = {ABOUT_BRANCH, .tensor = tensor,
                .answers = {"its then_branch is to run", "its else_branch is to run"}};
  Dims flags = {0};
  if (has_failed(node) || !known_dims(tensor, &flags) || flags.count != 1) return ask(node, q);

  q.flag = flags.items[0];
  q.tensor = NULL;
  Values symbols = {0};
  dim_collect_symbols(q.flag, &symbols);
  FOR_EACH (symbol, symbols) {
    const Dim *size = dim_symbol(symbol);
    if (q.flag == dim_equals(size, number(node->b, 1)))
      return ask_of_size(node, ABOUT_BRANCH, size, 1, q.answers[YES], q.answers[NO]);
  }
  return ask(node, q);
}

bool has_size_one(Node *node, const Value *x, int axis) {
  Arena *arena = node->b->ctx->arena;
  return ask_of_size(node, ABOUT_ONE, size_of(x, axis), 1,
                     arena_printf(arena, "axis %d has size 1, and is removed", axis),
                     arena_printf(arena, "axis %d does not have size 1, and stays", axis));
}

int known_length(Node *node, const Dim *length, int most, const char *what) {
  Builder *b = node->b;
  Arena *arena = b->ctx->arena;
  int64_t last = min_int(length->range.high, most);
  for (int64_t k = max_int(length->range.low, 0); k < last && !has_failed(node); k++)
    if (ask_of_size(node, ABOUT_LENGTH, length, k,
                    arena_printf(arena, "the length of its %s is %" PRId64, what, k),
                    arena_printf(arena, "the length of its %s is over %" PRId64, what, k)))
      return (int)k;
  require(b, holds_le(b, length, number(b, last)),
          arena_printf(arena, "the length of its %s is {}, but can be at most {}",
                       literal_text(b->ctx, what)),
          DIMS(length, number(b, last)));
  return has_failed(node) ? 0 : (int)last;
}
