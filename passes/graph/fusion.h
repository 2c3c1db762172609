// The groups into which `fuse` divides the tensor ops of one region.
#pragma once

#include "passes/analysis/domain.h"

typedef struct Group Group;
struct Group {
  Domain domain;
  Ops ops;        // all that it computes, in order: its members, and what was inlined before them
  Op *place;      // its kernel goes before this op
  int order;      // of that op in the region
  bool is_used;   // from outside, so that it can no longer move down
  bool is_gone;   // into another group
  Values outputs; // once the groups are final

  // For remarks. NULL where there was nothing to join.
  const char *why_not_forward, *why_not_backward, *why_not_attention;
};

typedef struct Fusion {
  Context *ctx;
  Region *region;
  VEC(Group *) groups;
  Map group_of; // by Op
  Map pinned;   // the reshapes that stay outside kernels, as views of buffers
} Fusion;

/// Whether the op is recomputed in each kernel that uses it.
bool floats_in(const Fusion *fusion, const Op *op);
/// Whether the op belongs in a kernel.
bool computes_tensor(const Op *op);

/// Fills `groups` and `group_of`. With `alone`, each op has a group to itself.
void form_groups(Fusion *fusion, bool alone);
/// The values of a group that are used outside it.
Values group_outputs(const Fusion *fusion, const Group *group);
