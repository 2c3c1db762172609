// The C back end: from a legal module without vectors to one file of C99.
#pragma once

#include "dialect/target.h"
#include "target/artifact.h"

/// What to lower a module for. Sizes have 64 bits on every machine.
Target portable_target(void);

/// The file holds its own copy of the model's header, and includes only standard ones.
Blobs c_emit_source(const Artifact *artifact);
