// The iteration space of a kernel, and where each of its values lies in it. Fusion asks whether an
// op fits, and lowering asks again where it went.
#pragma once

#include "dialect/access.h"
#include "passes/analysis/window.h"

/// Views, fills and the like: so cheap that each kernel that needs one computes it. NULL is not.
bool is_recomputed(const Op *op);
/// A product or a forest, which has its own schedule and hands its elements to the ops after it.
bool is_anchor(const Op *op);

typedef struct Domain {
  Op *root;
  Shape shape;
  Index variables;
  int row_axis;  // the first of the trailing axes that are reduced, or the rank
  Ops members;   // the root, and the ops placed after it
  Map positions; // Index by Value, in terms of the variables
} Domain;

/// The space in which `root` is computed: that of its result, or of its operand if it reduces rows.
Domain open_domain(Op *root);

/// Adds an op that uses a member, if each point of the space can compute its share of the op: an
/// elementwise op on aligned elements, or a reduction of the rows.
bool place_op(Domain *domain, Op *op);

/// The op with the flag {root} in a kernel's function, or NULL.
Op *root_of(const Op *function);
/// The domain of a kernel's op, with each later op that fits in it.
Domain follow_root(Op *root);
/// The last product after `op` in its kernel, or NULL.
Op *later_anchor(const Op *op);

/// NULL unless the value is a member's.
const Index *position_in(const Domain *domain, const Value *value);
/// Whether a member's value has one element per row, and not one per point.
bool is_per_row(const Domain *domain, const Value *value);
/// Where the element of a member's value lies that belongs to `point`.
Index position_at(const Domain *domain, const Value *value, Index point);
