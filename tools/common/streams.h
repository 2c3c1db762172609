// Reading and writing streams of any kind, pipes too.
#pragma once

#include <stdbool.h>
#include <stdio.h>

/// A `cairn_writer` whose data is a FILE.
bool write_to_stream(void *stream, const void *bytes, size_t size);
/// The caller frees it. NULL with `errno` set on failure.
char *read_to_end(FILE *stream, size_t *size);
