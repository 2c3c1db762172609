// An artifact's functions, divided among LLVM modules that are compiled side by side.
#pragma once

#include <llvm-c/TargetMachine.h>

#include "target/artifact.h"

typedef enum Product {
  PRODUCT_OBJECTS,
  PRODUCT_OBJECTS_FOR_JIT, // without the description
  PRODUCT_ASSEMBLY,        // this and the next are one text, without the gate
  PRODUCT_IR,
} Product;

/// No linker joins objects of COFF or Mach-O into one, so there the units are joined instead.
bool is_one_unit(const Artifact *artifact);
/// One product per unit, the same whatever the number of cores. None on failure.
Blobs compile_units(const Artifact *artifact, Product product);
/// Those of external generators, whose C it compiles.
void add_external_objects(const Artifact *artifact, Blobs *objects);
