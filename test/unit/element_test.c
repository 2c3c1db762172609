// Element types, their conversions, and the scalar folder.
#include <math.h>
#include <string.h>

#include "dialect/arith.h"
#include "ir/float_format.h"
#include "unit.h"

static uint64_t code_of(Element element, double value) {
  return scalar_bits(element, scalar_of_real(element, value));
}

static double value_of(Element element, uint64_t code) {
  return scalar_of_bits(element, code).real;
}

static const struct {
  Element element;
  double least, largest;
  uint64_t one, too_large, nan;
} formats[] = {
    {F16, 0x1p-24, 65504, 0x3c00, 0x7c00, 0x7e00},
    {BF16, 0x1p-133, 0x1.fep127, 0x3f80, 0x7f80, 0x7fc0},
    {F8E4M3FN, 0x1p-9, 448, 0x38, 0x7f, 0x7f},
    {F8E4M3FNUZ, 0x1p-10, 240, 0x40, 0x80, 0x80},
    {F8E5M2, 0x1p-16, 57344, 0x3c, 0x7c, 0x7e},
    {F8E5M2FNUZ, 0x1p-17, 57344, 0x40, 0x80, 0x80},
    {F6E2M3, 0.125, 7.5, 0x8, 0x1f, 0x0},
    {F6E3M2, 0.0625, 28, 0xc, 0x1f, 0x0},
    {F4E2M1, 0.5, 6, 0x2, 0x7, 0x0},
    {F8E8M0, 0x1p-127, 0x1p127, 0x7f, 0xff, 0xff},
};

TEST(names_lead_back_to_their_types) {
  for (Element element = NO_ELEMENT; element < ELEMENT_END; element++) {
    const char *name = element_name(element);
    if (name) assert_int_equal(element_named(name, strlen(name)), element);
  }
  assert_int_equal(element_named("f32", 2), NO_ELEMENT);
  assert_null(element_name((Element)14));
  assert_null(element_name((Element)-1));
}

TEST(formats_have_their_published_values) {
  for (int k = 0; k < COUNT_OF(formats); k++) {
    Element element = formats[k].element;
    assert_true(value_of(element, element == F8E8M0 ? 0 : 1) == formats[k].least);
    assert_true(value_of(element, float_largest_code(element_info(element))) == formats[k].largest);
    assert_int_equal(code_of(element, 1), formats[k].one);
    assert_int_equal(code_of(element, 1e300), formats[k].too_large);
    assert_int_equal(code_of(element, INFINITY), formats[k].too_large);
    assert_int_equal(code_of(element, NAN), formats[k].nan);
  }
  assert_int_equal(code_of(F16, -1e-30), 0x8000);
  assert_int_equal(code_of(F8E4M3FNUZ, -1e-30), 0);
  assert_int_equal(code_of(F8E8M0, -1), 0xff);
}

TEST(every_code_survives_a_round_trip) {
  for (int k = 0; k < COUNT_OF(formats); k++) {
    Element element = formats[k].element;
    for (uint64_t code = 0; code >> element_info(element)->bits == 0; code++)
      assert_int_equal(scalar_bits(element, scalar_of_bits(element, code)), code);
  }
  assert_int_equal(scalar_bits(F32, scalar_of_bits(F32, 0xff800001)), 0xff800001);
}

TEST(rounding_is_to_nearest_and_ties_to_even) {
  for (int k = 0; k < COUNT_OF(formats); k++) {
    Element element = formats[k].element;
    for (uint64_t code = 0; code < float_largest_code(element_info(element)); code++) {
      double tie = (value_of(element, code) + value_of(element, code + 1)) / 2;
      assert_int_equal(code_of(element, nextafter(tie, 0)), code);
      assert_int_equal(code_of(element, nextafter(tie, INFINITY)), code + 1);
      assert_int_equal(code_of(element, tie), code + (element == F8E8M0 ? 1 : code % 2));
    }
  }
}

TEST(the_general_rounding_agrees_with_the_machine_on_f32) {
  Random random = {3};
  for (int k = 0; k < 100000; k++) {
    double value = ldexp(random_word(&random), random_in(&random, -190, 100));
    assert_int_equal(float_encode(element_info(F32), value), code_of(F32, value));
  }
}

