// The file is read, never mapped, so one that is cut short or changes meanwhile does no harm.

#include "runtime/section.h"

#include <string.h>

#include "runtime/format.h"
#include "runtime/system.h"

enum { MAX_SECTION_NAME = 32, MAX_HEADER = 80 };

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

typedef struct Field {
  int offset, size;
} Field;

typedef struct Header {
  unsigned char bytes[MAX_HEADER];
} Header;

static bool read_header(const Search *search, uint64_t offset, size_t size, Header *header) {
  return cairn_read_at(search->file, header->bytes, size, offset);
}

static uint64_t number_in(const Header *header, Field field) {
  uint64_t number = 0;
  memcpy(&number, header->bytes + field.offset, (size_t)field.size);
  return number;
}

static SectionSearch found_at(const Search *search, Section place, Section *section) {
  *section = place;
  return is_inside(search, place.offset, place.size) ? SECTION_FOUND : SECTION_DAMAGED;
}

// --- ELF

typedef struct ElfClass {
  Field table, count, names; // in the file's header
  size_t entry_size;
  Field offset, size; // in a section's header
} ElfClass;

static const ElfClass ELF_32 = {{32, 4}, {48, 2}, {50, 2}, 40, {16, 4}, {20, 4}};
static const ElfClass ELF_64 = {{40, 8}, {60, 2}, {62, 2}, 64, {24, 8}, {32, 8}};
static const Field ELF_TYPE = {16, 2}, ELF_SECTION_NAME = {0, 4}, ELF_SECTION_TYPE = {4, 4};
enum { ELF_HEADER_SIZE = 64, ELF_CLASS_AT = 4, ELF_ORDER_AT = 5, ELF_OBJECT = 1, ELF_NO_BITS = 8 };

static bool read_elf_section(const Search *search, const ElfClass *class, const Header *elf,
                             uint64_t position, Header *header) {
  uint64_t at = number_in(elf, class->table) + position * class->entry_size;
  return read_header(search, at, class->entry_size, header) &&
         (number_in(header, ELF_SECTION_TYPE) == ELF_NO_BITS ||
          is_inside(search, number_in(header, class->offset), number_in(header, class->size)));
}

static SectionSearch search_elf(const Search *search, Section *section) {
  Header elf, names, header;
  if (!read_header(search, 0, ELF_HEADER_SIZE, &elf)) return SECTION_DAMAGED;
  if (elf.bytes[ELF_ORDER_AT] != 1) return SECTION_ABSENT;
  const ElfClass *class = elf.bytes[ELF_CLASS_AT] == 1 ? &ELF_32 : &ELF_64;
  if (!read_elf_section(search, class, &elf, number_in(&elf, class->names), &names))
    return SECTION_DAMAGED;
  for (uint64_t k = 0; k < number_in(&elf, class->count); k++) {
    if (!read_elf_section(search, class, &elf, k, &header)) return SECTION_DAMAGED;
    *section = (Section){number_in(&header, class->offset), number_in(&header, class->size),
                         number_in(&elf, ELF_TYPE) == ELF_OBJECT};
    if (number_in(&header, ELF_SECTION_TYPE) != ELF_NO_BITS &&
        has_name_at(search, strlen(search->name) + 1,
                    number_in(&names, class->offset) + number_in(&header, ELF_SECTION_NAME)))
      return SECTION_FOUND;
  }
  return SECTION_ABSENT;
}

// --- COFF. An object starts with the header. A DLL starts with a stub that points to it.

