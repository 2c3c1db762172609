// Tries the candidates that the pass `schedule` ranked behind its choices. In each round every
// product takes its next one, the whole model is compiled, and its profile tells which gained.
#include <stdlib.h>
#include <string.h>

#include "cairn/ir.h"
#include "clock.h"
#include "tune/tuner.h"

enum { MOST_ROUNDS = 16, BEST = 0, TRIAL = 1 };
static const double LEAST_GAIN = 1.03;
static const char NODE[] = "node=", ALGORITHM[] = "algorithm=";

/// Subjects whose kernels are equal share the choices of the first, and so go on sharing code.
typedef struct Contender {
  Choices others[MOST_ROUNDS], earlier;
  int count, leader;
  const char *kernel;
  double seconds[2];
} Contender;

typedef struct Search {
  Tuner *t;
  Trial trials[2];
  Contender *contenders; // one for each subject
  int rounds;
} Search;

static void add_alternative(Search *s, const char *line) {
  const char *node = strstr(line, NODE);
  int k = find_subject(s->t, node + strlen(NODE));
  Contender *c = &s->contenders[k];
  Choices choices = {0};
  (void)snprintf(choices.text, sizeof choices.text, "%.*s", (int)(node - line), line);
  // Another algorithm would round in other places than those whose error was measured.
  if (c->count == MOST_ROUNDS ||
      (s->t->subjects[k].has_precision && strstr(choices.text, ALGORITHM)))
    return;
  for (int j = 0; j < c->count; j++)
    if (!strcmp(c->others[j].text, choices.text)) return;
  c->others[c->count++] = choices;
  if (c->count > s->rounds) s->rounds = c->count;
}

static bool compile_and_list(cairn_module *module, void *data) {
  Search *s = data;
  cairn_op *op = cairn_module_op(module);
  cairn_op_set_attr(op, "alternatives", (cairn_attr){.kind = CAIRN_ATTR_TEXTS});
  s->trials[BEST].code = cairn_module_compile(module);
  if (!s->trials[BEST].code) return false;
  cairn_attr lines = cairn_op_attr(op, "alternatives");
  for (size_t k = 0; k < lines.count; k++)
    if (add_subject(s->t, strstr(lines.texts[k], NODE) + strlen(NODE)) < 0) return true;
  s->contenders = calloc((size_t)s->t->subject_count + 1, sizeof(Contender));
  for (size_t k = 0; s->contenders && k < lines.count; k++) add_alternative(s, lines.texts[k]);
  return true;
}

/// A subject's kernel is the last that starts with its node: those before it pad or round.
static void find_leaders(Search *s) {
  const cairn_description *d = cairn_model_description(s->trials[BEST].code);
  for (const cairn_kernel_info *kernel = d->kernels; kernel < d->kernels + d->kernel_count;
       kernel++) {
    int k = kernel->node_count ? find_subject(s->t, kernel->nodes[0]) : -1;
    if (k >= 0) s->contenders[k].kernel = kernel->name;
  }
  for (int k = 0; k < s->t->subject_count; k++) {
    Contender *c = &s->contenders[k];
    while (c->leader < k && !(c->kernel && s->contenders[c->leader].kernel &&
                              !strcmp(c->kernel, s->contenders[c->leader].kernel)))
      c->leader++;
  }
}

/// `change`, and those of `choices` that it does not name.
static Choices overridden(Choices choices, Choices change) {
  Choices both = change;
  char *rest = choices.text;
  for (const char *word; (word = strsep(&rest, " ")) && *word;) {
    size_t length = strlen(both.text);
    if (!memmem(change.text, strlen(change.text), word, strcspn(word, "=") + 1))
      (void)snprintf(both.text + length, sizeof both.text - length, "%s ", word);
  }
  return both;
}

static bool keep_gains(Search *s) {
  bool gained = false;
  for (int k = 0; k < s->t->subject_count; k++)
    for (int side = BEST; side <= TRIAL; side++)
      s->contenders[s->contenders[k].leader].seconds[side] += s->trials[side].seconds[k];
  for (int k = 0; k < s->t->subject_count; k++) {
    const Contender *c = &s->contenders[k], *leader = &s->contenders[c->leader];
    Choices *choices = &s->t->subjects[k].schedule;
    if (leader->seconds[TRIAL] * LEAST_GAIN >= leader->seconds[BEST]) *choices = c->earlier;
    gained = gained || strcmp(choices->text, c->earlier.text) != 0;
  }
  return gained;
}

static bool try_round(Search *s, int round) {
  Tuner *t = s->t;
  for (int k = 0; k < t->subject_count; k++) {
    Contender *c = &s->contenders[k];
    c->earlier = t->subjects[k].schedule;
    c->seconds[BEST] = c->seconds[TRIAL] = 0;
    t->subjects[k].schedule = overridden(c->earlier, s->contenders[c->leader].others[round]);
  }
  if (!trial_compile(t, &s->trials[TRIAL]) || !time_trials(t, s->trials, 2)) return false;
  return !keep_gains(s) || trial_compile(t, &s->trials[BEST]);
}

/// A last comparison of whole calls throws out gains that were only noise.
static bool confirm(Search *s, int tried) {
  Tuner *t = s->t;
  for (int k = 0; k < t->subject_count; k++) {
    s->contenders[k].earlier = t->subjects[k].schedule;
    t->subjects[k].schedule = (Choices){0};
  }
  if (!trial_compile(t, &s->trials[TRIAL]) || !time_trials(t, s->trials, 2)) return false;
  double untuned = s->trials[TRIAL].ms, tuned = s->trials[BEST].ms;
  printf("tried %d of %d other schedules: %.4g ms untuned, and %.4g ms tuned\n", tried, s->rounds,
         untuned, tuned);
  for (int k = 0; tuned < untuned && k < t->subject_count; k++)
    t->subjects[k].schedule = s->contenders[k].earlier;
  return true;
}

bool search_schedules(Tuner *t, int seconds) {
  Search s = {.t = t};
  double end = now_ms() + 1e3 * seconds;
  bool ok =
      with_choices(t, NULL, compile_and_list, &s) && (s.contenders || out_of_memory(t->problem));
  if (ok) find_leaders(&s);
  int round = 0;
  for (; ok && round < s.rounds && now_ms() < end; round++) {
    progress("trying schedule %d of %d", round + 1, s.rounds);
    ok = try_round(&s, round);
  }
  ok = ok && confirm(&s, round);
  progress("%s", "");
  for (int side = BEST; side <= TRIAL; side++) trial_close(&s.trials[side]);
  free(s.contenders);
  return ok;
}