TEST(large_integers_are_rounded_once) {
  int64_t tie = (INT64_C(1) << 60) + (INT64_C(1) << 52);
  assert_true(scalar_of_integer(BF16, tie).real == 0x1p60);
  assert_true(scalar_of_integer(BF16, tie + 1).real == 0x1.02p60);
  assert_true(scalar_of_integer(BF16, -tie - 1).real == -0x1.02p60);
  assert_true(scalar_of_integer(F32, (INT64_C(1) << 60) + (INT64_C(1) << 36) + 1).real > 0x1p60);
  assert_true(scalar_cast((Scalar){.integer = -1}, U64, F32).real == 0x1p64);
}

TEST(floats_saturate_and_integers_wrap) {
  assert_int_equal(scalar_of_real(I8, -1.9).integer, -1);
  assert_int_equal(scalar_of_real(I8, 300).integer, 127);
  assert_int_equal(scalar_of_real(I4, -300).integer, -8);
  assert_int_equal(scalar_of_real(U8, -3).integer, 0);
  assert_int_equal(scalar_of_real(I32, NAN).integer, 0);
  assert_int_equal(scalar_of_real(I64, 0x1p63).integer, INT64_MAX);
  assert_int_equal(scalar_of_real(U64, 0x1p63).integer, INT64_MIN);
  assert_int_equal(scalar_of_real(BOOL, NAN).integer, 1);
  assert_int_equal(scalar_of_integer(I8, 200).integer, -56);
  assert_int_equal(scalar_of_integer(U2, -1).integer, 3);
  assert_int_equal(scalar_of_integer(BOOL, 256).integer, 1);
  assert_int_equal(scalar_bits(I4, scalar_of_integer(I4, 9)), 0xf9);
}

TEST(arrays_may_be_unaligned) {
  unsigned char bytes[9] = {0};
  scalar_store(I32, bytes + 1, 1, scalar_of_integer(I32, -2));
  assert_memory_equal(bytes, "\0\0\0\0\0\xfe\xff\xff\xff", sizeof bytes);
  assert_int_equal(scalar_load(I32, bytes + 1, 1).integer, -2);
}

static int64_t fold_ints(OpKind kind, Element element, int64_t x, int64_t y) {
  return fold_scalar(kind, element, element, (Scalar[]){{.integer = x}, {.integer = y}}).integer;
}

static double fold_reals(OpKind kind, double x, double y) {
  return fold_scalar(kind, F32, F32, (Scalar[]){{.real = x}, {.real = y}}).real;
}

TEST(integer_arithmetic_is_total) {
  assert_int_equal(fold_ints(OP_DIV, I32, -7, 2), -3);
  assert_int_equal(fold_ints(OP_REM, I32, -7, 2), -1);
  assert_int_equal(fold_ints(OP_DIV, I32, 7, 0), 0);
  assert_int_equal(fold_ints(OP_REM, I32, 7, 0), 7);
  assert_int_equal(fold_ints(OP_DIV, I64, INT64_MIN, -1), INT64_MIN);
  assert_int_equal(fold_ints(OP_REM, I64, INT64_MIN, -1), 0);
  assert_int_equal(fold_ints(OP_DIV, U64, -1, 2), INT64_MAX);
  assert_int_equal(fold_ints(OP_SHL, U8, 1, 8), 0);
  assert_int_equal(fold_ints(OP_SHR, I8, -8, 1), -4);
  assert_int_equal(fold_ints(OP_SHR, I8, -8, -1), -1);
  assert_int_equal(fold_ints(OP_ABS, I8, -128, 0), -128);
  assert_int_equal(fold_ints(OP_ADD, BOOL, 1, 1), 1);
}

TEST(float_arithmetic_rounds_and_keeps_nan) {
  assert_true(fold_reals(OP_ADD, 1, 0x1p-24) == 1);
  assert_true(fold_reals(OP_ROUND, 2.5, 0) == 2);
  assert_true(isnan(fold_reals(OP_MIN, NAN, 1)) && isnan(fold_reals(OP_MIN, 1, NAN)));
  assert_true(isnan(fold_reals(OP_MAX, NAN, 1)) && isnan(fold_reals(OP_MAX, 1, NAN)));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(names_lead_back_to_their_types),
      cmocka_unit_test(formats_have_their_published_values),
      cmocka_unit_test(every_code_survives_a_round_trip),
      cmocka_unit_test(rounding_is_to_nearest_and_ties_to_even),
      cmocka_unit_test(the_general_rounding_agrees_with_the_machine_on_f32),
      cmocka_unit_test(large_integers_are_rounded_once),
      cmocka_unit_test(floats_saturate_and_integers_wrap),
      cmocka_unit_test(arrays_may_be_unaligned),
      cmocka_unit_test(integer_arithmetic_is_total),
      cmocka_unit_test(float_arithmetic_rounds_and_keeps_nan),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
