#include "session.h"

#include <stdlib.h>

#include "inputs.h"
#include "tensor.h"

static bool prepare_calls(Session *session, Problem *problem) {
  session->outputs =
      calloc((size_t)session->model.description->output_count + 1, sizeof(cairn_value));
  session->runner = cairn_runner_create(session->model.code, session->pool);
  return (session->outputs && session->runner) || out_of_memory(problem);
}

bool session_open(Session *session, const Arguments *arguments, Problem *problem) {
  *session = (Session){0};
  int threads;
  if (!option_count(arguments, "threads", MOST_THREADS, &threads, problem) ||
      !model_open(&session->model, arguments, problem))
    return false;
  const cairn_description *description = session->model.description;

  session->inputs = calloc((size_t)description->input_count + 1, sizeof(cairn_value));
  if (!session->inputs) return out_of_memory(problem);
  if (!inputs_gather(session->inputs, &session->model, arguments, problem)) return false;

  session->pool = cairn_pool_create(threads);
  if (!session->pool) return refuse(problem, "cannot start the threads\n  try: --threads 1");
  return prepare_calls(session, problem);
}

bool session_open_beside(Session *session, const Session *first, const Arguments *arguments,
                         const Setting *more, int count, Problem *problem) {
  *session = (Session){.pool = first->pool, .inputs = first->inputs, .borrows = true};
  Arguments all;
  bool ok = arguments_extend(&all, arguments, more, count, problem) &&
            model_open(&session->model, &all, problem) && prepare_calls(session, problem);
  arguments_release(&all);
  return ok;
}

bool session_call(Session *session, Problem *problem) {
  const cairn_description *description = session->model.description;
  cairn_status status = cairn_run(session->runner, session->inputs, description->input_count,
                                  session->outputs, description->output_count);
  return status == CAIRN_OK || refuse(problem, "%s", cairn_runner_error(session->runner));
}

void session_close(Session *session) {
  const cairn_description *description = session->model.description;
  if (session->borrows) {
    session->inputs = NULL;
    session->pool = NULL;
  }
  for (int k = 0; session->inputs && k < description->input_count; k++)
    value_free(&session->inputs[k]);
  for (int k = 0; session->outputs && k < description->output_count; k++)
    cairn_value_release(&session->outputs[k]);
  free(session->inputs);
  free(session->outputs);
  cairn_runner_destroy(session->runner);
  cairn_pool_destroy(session->pool);
  model_close(&session->model);
}