static SectionSearch search_coff(const Search *search, uint64_t at, Section *section) {
  enum { HEADER_SIZE = 20, ENTRY_SIZE = 40 };
  const Field count = {2, 2}, optional_size = {16, 2};
  const Field loaded_size = {8, 4}, stored_size = {16, 4}, offset = {20, 4};
  bool is_object = at == 0;
  Header coff, entry;
  if (!read_header(search, at, HEADER_SIZE, &coff)) return SECTION_DAMAGED;
  at += HEADER_SIZE + number_in(&coff, optional_size);
  SectionSearch outcome = SECTION_ABSENT;
  for (uint64_t k = 0; k < number_in(&coff, count); k++) {
    if (!read_header(search, at + k * ENTRY_SIZE, ENTRY_SIZE, &entry) ||
        !is_inside(search, number_in(&entry, offset), number_in(&entry, stored_size)))
      return SECTION_DAMAGED;
    uint64_t size = number_in(&entry, is_object ? stored_size : loaded_size);
    if (memcmp(entry.bytes, COFF_DESCRIPTION_SECTION, sizeof COFF_DESCRIPTION_SECTION) == 0)
      outcome = found_at(search, (Section){number_in(&entry, offset), size, is_object}, section);
  }
  return outcome;
}

static SectionSearch search_dll(const Search *search, Section *section) {
  enum { STUB_SIZE = 64, SIGNATURE_SIZE = 4 };
  Header stub, signature;
  if (!read_header(search, 0, STUB_SIZE, &stub)) return SECTION_NOT_CODE;
  uint64_t at = number_in(&stub, (Field){60, 4});
  if (!read_header(search, at, SIGNATURE_SIZE, &signature) ||
      memcmp(signature.bytes, "PE\0", SIGNATURE_SIZE) != 0)
    return SECTION_NOT_CODE;
  return search_coff(search, at + SIGNATURE_SIZE, section);
}

// --- Mach-O. Commands follow the header, and one for a segment ends with its sections.

static SectionSearch search_mach_o(const Search *search, Section *section) {
  enum { HEADER_SIZE = 32, COMMAND_SIZE = 8, SEGMENT_SIZE = 72, ENTRY_SIZE = 80 };
  enum { OBJECT = 1, SEGMENT = 0x19 };
  const Field type = {12, 4}, count = {16, 4}, kind = {0, 4}, length = {4, 4};
  const Field size = {40, 8}, offset = {48, 4};
  Header mach, command, entry;
  if (!read_header(search, 0, HEADER_SIZE, &mach)) return SECTION_DAMAGED;
  for (uint64_t k = 0, at = HEADER_SIZE, end; k < number_in(&mach, count); k++, at = end) {
    if (!read_header(search, at, COMMAND_SIZE, &command)) return SECTION_DAMAGED;
    end = at + number_in(&command, length);
    if (end < at + COMMAND_SIZE) return SECTION_DAMAGED;
    if (number_in(&command, kind) != SEGMENT) continue;
    for (at += SEGMENT_SIZE; at < end; at += ENTRY_SIZE) {
      if (!read_header(search, at, ENTRY_SIZE, &entry)) return SECTION_DAMAGED;
      Section place = {number_in(&entry, offset), number_in(&entry, size),
                       number_in(&mach, type) == OBJECT};
      if (memcmp(entry.bytes, MACH_O_DESCRIPTION_SECTION, sizeof MACH_O_DESCRIPTION_SECTION) == 0)
        return found_at(search, place, section);
    }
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
  char magic[4];
  Search search = {file, 0, name};
  if (!cairn_file_size(file, &search.file_size) || !cairn_read_at(file, magic, sizeof magic, 0))
    return SECTION_NOT_CODE;
  if (memcmp(magic, "\177ELF", sizeof magic) == 0) return search_elf(&search, section);
  if (memcmp(magic, "\0asm", sizeof magic) == 0) return search_wasm(&search, section);
  if (memcmp(magic, "\xcf\xfa\xed\xfe", sizeof magic) == 0) return search_mach_o(&search, section);
  if (memcmp(magic, "MZ", 2) == 0) return search_dll(&search, section);
  if (memcmp(magic, "\x64\x86", 2) == 0) return search_coff(&search, 0, section);
  return SECTION_NOT_CODE;
}
