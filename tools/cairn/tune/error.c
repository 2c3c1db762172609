#include "tune/error.h"

#include <math.h>
#include <string.h>

#include "tensor.h"

static const Error UNBOUNDED = {INFINITY, INFINITY};

static Error error_of_tensor(const cairn_tensor *got, const cairn_tensor *wanted) {
  if (got->rank != wanted->rank ||
      memcmp(got->shape, wanted->shape, (size_t)got->rank * sizeof *got->shape) != 0)
    return UNBOUNDED;
  double peak = 0, largest = 0, squares = 0;
  size_t count = tensor_count(wanted);
  for (size_t k = 0; k < count; k++) {
    if (wanted->dtype == CAIRN_STRING) {
      if (strcmp(tensor_strings(got)[k], tensor_strings(wanted)[k]) != 0) return UNBOUNDED;
      continue;
    }
    Number x = tensor_get(got, k), y = tensor_get(wanted, k);
    if (isfinite(y)) peak = fmax(peak, fabs((double)y));
    if (x == y || (isnan(x) && isnan(y))) continue;
    double off = fabs((double)(x - y));
    if (!dtype_is_float(wanted->dtype) || !isfinite(off)) return UNBOUNDED;
    largest = fmax(largest, off);
    squares += off * off;
  }
  return largest > 0 ? (Error){largest / peak, squares / (peak * peak * (double)count)}
                     : (Error){0};
}

Error error_between(const cairn_value *got, const cairn_value *wanted, int count) {
  Error worst = {0};
  for (int k = 0; k < count; k++) {
    Error e = wanted[k].kind == CAIRN_TENSOR ? error_of_tensor(&got[k].tensor, &wanted[k].tensor)
              : got[k].count == wanted[k].count
                  ? error_between(got[k].items, wanted[k].items, got[k].count)
                  : UNBOUNDED;
    worst = (Error){fmax(worst.largest, e.largest), fmax(worst.mean_square, e.mean_square)};
  }
  return worst;
}
