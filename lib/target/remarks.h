// Which of the passes' remarks are about which of an artifact's kernels.
#pragma once

#include "target/catalog.h"

typedef struct KernelRemark {
  int kernel; // a position in the catalog's
  const char *text;
} KernelRemark;
typedef VEC(KernelRemark) KernelRemarks;

/// In the order of the kernels. A text names its node's operator, and not the node.
KernelRemarks kernel_remarks(const Catalog *catalog);
