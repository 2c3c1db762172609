// The file is read, never mapped, so one that is cut short or changes meanwhile does no harm.

#include "runtime/section.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_SECTION_NAME = 32 };

bool cairn_read_at(int file, void *bytes, uint64_t size, uint64_t offset) {
  for (uint64_t done = 0; done < size;) {
    ssize_t count = pread(file, (char *)bytes + done, size - done, (off_t)(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    done += (uint64_t)count;
  }
  return true;
}

typedef struct Search {
  int file;
  uint64_t file_size;
  const char *name;
} Search;

static bool is_inside(const Search *search, uint64_t offset, uint64_t size) {
  return offset <= search->file_size && size <= search->file_size - offset;
}

static bool has_name_at(const Search *search, size_t size, uint64_t offset) {
  char found[MAX_SECTION_NAME];
  return size <= sizeof found && cairn_read_at(search->file, found, size, offset) &&
         memcmp(found, search->name, size) == 0;
}

// --- ELF. Of a 32-bit file's headers, the fields that matter are widened.

static bool read_elf_header(const Search *search, Elf64_Ehdr *elf) {
  Elf32_Ehdr narrow;
  if (!cairn_read_at(search->file, elf, sizeof *elf, 0)) return false;
  if (elf->e_ident[EI_CLASS] != ELFCLASS32) return true;
  memcpy(&narrow, elf, sizeof narrow);
  elf->e_shoff = narrow.e_shoff;
  elf->e_shnum = narrow.e_shnum;
  elf->e_shstrndx = narrow.e_shstrndx;
  return true;
}

static bool read_section_header(const Search *search, const Elf64_Ehdr *elf, unsigned position,
                                Elf64_Shdr *header) {
  Elf32_Shdr narrow;
  bool is_narrow = elf->e_ident[EI_CLASS] == ELFCLASS32;
  size_t size = is_narrow ? sizeof narrow : sizeof *header;
  if (!cairn_read_at(search->file, header, size, elf->e_shoff + position * size)) return false;
  if (is_narrow) {
    memcpy(&narrow, header, sizeof narrow);
    header->sh_offset = narrow.sh_offset;
    header->sh_size = narrow.sh_size;
  }
  return header->sh_type == SHT_NOBITS || is_inside(search, header->sh_offset, header->sh_size);
}

static SectionSearch search_elf(const Search *search, Section *section) {
  Elf64_Ehdr elf;
  Elf64_Shdr names, header;
  if (!read_elf_header(search, &elf)) return SECTION_DAMAGED;
  if (elf.e_ident[EI_DATA] != ELFDATA2LSB) return SECTION_ABSENT;
  if (!read_section_header(search, &elf, elf.e_shstrndx, &names)) return SECTION_DAMAGED;
  for (unsigned k = 0; k < elf.e_shnum; k++) {
    if (!read_section_header(search, &elf, k, &header)) return SECTION_DAMAGED;
    *section = (Section){header.sh_offset, header.sh_size, elf.e_type == ET_REL};
    if (header.sh_type != SHT_NOBITS &&
        has_name_at(search, strlen(search->name) + 1, names.sh_offset + header.sh_name))
      return SECTION_FOUND;
  }
  return SECTION_ABSENT;
}

// --- WebAssembly. A section is its kind, its size and, for kind 0, a name that comes with a
// length.

static bool read_leb128(const Search *search, uint64_t *offset, uint64_t *number) {
  *number = 0;
  unsigned char byte = 0x80;
  for (int shift = 0; byte & 0x80; shift += 7) {
    if (shift > 28 || !cairn_read_at(search->file, &byte, 1, (*offset)++)) return false;
    *number |= (uint64_t)(byte & 0x7f) << shift;
  }
  return true;
}

static SectionSearch search_wasm(const Search *search, Section *section) {
  enum { HEADER_SIZE = 8 };
  for (uint64_t at = HEADER_SIZE, kind, size, length; at < search->file_size;) {
    if (!read_leb128(search, &at, &kind) || !read_leb128(search, &at, &size) ||
        !is_inside(search, at, size))
      return SECTION_DAMAGED;
    uint64_t end = at + size;
    if (kind == 0 && read_leb128(search, &at, &length) && length == strlen(search->name) &&
        at + length <= end && has_name_at(search, length, at)) {
      *section = (Section){at + length, end - at - length, false};
      return SECTION_FOUND;
    }
    at = end;
  }
  return SECTION_ABSENT;
}

SectionSearch cairn_section_find(int file, const char *name, Section *section) {
  char magic[SELFMAG];
  struct stat status;
  if (fstat(file, &status) != 0 || !cairn_read_at(file, magic, sizeof magic, 0))
    return SECTION_NOT_CODE;
  Search search = {file, (uint64_t)status.st_size, name};
  if (memcmp(magic, ELFMAG, sizeof magic) == 0) return search_elf(&search, section);
  if (memcmp(magic, "\0asm", sizeof magic) == 0) return search_wasm(&search, section);
  return SECTION_NOT_CODE;
}
