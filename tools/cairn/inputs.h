// A model's inputs, from the files that the command line names or else from a seeded generator.
#pragma once

#include "model.h"

/// Fills in `values`, one zeroed value for each input. Release them even after a failure.
bool inputs_gather(cairn_value *values, Model *model, const Arguments *arguments, Problem *problem);
