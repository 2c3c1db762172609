#include "ir/syntax.h"

#include <string.h>

const char *atom_name(AtomKind kind) {
  static const char *const names[] = {[ATOM_FLOORDIV] = "floordiv",
                                      [ATOM_MOD] = "mod",
                                      [ATOM_MIN] = "min",
                                      [ATOM_MAX] = "max",
                                      [ATOM_BROADCAST] = "broadcast"};
  return names[kind];
}

bool is_keyword(const char *word) {
  static const char *const keywords[] = {"true", "false", "inf", "nan", "dense", "file", "omitted"};
  for (int k = 0; k < COUNT_OF(keywords); k++)
    if (!strcmp(word, keywords[k])) return true;
  return false;
}

Element blob_element(const Op *op) {
  bool follows_result = op->results.count && op->info->dialect != DIALECT_CUSTOM;
  Element element = follows_result ? element_of(result(op, 0)) : NO_ELEMENT;
  return element == NO_ELEMENT || element == INDEX ? U8 : element;
}

Element real_element(const Op *op) { return is_float(blob_element(op)) ? blob_element(op) : F64; }

Element unsigned_of_size(int bytes) {
  return bytes == 1 ? U8 : bytes == 2 ? U16 : bytes == 4 ? U32 : U64;
}
