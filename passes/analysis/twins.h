// Functions that print the same are twins, and one serves for all.
#pragma once

#include "dialect/core.h"

/// The first of the function's twins that `seen` was shown, which may be the function itself.
Op *first_twin(Map *seen, Op *function);

/// Takes a function that is in no module. Returns its twin, or else inserts it as
/// `insert_function` does.
Op *share_function(Op *module, Map *seen, Op *function, const char *name, Op *before);
