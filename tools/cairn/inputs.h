// A model's inputs, from the files that the command line names or else from a seeded generator.
#pragma once

#include "model.h"

/// Reads a file that holds one value of the kind that `info` gives. Free it even after a failure.
bool value_read(const char *path, const cairn_value_info *info, cairn_value *value,
                Problem *problem);

/// Fills in `values`, one zeroed value for each input. Release them even after a failure.
bool inputs_gather(cairn_value *values, Model *model, const Arguments *arguments, Problem *problem);
