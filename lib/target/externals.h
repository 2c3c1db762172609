// The code that external generators made for a model, and the libraries that it needs.
#pragma once

#include "target/catalog.h"

typedef struct Externals {
  Ops ops; // one buffer.external for each function
  Texts libraries;
} Externals;

Externals find_externals(Ops modules);
/// All of the C sources, one after another. "" if there are none.
const char *external_sources(Context *ctx, Externals externals);

typedef enum CodeForm { AS_SOURCE = 1, AS_OBJECT = 2, AS_POINTER = 4 } CodeForm;
/// Fails, naming the generator, if any code has none of these forms. `use` ends the message.
bool check_externals(Externals externals, unsigned forms, const char *use);
