// The page that `cairn inspect --html` writes: page.html, with the model's facts inside it.
#pragma once

#include "cairn/runtime.h"
#include "json.h"

/// Takes over `facts`, the object of `inspect --json`. `timings` names a file from
/// `bench --profile --json`, or is NULL.
bool write_page(const char *path, Json facts, const cairn_description *description,
                const char *timings, Problem *problem);
