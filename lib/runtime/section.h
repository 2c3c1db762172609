// Finding a section in a 64-bit, little-endian ELF file.
#pragma once

#include <elf.h>
#include <stdbool.h>

typedef struct Section {
  Elf64_Shdr header;
  uint64_t header_offset; // where the header is in the file
  bool in_library;        // as opposed to an object file
} Section;

typedef enum SectionSearch {
  SECTION_FOUND, // and it lies inside the file
  SECTION_ABSENT,
  SECTION_NOT_ELF,
  SECTION_DAMAGED,
} SectionSearch;

SectionSearch cairn_section_find(int file, const char *name, Section *section);

/// False unless all the bytes were read.
bool cairn_read_at(int file, void *bytes, uint64_t size, uint64_t offset);
