// What the dimension algebra must manage to see. That it sees nothing false is for
// dim_property_test.c to check.
#include "ir/op.h"
#include "unit.h"

static int create_context(void **state) { return !(*state = context_create()); }

static int destroy_context(void **state) {
  context_destroy(*state);
  return 0;
}

/// A symbol from 0 to `limit` - 1, or from 0 up for NULL.
static const Dim *below(Context *ctx, const Dim *limit) {
  Value *symbol = value_create(scalar_type(ctx, INDEX));
  symbol->lower = dim_constant(ctx, 0);
  symbol->upper = limit ? dim_add_int(limit, -1) : NULL;
  return dim_symbol(symbol);
}

TEST(equal_polynomials_are_one_pointer) {
  const Dim *a = below(*state, NULL), *b = below(*state, NULL);
  assert_ptr_equal(dim_mul(dim_add(a, b), dim_sub(a, b)), dim_sub(dim_mul(a, a), dim_mul(b, b)));
  assert_ptr_equal(dim_min(a, b), dim_min(b, a));
}

TEST(a_position_table_cut_to_the_length_broadcasts_away) {
  const Dim *seq = below(*state, NULL);
  assert_ptr_equal(dim_broadcast(seq, dim_min_int(seq, 512)), seq);
}

TEST(a_reshape_infers_its_missing_size) {
  const Dim *batch = below(*state, NULL), *past = below(*state, NULL), *seq = below(*state, NULL);
  const Dim *rows = dim_mul(batch, dim_add(past, seq));
  assert_true(dim_is(dim_exact_div(dim_mul_int(rows, 768), dim_mul_int(rows, 64)), 12));
  assert_ptr_equal(dim_exact_div(rows, dim_add(past, seq)), batch);
  assert_null(dim_exact_div(rows, seq));
}

TEST(a_flat_position_splits_and_joins) {
  const Dim *width = below(*state, NULL), *row = below(*state, NULL),
            *column = below(*state, width);
  const Dim *flat = dim_add(dim_mul(row, width), column);
  assert_ptr_equal(dim_floordiv(flat, width), row);
  assert_ptr_equal(dim_mod(flat, width), column);
  const Dim *split = dim_add(dim_mul(dim_floordiv(row, width), width), dim_mod(row, width));
  assert_ptr_equal(dim_recombine(split), row);
}

TEST(a_whole_tile_lies_inside_its_axis) {
  const Dim *n = below(*state, NULL), *lane = below(*state, dim_constant(*state, 16));
  const Dim *whole = below(*state, dim_floordiv_int(n, 16));
  const Dim *ragged = below(*state, dim_ceildiv_int(n, 16));
  assert_true(dim_proves_lt(dim_add(dim_mul_int(whole, 16), lane), n));
  assert_true(dim_proves_lt(dim_mul_int(ragged, 16), n));
  assert_false(dim_proves_lt(dim_add(dim_mul_int(ragged, 16), lane), n));
}

TEST(huge_values_neither_wrap_nor_mislead) {
  const Dim *n = below(*state, NULL), *wide = below(*state, dim_constant(*state, INT64_C(1) << 40));
  assert_ptr_equal(dim_min_int(n, INT64_MAX), n);
  assert_ptr_equal(dim_max_int(n, INT64_MIN), n);
  assert_false(dim_proves_le(n, dim_constant(*state, INT64_MIN)));
  assert_false(dim_proves_lt(dim_constant(*state, INT64_MAX), n));
  assert_true(dim_mul(wide, wide)->range.high == UNBOUNDED_ABOVE);
}

TEST(a_chain_of_clamps_is_one) {
  const Dim *n = below(*state, NULL), *cropped = n;
  for (int k = 0; k < 50; k++) cropped = dim_max_int(dim_add_int(cropped, -2), 0);
  assert_ptr_equal(cropped, dim_max_int(dim_add_int(n, -100), 0));
}

TEST(an_assumption_about_a_quotient_bounds_its_dividend) {
  const Dim *n = below(*state, NULL), *rest = dim_add_int(n, -10);
  dim_assume(dim_add_int(dim_floordiv_int(n, 5), -2));
  assert_ptr_equal(dim_max_int(rest, 0), rest);
  assert_false(dim_proves_nonnegative(dim_add_int(rest, -1)));
  dim_forget(*state, 0);
  assert_false(dim_proves_nonnegative(rest));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(equal_polynomials_are_one_pointer),
      cmocka_unit_test(a_position_table_cut_to_the_length_broadcasts_away),
      cmocka_unit_test(a_reshape_infers_its_missing_size),
      cmocka_unit_test(a_flat_position_splits_and_joins),
      cmocka_unit_test(a_whole_tile_lies_inside_its_axis),
      cmocka_unit_test(a_chain_of_clamps_is_one),
      cmocka_unit_test(an_assumption_about_a_quotient_bounds_its_dividend),
      cmocka_unit_test(huge_values_neither_wrap_nor_mislead),
  };
  return cmocka_run_group_tests(tests, create_context, destroy_context);
}
