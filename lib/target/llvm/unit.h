// A module's functions, divided among LLVM modules that are compiled side by side.
#pragma once

#include <llvm-c/TargetMachine.h>

#include "target/catalog.h"

typedef enum Product { PRODUCT_OBJECT, PRODUCT_ASSEMBLY, PRODUCT_IR } Product;

typedef struct UnitOptions {
  Product product;
  bool divided;  // into as many units as pays, rather than one
  bool has_data; // the first unit has the description, and room for the weights
} UnitOptions;

typedef VEC(LLVMMemoryBufferRef) Products;

/// NULL, with a failure, unless the module and its target are ready for LLVM.
const Catalog *prepare_module(Op *module, const char *name);

/// One product per unit, the same whatever the number of cores. None on failure.
Products compile_units(const Catalog *catalog, UnitOptions options);
void dispose_products(Products products);
