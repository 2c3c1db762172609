// What every unit test needs: cmocka, and random numbers that are the same on every run.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

/// A linear congruential generator. Start one with any seed.
typedef struct Random {
  uint64_t state;
} Random;

static inline uint32_t random_word(Random *random) {
  random->state = random->state * 6364136223846793005U + 1442695040888963407U;
  return (uint32_t)(random->state >> 32);
}

static inline uint64_t random_bits(Random *random) {
  uint64_t high = random_word(random);
  return high << 32 | random_word(random);
}

/// Inclusive.
static inline int random_in(Random *random, int low, int high) {
  return low + (int)(random_word(random) % (uint32_t)(high - low + 1));
}
