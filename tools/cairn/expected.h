// The values that a user expects of a model, and how values are compared.
#pragma once

#include "label.h"

typedef struct Expected {
  char **names;
  cairn_value *values;
  int count;
} Expected;

/// From a .npz file, or a folder of output_K.pb. Free it even after a failure.
bool expected_read(Expected *expected, const char *path, const cairn_description *description,
                   Problem *problem);
/// NULL if nothing is expected under that name.
const cairn_value *expected_value(const Expected *expected, const char *name);
void expected_free(Expected *expected);

/// A float may be off by `tolerance` times the largest that is wanted, and by its last place.
/// `verdict` starts with a verb.
bool values_agree(const cairn_value *got, const cairn_value *wanted, double tolerance,
                  Label *verdict);
