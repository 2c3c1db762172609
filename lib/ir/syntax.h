// The rules of textual IR on which the printer and the parser must agree.
#pragma once

#include "ir/op.h"

/// Printed on every module. dialect/upgrade.h reads the earlier ones.
enum { TEXT_VERSION = 2 };

/// "floordiv", "mod" and so on, for an atom with two operands.
const char *atom_name(AtomKind kind);

/// Whether a word in the place of an attribute's value means something other than itself.
bool is_keyword(const char *word);

/// The numbers in an op's attributes are elements of its first result. Failing that, or in a
/// custom op, those of a blob are bytes, and reals are f64.
Element blob_element(const Op *op);
Element real_element(const Op *op);

/// The type that moves an element's bits untouched.
Element unsigned_of_size(int bytes);
