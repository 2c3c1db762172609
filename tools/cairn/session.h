// A model with its inputs, threads and outputs, ready to be called again and again.
#pragma once

#include "model.h"

typedef struct Session {
  Model model;
  cairn_pool *pool;
  cairn_runner *runner;
  cairn_value *inputs, *outputs; // in the description's order
  bool borrows;                  // the pool and the inputs
} Session;

/// Close the session even after a failure.
bool session_open(Session *session, const Arguments *arguments, Problem *problem);
/// The same model with more settings, on the inputs and threads of `first`.
bool session_open_beside(Session *session, const Session *first, const Arguments *arguments,
                         const Setting *more, int count, Problem *problem);
/// Reuses the arena and the outputs' memory of the call before.
bool session_call(Session *session, Problem *problem);
void session_close(Session *session);
