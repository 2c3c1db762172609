// `cairn verify`: compares a model's outputs with expected ones, or with its own at -O0. After a
// mismatch it looks for the pass that brings it, and for the first node that shows it.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "bisect.h"
#include "cairn/ir.h"
#include "commands.h"
#include "expected.h"
#include "label.h"
#include "session.h"

typedef struct Verifier {
  const Arguments *arguments;
  Problem *problem;
  double tolerance;
  Session subject;
  Expected expected; // the user's, if any
} Verifier;

/// Runs the model on the same inputs, compiled by other passes.
static bool run_variant(Verifier *v, const char *pipeline, bool all_outputs, Session *session) {
  const Setting more[] = {{"pass-pipeline", pipeline, true}, {"all-outputs", NULL, true}};
  return session_open_beside(session, &v->subject, v->arguments, more, 1 + all_outputs,
                             v->problem) &&
         session_call(session, v->problem);
}

static const cairn_value *output_named(const Session *session, const char *name) {
  const cairn_description *d = session->model.description;
  for (int k = 0; k < d->output_count; k++)
    if (!strcmp(d->outputs[k].name, name)) return &session->outputs[k];
  return NULL;
}

/// What a value should be: as in `reference`, or for NULL as the user says.
static const cairn_value *wanted(const Verifier *v, const Session *reference, const char *name) {
  return reference ? output_named(reference, name) : expected_value(&v->expected, name);
}

static int count_mismatches(const Verifier *v, const Session *session, const Session *reference,
                            bool says_so) {
  const cairn_description *d = session->model.description;
  int count = 0;
  for (int k = 0; k < d->output_count; k++) {
    const cairn_value *right = wanted(v, reference, d->outputs[k].name);
    Label verdict = label("nothing is expected of it");
    count += right && !values_agree(&session->outputs[k], right, v->tolerance, &verdict);
    if (says_so) printf("%s: %s\n", label(d->outputs[k].name).text, verdict.text);
  }
  return count;
}

// --- The first node

typedef struct Search {
  const Verifier *verifier;
  const Session *session, *reference;
  cairn_attr names; // of the entry's results
  const cairn_op *end;
  bool found;
} Search;

static void check_results(cairn_op *op, void *data) {
  Search *s = data;
  for (size_t k = 0; !s->found && k < s->names.count; k++) {
    if (cairn_ssa_op(cairn_op_operand(s->end, (int)k)) != op) continue;
    const char *name = s->names.texts[k];
    const cairn_value *got = output_named(s->session, name),
                      *right = wanted(s->verifier, s->reference, name);
    Label verdict;
    s->found = got && right && !values_agree(got, right, s->verifier->tolerance, &verdict);
    if (s->found)
      printf("\nthe first value that differs is '%s', from %s\n  it %s\n", label(name).text,
             label(cairn_op_place(op)).text, verdict.text);
  }
}

static bool search_in_order(cairn_module *module, void *data) {
  Search *s = data;
  cairn_op *entry = cairn_module_entry(module);
  s->names = cairn_op_attr(entry, "outputs");
  s->end = cairn_region_last(cairn_op_region(entry, 0));
  cairn_op_walk(entry, check_results, s);
  return entry;
}

/// With no `right_pipeline`, the user's values are the right ones.
static bool name_first_node(Verifier *v, const char *pipeline, const char *right_pipeline) {
  Session session = {0}, reference = {0};
  Search search = {v, &session, right_pipeline ? &reference : NULL, .found = false};
  Arguments all = {0};
  bool ok =
      run_variant(v, pipeline, true, &session) &&
      (!right_pipeline || run_variant(v, right_pipeline, true, &reference)) &&
      arguments_extend(&all, v->arguments, &(Setting){"all-outputs", NULL, true}, 1, v->problem) &&
      with_module(&all, search_in_order, &search, v->problem);
  if (ok && !search.found)
    puts("\nno value differs once all are outputs, so the fault lies in how nodes are fused");
  arguments_release(&all);
  session_close(&session);
  session_close(&reference);
  return ok;
}

// --- The pass

