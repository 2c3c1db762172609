#include "ir/interval.h"

#include "support/integer.h"

static bool is_unbounded(int64_t end) { return end == UNBOUNDED_BELOW || end == UNBOUNDED_ABOVE; }

static int64_t add_ends(int64_t a, int64_t b, int64_t open) {
  int64_t sum;
  return a == open || b == open || __builtin_add_overflow(a, b, &sum) ? open : sum;
}

Interval interval_add(Interval a, Interval b) {
  return (Interval){add_ends(a.low, b.low, UNBOUNDED_BELOW),
                    add_ends(a.high, b.high, UNBOUNDED_ABOVE)};
}

static int64_t mul_ends(int64_t a, int64_t b) {
  int64_t product;
  if (a == 0 || b == 0) return 0;
  if (!is_unbounded(a) && !is_unbounded(b) && !__builtin_mul_overflow(a, b, &product))
    return product;
  return (a < 0) != (b < 0) ? UNBOUNDED_BELOW : UNBOUNDED_ABOVE;
}

static int64_t div_ends(int64_t a, int64_t b) {
  if (is_unbounded(a)) return a;
  return is_unbounded(b) ? -(a < 0) : floor_div(a, b);
}

static Interval hull_of_corners(Interval a, Interval b, int64_t (*combine)(int64_t, int64_t)) {
  int64_t p = combine(a.low, b.low), q = combine(a.low, b.high);
  int64_t r = combine(a.high, b.low), s = combine(a.high, b.high);
  return (Interval){min_int(min_int(p, q), min_int(r, s)), max_int(max_int(p, q), max_int(r, s))};
}

Interval interval_mul(Interval a, Interval b) { return hull_of_corners(a, b, mul_ends); }

Interval interval_apply(AtomKind kind, Interval left, Interval right) {
  Interval divisor = {max_int(right.low, 1), max_int(right.high, 1)};
  switch (kind) {
  case ATOM_FLOORDIV: return hull_of_corners(left, divisor, div_ends);
  case ATOM_MOD: {
    int64_t high = add_ends(divisor.high, -1, UNBOUNDED_ABOVE);
    return (Interval){0, left.low >= 0 ? min_int(left.high, high) : high};
  }
  case ATOM_MIN: return (Interval){min_int(left.low, right.low), min_int(left.high, right.high)};
  case ATOM_MAX: return (Interval){max_int(left.low, right.low), max_int(left.high, right.high)};
  default: return (Interval){min_int(left.low, right.low), max_int(left.high, right.high)};
  }
}
