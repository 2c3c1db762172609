// Finding a section in a little-endian ELF file or a WebAssembly module.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct Section {
  uint64_t offset, size; // in the file
  bool in_object;        // as opposed to a file that has been linked
} Section;

typedef enum SectionSearch {
  SECTION_FOUND, // and it lies inside the file
  SECTION_ABSENT,
  SECTION_NOT_CODE,
  SECTION_DAMAGED,
} SectionSearch;

SectionSearch cairn_section_find(int file, const char *name, Section *section);

/// False unless all the bytes were read.
bool cairn_read_at(int file, void *bytes, uint64_t size, uint64_t offset);
