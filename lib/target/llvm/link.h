// Linking objects into a shared library.
#pragma once

#include "target/llvm/unit.h"

/// Runs lld, which replaces the file at `path`.
bool link_shared(const Op *module, Products objects, const char *path);

/// False, with `errno` set, unless all the bytes were written.
bool write_at(int file, const void *bytes, uint64_t size, uint64_t offset);
