// A step of GroupQueryAttention, and what it does to the cache.
#pragma once

#include "frontends/onnx/node.h"

// Inputs and attributes that come in pairs are for the keys, and then for the values.
enum { QUERY, KEY, VALUE, PAST, LAST_KEYS = 5, TOTAL, COSINES, SINES, POSITIONS, SCORE_BIAS };
enum { SINK = 11, CACHE_SCALE, QUERY_NORM = 14, KEY_NORM, QUERY_COUNTS };

/// Positions in the whole sequence are lists of i32, with an entry for each row of the batch.
typedef struct Step {
  Node *node;
  const Dim *total; // no row has more tokens
  Value *ends;      // how many tokens there are after the step
  Value *starts;    // of the queries
  Value *cached;    // how many tokens the past stands for
  Value *written;   // the end of the keys that the step writes, with any padding
  int64_t window;   // -1 if there is none
  Value *origin;    // the position of the past's first row, or NULL if that is 0

  // For a sliding cache.
  Value *next_origin; // that of the present
  Value *is_enough;   // a bool: whether the present still has every key that the queries see
} Step;

/// The keys or the values, as they are stored.
typedef struct Cache {
  Value *scale;
  Value *present;
  Value
      *unslid; // of a sliding cache: the past and then the fresh rows, if `Step.is_enough` is false
} Cache;

/// Of a list of positions, where NULL stands for zeros.
const Dim *row_entry(Builder *b, Value *list, const Dim *row);
/// Gives the node its present keys, for a `side` of 0, or its values.
Cache extend_cache(const Step *s, int side, Value *x);
/// The start of a cache's `present` or `unslid`, up to the total, as floats.
Value *rows_in_use(const Step *s, Value *rows, Value *scale);
