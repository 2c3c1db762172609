// Linking objects into one file.
#pragma once

#include "runtime/section.h"
#include "target/llvm/unit.h"

typedef struct Linked {
  const Blob *file; // NULL on failure
  Section weights;  // the hole that waits for them; of size 0 if there is none
} Linked;

/// Runs lld, to make a shared library or a WebAssembly module, or else one object.
Linked link_objects(const Artifact *artifact, Blobs objects, bool shared);
