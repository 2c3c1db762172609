// The weights file of an artifact that has one.
#pragma once

#include "runtime/model.h"

/// Finds the file that the model's description names, checks it, and maps it as its `weights`.
bool cairn_weights_map(cairn_model *model, const char *artifact_path, cairn_reason *why);
