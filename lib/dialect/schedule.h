// The attribute {schedule}, which says how a kernel is computed; see docs/schedules.md.
//
//   graph.conv %x, %w [1, 1] {schedule = {kind = winograd, m = 4, height = 6, vectors = 2}, ...}
//
// Any field may be left out. The pass `schedule` fills those in.
#pragma once

#include <stdbool.h>
#include <string.h>

/// The fields beside {kind} and {multiply}, as X(name, largest value). Each is at least 1.
#define SCHEDULE_PARAMETERS(X)                                                                     \
  X(m, 6)               /* Winograd's F(m, 3), where 1 is the direct product */                    \
  X(staged, 1)          /* threads share Winograd's planes, and take each of its steps together */ \
  X(height, 14)         /* rows of the register tile */                                            \
  X(vectors, 256)       /* and its width */                                                        \
  X(value_vectors, 4)   /* the width of attention's second product */                              \
  X(query_vectors, 4)   /* the width of its panels of queries, where those lie along the lanes */  \
  X(key_block, 1024)    /* keys that its running softmax takes at once */                          \
  X(heads, 16)          /* that read their shared keys together */                                 \
  X(strip, 16)          /* neighbours that `depthwise` and `thin` take at once */                  \
  X(thin_rows, 8)       /* up to this many rows at run time, a matmul does as `thin` does */       \
  X(sum_block, 1 << 20) /* sums of each vector that `thin` keeps in the cache */                   \
  X(ways, 16)           /* walks through trees that advance in step */                             \
  X(steps, 1 << 20)     /* that they take before they look whether all have arrived */             \
  X(lines, 32)          /* of the next trees that a step fetches into the cache */                 \
  X(in_place, 1)        /* walks read features where they lie, and make no keys */                 \
  X(walk_level, 65)     /* of a tree, where walks start. Vectors compare those above it */         \
  X(tile_rows, 256)     /* that go through one tree together */                                    \
  X(few_rows, 256)      /* up to which trees advance in step, and not rows */                      \
  X(tree_block, 1 << 30)  /* trees that stay in the cache while the tiles go by */                 \
  X(task_walks, 1 << 30)  /* the fewest walks that are worth a task */                             \
  X(resident, 1)          /* the weights stay in the cache between calls, and need no prefetch */  \
  X(cache, 1000)          /* the percentage of the caches that the blocks below are sized for */   \
  X(depth_block, 1 << 30) /* steps along the depth that a tile takes at once */                    \
  X(panel_block, 1 << 20) /* panels that stay in the cache while the rows go by */                 \
  X(row_block, 1 << 30)   /* rows that stay in the cache while the panels go by */                 \
  X(cached, 1 << 30)      /* elements of keys and values up to which a block is a single tile */   \
  X(thread_rows, 1 << 30) /* from this many rows each, threads divide rows and not weights */      \
  X(task_rows, 1 << 30)   /* the fewest rows that are worth a task */                              \
  X(tasks, 1024)          /* for each worker */

/// Whether a tuning record may set this field. It calls {m} "algorithm".
static inline bool is_tuned(const char *field) {
  return !strcmp(field, "vectors") || !strcmp(field, "height") || !strcmp(field, "cache") ||
         !strcmp(field, "tasks");
}
