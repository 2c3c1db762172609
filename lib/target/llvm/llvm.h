// The LLVM back end: from legal modules to native code. Failures are recorded on the context.
#pragma once

#include "cairn/runtime.h"
#include "dialect/target.h"
#include "target/artifact.h"

typedef VEC(Target) Targets;

/// Describes a machine for each CPU of a list with commas, the most capable first. A NULL triple is
/// this machine's. A NULL list, or "native", is this machine's CPU, or else the triple's baseline.
/// An unknown name is a usage error, and gives none.
Targets llvm_find_targets(Context *ctx, const char *triple, const char *names);
/// Whether this machine has all that code for the target may use.
bool llvm_runs_here(Target target);

/// Compiles for this process. The weights must be apart, and are copied. NULL on failure.
cairn_model *llvm_jit(const Artifact *artifact);

/// These return the contents of a file, which point into the weights' own blobs.
Blobs llvm_emit_shared(const Artifact *artifact);
Blobs llvm_emit_object(const Artifact *artifact);
/// What a program links with to use a DLL that has this file name.
Blobs llvm_emit_import_library(const Artifact *artifact, const char *dll);

/// The first variant's functions alone, for reading.
Blobs llvm_emit_assembly(const Artifact *artifact);
Blobs llvm_emit_ir(const Artifact *artifact);
