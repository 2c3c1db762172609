// Finding a section in little-endian ELF, COFF or Mach-O, or in a WebAssembly module.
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

/// `name` is ELF's. The other formats have names of their own, and for the description alone.
SectionSearch cairn_section_find(int file, const char *name, Section *section);
