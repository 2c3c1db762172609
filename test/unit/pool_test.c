// The thread pool's promises, and the default number of workers.

#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cairn/runtime.h"
#include "runtime/quota.h"

#include <cmocka.h>

enum { WORKERS = 4, MOST_TASKS = 100 };

typedef struct Tally {
  int runs[MOST_TASKS]; // not atomic: the pool must order these with the caller
  atomic_bool occupied[WORKERS];
  atomic_bool clashed;
} Tally;

static void count_run(void *closure, int64_t index, int32_t worker) {
  Tally *tally = closure;
  if (worker < 0 || worker >= WORKERS || atomic_exchange(&tally->occupied[worker], true)) {
    tally->clashed = true;
    return;
  }
  tally->runs[index]++;
  if (index % 16 == 15) sched_yield();
  tally->occupied[worker] = false;
}

/// Returns the pool if, for every count, each task ran once and under a worker number of its own.
static void *run_every_count(void *pool) {
  for (int count = 0; count <= MOST_TASKS; count++) {
    Tally tally = {0};
    cairn_pool_run(pool, count_run, &tally, count);
    for (int k = 0; k < MOST_TASKS; k++)
      if (tally.clashed || tally.runs[k] != (k < count)) return NULL;
  }
  return pool;
}

static void runs_each_task_once(void **state) {
  for (int round = 0; round < 5; round++) assert_non_null(run_every_count(*state));
}

static void serves_several_callers_at_once(void **state) {
  pthread_t callers[3];
  for (int k = 0; k < 3; k++)
    assert_int_equal(pthread_create(&callers[k], NULL, run_every_count, *state), 0);
  for (int k = 0; k < 3; k++) {
    void *outcome;
    pthread_join(callers[k], &outcome);
    assert_non_null(outcome);
  }
}

typedef struct Meeting {
  pthread_barrier_t barrier;
  int64_t first_task[WORKERS];
} Meeting;

static void meet(void *closure, int64_t index, int32_t worker) {
  Meeting *meeting = closure;
  if (meeting->first_task[worker] >= 0) return;
  meeting->first_task[worker] = index;
  pthread_barrier_wait(&meeting->barrier);
}

/// No thread gets past its first task until all have one, so this also needs sleepers to wake.
static void wakes_each_worker_at_the_start_of_its_share(void **state) {
  usleep(50 * 1000);
  Meeting meeting = {.first_task = {-1, -1, -1, -1}};
  pthread_barrier_init(&meeting.barrier, NULL, WORKERS);
  cairn_pool_run(*state, meet, &meeting, 10 * WORKERS);
  pthread_barrier_destroy(&meeting.barrier);
  for (int k = 0; k < WORKERS; k++) assert_int_equal(meeting.first_task[k], 10 * k);
}

static void note_order(void *closure, int64_t index, int32_t worker) {
  (void)worker;
  int64_t *digits = closure;
  *digits = *digits * 10 + index + 1;
}

/// A child has none of the workers, so it shows the order in which one thread takes the tasks.
static void steals_from_the_far_end_after_a_fork(void **state) {
  pid_t child = fork();
  if (child == 0) {
    int64_t digits = 0;
    cairn_pool_run(*state, note_order, &digits, 2 * WORKERS);
    cairn_pool_destroy(*state);
    _exit(digits != 12436587);
  }
  int status = -1;
  waitpid(child, &status, 0);
  assert_int_equal(status, 0);
}

static void refuses_absurd_counts(void **state) {
  assert_int_equal(cairn_pool_workers(*state), WORKERS);
  assert_null(cairn_pool_create(-1));
  assert_null(cairn_pool_create(INT32_MAX));
}

static void follows_the_affinity_mask(void **state) {
  (void)state;
  cpu_set_t before, one;
  assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
  int32_t workers = cairn_default_workers();
  sched_setaffinity(0, sizeof before, &before);
  assert_int_equal(workers, 1);
}

static void write_file(const char *path, const char *text) {
  FILE *file = fopen(path, "w");
  assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int32_t quota_for(const char *membership) {
  write_file("membership", membership);
  return cairn_quota_processors("membership", "mounts");
}

static void follows_the_tightest_quota(void **state) {
  (void)state;
  char root[] = "quota.XXXXXX";
  assert_int_equal(chdir(mkdtemp(root)), 0);
  const char *made[] = {"pod",
                        "pod/job",
                        "cpu,cpuacct",
                        "pod/cpu.max",
                        "pod/job/cpu.max",
                        "cpu,cpuacct/cpu.cfs_quota_us",
                        "cpu,cpuacct/cpu.cfs_period_us",
                        "mounts",
                        "membership"};
  for (int k = 0; k < 3; k++) mkdir(made[k], 0700);
  write_file(made[3], "250000 100000\n");
  write_file(made[4], "max 100000\n");
  write_file(made[5], "50000\n");
  write_file(made[6], "100000\n");
  write_file(made[7], "cgroup2 . cgroup2 rw 0 0\n"
                      "cgroup pod cgroup rw,cpuset 0 0\n"
                      "cgroup cpu,cpuacct cgroup rw,cpuacct,cpu 0 0\n");

  assert_int_equal(quota_for("0::/\n"), INT32_MAX);
  assert_int_equal(quota_for("0::/pod/job\n"), 3);
  assert_int_equal(quota_for("5:memory:/x\n4:cpu,cpuacct:/docker/x\n"), 1);
  assert_int_equal(quota_for("4:cpuacct,cpu:/docker/x\n"), 1);
  assert_int_equal(quota_for("4:cpu:/\n"), 1);
  assert_int_equal(quota_for("3:cpuset:/\n2:cpuacct:/\n"), INT32_MAX);
  assert_int_equal(quota_for("nonsense\n"), INT32_MAX);
  for (int k = 8; k >= 0; k--) remove(made[k]);
  assert_int_equal(chdir(".."), 0);
  rmdir(root);
}

static int create_pool(void **state) {
  *state = cairn_pool_create(WORKERS);
  return !*state;
}

static int destroy_pool(void **state) {
  cairn_pool_destroy(*state);
  return 0;
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(runs_each_task_once),
      cmocka_unit_test(serves_several_callers_at_once),
      cmocka_unit_test(wakes_each_worker_at_the_start_of_its_share),
      cmocka_unit_test(steals_from_the_far_end_after_a_fork),
      cmocka_unit_test(refuses_absurd_counts),
      cmocka_unit_test(follows_the_affinity_mask),
      cmocka_unit_test(follows_the_tightest_quota),
  };
  return cmocka_run_group_tests(tests, create_pool, destroy_pool);
}