static bool name_pass(Verifier *v, Bisection *passes, const Session *plain) {
  int good = 0, bad = passes->count;
  while (bad - good > 1) {
    int middle = (good + bad) / 2;
    Session session;
    bool is_right = run_variant(v, bisection_pipeline(passes, middle), false, &session) &&
                    !count_mismatches(v, &session, plain, false);
    session_close(&session);
    *(is_right ? &good : &bad) = middle;
  }
  printf("\nthe outputs differ after the pass '%s', number %d of %d\n", passes->names[bad - 1], bad,
         passes->count);
  return name_first_node(v, bisection_pipeline(passes, bad), passes->plain);
}

static bool verify_model(Verifier *v, bool *agrees) {
  Bisection passes;
  Session plain = {0};
  bool has_expected = v->expected.count;
  if (has_expected && (*agrees = !count_mismatches(v, &v->subject, NULL, true))) return true;
  if (is_artifact(v->arguments->path)) {
    puts("\ngive the model in place of the artifact to find the node and the pass");
    return true;
  }
  bool ok = bisection_open(&passes, v->arguments, v->problem) &&
            run_variant(v, passes.plain, false, &plain);
  if (ok && !has_expected) *agrees = !count_mismatches(v, &v->subject, &plain, true);
  if (ok && has_expected && count_mismatches(v, &plain, NULL, false)) {
    puts("\nthe outputs differ at -O0 too, so no optimisation is the cause");
    ok = name_first_node(v, passes.plain, NULL);
  } else if (ok && !*agrees) {
    ok = name_pass(v, &passes, &plain);
  }
  session_close(&plain);
  bisection_close(&passes);
  return ok;
}

static bool check_weights(const Arguments *arguments, bool *has_checksum, Problem *problem) {
  Model model;
  cairn_reason why;
  bool ok = model_open(&model, arguments, problem);
  cairn_status status = ok ? cairn_model_check_weights(model.code, &why) : CAIRN_BAD_ARGUMENT;
  *has_checksum = status != CAIRN_BAD_ARGUMENT;
  if (status == CAIRN_OK)
    printf("%s: matches its checksum\n", label(model.description->weights_file).text);
  model_close(&model);
  return status == CAIRN_BAD_WEIGHTS ? refuse(problem, "%s", why.text) : ok;
}

static bool verify(const Arguments *arguments, Problem *problem) {
  const char *tolerance = option_value(arguments, "tolerance", "1e-4");
  const char *expect = option_value(arguments, "expect", NULL);
  char *end;
  Verifier v = {arguments, problem, .tolerance = strtod(tolerance, &end)};
  if (*end || !isfinite(v.tolerance) || v.tolerance < 0)
    return misuse(problem, "--tolerance takes a number such as 1e-3, not '%s'",
                  label(tolerance).text);
  if (is_artifact(arguments->path)) {
    bool has_checksum = false;
    if (!check_weights(arguments, &has_checksum, problem)) return false;
    if (!expect && has_checksum) note("its outputs were not compared; give --expect for that");
    if (!expect)
      return has_checksum || misuse(problem, "an artifact cannot be compared with itself at -O0\n"
                                             "  give --expect, or name the model");
  }
  bool agrees = false;
  bool ok = session_open(&v.subject, arguments, problem) &&
            (!expect || expected_read(&v.expected, expect, v.subject.model.description, problem)) &&
            session_call(&v.subject, problem) && verify_model(&v, &agrees);
  expected_free(&v.expected);
  session_close(&v.subject);
  (void)fflush(stdout);
  return ok && (agrees || refuse(problem, "the outputs differ from %s",
                                 expect ? "the expected ones" : "those at -O0"));
}

const Command verify_command = {
    .name = "verify",
    .operand = "MODEL|ARTIFACT",
    .summary = "Check a model's outputs, and find where they go wrong",
    .details = "Without --expect, it compares the model with itself at -O0. A .npz file may also\n"
               "hold values from inside the model, to find the first node that differs.\n"
               "An artifact's weights file is checked against its checksum.\n\n"
               "  cairn verify model.onnx --dim batch=8\n"
               "  cairn verify model.onnx --inputs test_data_set_0 --expect test_data_set_0\n",
    .options = OPTIONS(
        INPUT_OPTIONS,
        {"expect", "PATH", "the right outputs: a .npz file or a folder of output_K.pb"},
        {"tolerance", "1e-4", "the error allowed, as a fraction of an output's largest value"},
        THREADS_OPTION),
    .run = verify,
};
