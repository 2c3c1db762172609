// A chain of layers that runs piece by piece along one axis, so that the tensors inside it stay in
// the cache and never exist whole.
#pragma once

#include "dialect/graph.h"

typedef struct Chain {
  int axis; // any before it have size 1
  Ops ops;  // in the order of their region
  Map members;
  /// The one convolution, if any, that reads neighbours along the axis. The ops before it compute
  /// all that its piece reads, so what two pieces share is computed twice.
  Op *stencil;
} Chain;

void add_to_chain(Chain *chain, Op *op);
/// Keeps the first `count` ops.
void cut_chain(Chain *chain, int count);
bool is_in_chain(const Chain *chain, const Op *op);

/// Whether the op reads a result of the chain.
bool follows_chain(const Chain *chain, const Op *op);
/// Whether each position of the op's result along the axis needs only that position of the chain's.
bool keeps_pieces_apart(const Chain *chain, const Op *op);
/// Whether the result of this member must exist whole.
bool is_needed_whole(const Chain *chain, const Op *op);

/// Replaces the chain by a loop, each iteration of which gives `size` positions of its results.
/// That is at most all of them, and at least 1 if there are any. No op before the stencil may be
/// needed whole.
void run_in_pieces(const Chain *chain, const Dim *size);
