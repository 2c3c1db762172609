// How an artifact stores its description: with no pointers and no alignment, the same for every
// target. A number is 8 bytes, little-endian. A text ends with NUL. A list is a count, then items.
//
//   header   the magic, the format version, and the size of the whole
//   texts    the compiler's version, the name, the triple, the CPU and its features
//   number   the bytes of weights
//   symbols  a list of: name, low, high
//   inputs   a list of: name, kind, an optional's item's kind, dtype, and a list of axes: text,
//   size, symbol outputs  likewise kernels  a list of: name, and a list of the nodes' names sites
//   a list of: where, message strings  a list of texts plan     a list of bytes, see plan.h
#pragma once

#define DESCRIPTION_MAGIC "CAIRNMDL"
#define DESCRIPTION_SECTION ".cairn.description"
#define WEIGHTS_SECTION ".cairn.weights"

enum { DESCRIPTION_MAGIC_SIZE = 8, DESCRIPTION_NUMBER_SIZE = 8 };
