// The translation of functions to C, and what its files share. An op becomes one statement.
//
// Every function takes the call's context first. One that can fail returns false when it has, and
// results come back through pointers. A buffer is an `unsigned char *` that is read and written
// with memcpy, as the arena's bytes hold one type after another.
#pragma once

#include "target/artifact.h"

typedef struct Writer {
  Context *ctx;
  Arena *arena;
  const Catalog *catalog;
  Text out;
  int depth;
  Map routines; // those of the prelude that are called, by name
  Map names;    // of values
  Map used;     // the values that any statement reads
  int name_count;

  const Op *function;
  Values slots;
  bool can_leave_early;
} Writer;

// --- writer.c

/// Indents by the braces that end and begin lines.
void line(Writer *w, const char *pattern, ...) PRINTF_LIKE(2, 3);
const char *format(Writer *w, const char *pattern, ...) PRINTF_LIKE(2, 3);
const char *join(Writer *w, Texts parts);

const char *c_element(Element element);
const char *c_type(Writer *w, const Type *type);
/// "float x" or "unsigned char *x".
const char *declarator(Writer *w, const Value *value);
const char *name_of(Writer *w, const Value *value);
/// Declares the variable of a value.
void define(Writer *w, const Value *value, const char *expression);
/// Keeps compilers from warning of a value that nothing reads.
void excuse_if_unused(Writer *w, const Value *value);

/// These give expressions that need no parentheses as operands.
const char *c_value(Writer *w, const Value *value);
const char *c_operand(Writer *w, const Op *op, int position);
const char *c_dim(Writer *w, const Dim *dim);
const char *c_integer(Writer *w, Element element, int64_t value);
/// The op's dims and operands, less the first few of each.
Texts c_flow(Writer *w, const Op *op, int skipped_dims, int skipped_operands);

/// The name of a routine in prelude.inc, which is then kept.
const char *routine(Writer *w, const char *name);
/// Ends the function with a failure unless the expression is true.
void attempt(Writer *w, const char *expression);

// --- function.c

void write_prototypes(Writer *w);
void write_function(Writer *w, const Op *function);
/// Writes all but the terminator.
void write_region(Writer *w, const Region *region);

// --- One file each. They return false for an op that is not theirs.

bool write_arithmetic(Writer *w, const Op *op);
bool write_control(Writer *w, const Op *op);
bool write_interface(Writer *w, const Op *op);
bool write_memory(Writer *w, const Op *op);
