// Keeps what earlier releases wrote, and the programs that were written against them, working.
#pragma once

#include "ir/op.h"

/// What an attribute of this op is called today.
const char *current_attr_name(const Op *op, const char *name);

/// Brings an op that was just read up to date. The version is 0 for a text that names none.
void upgrade_op(Op *op, int64_t version);
