// How an artifact stores its description: with no pointers and no alignment, the same for every
// target. A number is 8 bytes, little-endian. A text ends with NUL. A list is a count, then items.
//
//   header    the magic, the format version, and the size of the whole
//   texts     the compiler's version, the name, the options, the model's hash, the triple, the CPU,
//             its features, all the artifact's CPUs, and the weights file
//   numbers   the bytes of weights, and their stamp
//   metadata  a list of: key, value
//   symbols   a list of: name, low, high
//   inputs    a list of: name, kind, item kind, dtype, and a list of axes: text, size, symbol
//   outputs   likewise
//   kernels   a list of: name, a list of the nodes' names, and a list of the kernels it reads from
//   sites     a list of: where, message
//   strings   a list of texts
//   plan      a list of bytes, see plan.h
//   remarks   a list of: kernel, text. Release 0.1.0 ends before it
//
// An artifact for several CPUs has one description after another, the most capable CPU first.
//
// A weights file is a header and then the weights. The header is the magic, the stamp, the checksum
// of all that follows the header, and zeros.
#pragma once

#define DESCRIPTION_MAGIC "CAIRNMDL"
#define DESCRIPTION_SECTION ".cairn.description"
#define COFF_DESCRIPTION_SECTION ".cairn" // a DLL's names have at most 8 bytes
#define MACH_O_DESCRIPTION_SECTION "__cairn"
#define WEIGHTS_MAGIC "CAIRNWTS"
#define WEIGHTS_SECTION ".cairn.weights"

/// Stands for the triple and the CPU of C source, which runs wherever it was built.
#define PORTABLE_TARGET "c"

enum { MAGIC_SIZE = 8, NUMBER_SIZE = 8, WEIGHTS_HEADER_SIZE = 64 };
enum { WEIGHTS_STAMP_AT = MAGIC_SIZE, WEIGHTS_CHECKSUM_AT = WEIGHTS_STAMP_AT + NUMBER_SIZE };
