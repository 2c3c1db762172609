// What an embedder has added to a context, through cairn/extend.h.
#pragma once

#include "cairn/extend.h"
#include "ir/builder.h"
#include "ir/pass.h"

typedef struct CustomOp {
  OpInfo info; // first, so that an op's `info` leads here
  void (*verify)(const Op *op, void *user);
  cairn_expansion *expand;
  void *user;
} CustomOp;

typedef struct CustomOperator {
  const char *domain, *name;
  cairn_expansion *import;
  void *user;
} CustomOperator;

typedef struct Generator {
  const char *name;
  cairn_acceptor *accepts;
  cairn_generator *generate;
  void *user;
} Generator;

struct Extensions {
  VEC(const Pass *) passes;
  VEC(CustomOperator) operators;
  VEC(Generator) generators;
  Map kernels; // by name, the cairn_kernel of each function that exists only in this process
  cairn_handler *handler;
  void *handler_user;
};

Extensions *extensions_of(Context *ctx);
/// NULL if there is none of that name.
const Generator *find_generator(Context *ctx, const char *name);
/// The name of the first generator that accepts the op, or NULL.
const char *generator_for(const Op *op);
/// Runs an embedder's expansion. NULL, with a failure, unless it gives `count` tensors.
Value **run_expansion(Builder *b, const Op *op, int count, cairn_expansion *expand, void *user);
