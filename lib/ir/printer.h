// What the printer's files share.
#pragma once

#include "ir/print.h"

/// A name that values may ask for.
typedef struct NameSlot {
  bool taken;
  int next_suffix; // the lower ones are taken
} NameSlot;

/// A slot as it was before a value changed it.
typedef struct NameUndo {
  NameSlot *slot;
  NameSlot before;
} NameUndo;

typedef struct Printer {
  Arena *arena; // for what is dropped after printing
  PrintOptions options;
  bool for_message; // symbols appear under their own names, without quotes
  Map names;        // by value
  Map dims;         // text by dim
  Map value_slots, symbol_slots;
  VEC(NameUndo) undo;
  int next_number;
} Printer;

/// The name that a value was given, or for one defined elsewhere its own.
const char *value_name(Printer *p, const Value *value);

// print_type.c
void print_dims(Printer *p, Text *out, const Dim *const *dims, int count);
void print_type(Printer *p, Text *out, const Type *type);
void print_bounds(Printer *p, Text *out, const Value *symbol);

// print_attr.c
void print_string(Text *out, const char *string);
/// `sigil` and the name, in quotes if it needs them.
void print_name(Text *out, const char *sigil, const char *name);
/// With a space before them, or nothing if there are none.
void print_attrs(Printer *p, Text *out, const Op *op);
