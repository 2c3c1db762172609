// The thread pool: the caller, and workers that spin briefly between jobs and then sleep.
//
// A job's tasks are dealt out as one contiguous share per thread. A thread runs its own share in
// order, so that it meets the same data in one kernel after another, and then steals from the far
// end of the others'. The caller waits for the tasks, not for the workers: one that is asleep,
// descheduled or lost in a fork holds nothing up, as its share is stolen.
//
// A thread reads the job only after claiming one of its tasks. The job cannot end before that task
// is counted as done, so a late worker never mixes two jobs.

#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

#include "cairn/runtime.h"
#include "runtime/system.h"

enum {
  LINE = 128, // two cache lines, as processors fetch them in pairs
  MAX_WORKERS = 1024,
  SPINS_PER_ROUND = 512,
  SPIN_NANOSECONDS = 1000000, // long enough to bridge a serial kernel
};

typedef struct Worker {
  /// The tasks that are left: the first in the low half, and the end in the high half.
  alignas(LINE) _Atomic uint64_t share;
  cairn_pool *pool;
  Thread thread;
} Worker;

struct cairn_pool {
  int32_t count;
  int64_t process; // the one that has the threads
  atomic_bool stopping;
  alignas(LINE) atomic_bool busy;
  alignas(LINE) atomic_uint epoch; // changes with every job; sleepers wait on it
  atomic_int sleepers;
  cairn_task *task;
  void *closure;
  int64_t first_index;
  alignas(LINE) atomic_uint unfinished;
  Worker workers[];
};

static void spin_once(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

static bool claim(Worker *owner, bool from_front, uint32_t *task) {
  uint64_t share = atomic_load_explicit(&owner->share, memory_order_relaxed);
  for (;;) {
    uint32_t first = (uint32_t)share, end = (uint32_t)(share >> 32);
    if (first == end) return false;
    *task = from_front ? first : end - 1;
    uint64_t rest = from_front ? share + 1 : share - ((uint64_t)1 << 32);
    if (atomic_compare_exchange_weak(&owner->share, &share, rest)) return true;
  }
}

static void run_tasks(cairn_pool *pool, int32_t self) {
  unsigned done = 0;
  for (int32_t k = 0; k < pool->count; k++) {
    Worker *owner = &pool->workers[(self + k) % pool->count];
    for (uint32_t task; claim(owner, k == 0, &task); done++)
      pool->task(pool->closure, pool->first_index + task, self);
  }
  if (done) atomic_fetch_sub(&pool->unfinished, done);
}

/// Spins for some microseconds. True if the word then differs from `value`.
static bool spin_while(atomic_uint *word, unsigned value) {
  for (int k = 0; k < SPINS_PER_ROUND; k++) {
    if (atomic_load(word) != value) return true;
    spin_once();
  }
  return false;
}

static void await_job(cairn_pool *pool, unsigned seen) {
  if (spin_while(&pool->epoch, seen)) return;
  for (int64_t end = cairn_nanoseconds() + SPIN_NANOSECONDS; cairn_nanoseconds() < end;) {
    cairn_thread_yield(); // in case the caller is waiting for this very core
    if (spin_while(&pool->epoch, seen)) return;
  }
  atomic_fetch_add(&pool->sleepers, 1);
  while (atomic_load(&pool->epoch) == seen) cairn_wait_on(&pool->epoch, seen);
  atomic_fetch_sub(&pool->sleepers, 1);
}

static void announce(cairn_pool *pool) {
  atomic_fetch_add(&pool->epoch, 1);
  if (atomic_load(&pool->sleepers)) cairn_wake_all(&pool->epoch);
}

/// As a model sets it on the calling thread: a new thread inherits its creator's.
static void reset_floating_point_mode(void) {
#if defined(__x86_64__)
  __builtin_ia32_ldmxcsr(0x1f80);
#elif defined(__aarch64__)
  __asm__ volatile("msr fpcr, xzr");
#endif
}

static void work(void *data) {
  Worker *self = data;
  cairn_pool *pool = self->pool;
  reset_floating_point_mode();
  for (;;) {
    unsigned seen = atomic_load(&pool->epoch);
    if (atomic_load(&pool->stopping)) return;
    run_tasks(pool, (int32_t)(self - pool->workers));
    await_job(pool, seen);
  }
}

static void run_job(cairn_pool *pool, uint32_t count) {
  atomic_store_explicit(&pool->unfinished, count, memory_order_relaxed);
  uint64_t threads = (uint64_t)pool->count, first = 0;
  for (uint64_t k = 0; k < threads; k++) {
    uint64_t end = (count * (k + 1) + threads - 1) / threads;
    atomic_store_explicit(&pool->workers[k].share, end << 32 | first, memory_order_release);
    first = end;
  }
  announce(pool);
  run_tasks(pool, 0);
  for (unsigned left; (left = atomic_load(&pool->unfinished));)
    if (!spin_while(&pool->unfinished, left)) cairn_thread_yield();
}

void cairn_pool_run(void *data, cairn_task *task, void *closure, int64_t count) {
  cairn_pool *pool = data;
  // A caller that finds the workers taken does its own work rather than wait for them.
  if (count <= 1 || pool->count == 1 || atomic_exchange(&pool->busy, true)) {
    for (int64_t index = 0; index < count; index++) task(closure, index, 0);
    return;
  }
  pool->task = task;
  pool->closure = closure;
  for (int64_t first = 0, batch; first < count; first += batch) {
    batch = count - first < INT32_MAX ? count - first : INT32_MAX;
    pool->first_index = first;
    run_job(pool, (uint32_t)batch);
  }
  atomic_store_explicit(&pool->busy, false, memory_order_release);
}

static void stop_workers(cairn_pool *pool, int32_t started) {
  atomic_store(&pool->stopping, true);
  announce(pool);
  for (int32_t k = 1; k < started; k++) cairn_thread_join(&pool->workers[k].thread);
}

/// Returns how many threads there are now, the caller included.
static int32_t start_workers(cairn_pool *pool) {
  int32_t started = 1;
  for (; started < pool->count; started++) {
    Worker *worker = &pool->workers[started];
    worker->pool = pool;
    worker->thread = (Thread){.work = work, .data = worker};
    if (!cairn_thread_start(&worker->thread)) break;
  }
  return started;
}

cairn_pool *cairn_pool_create(int32_t workers) {
  if (workers == 0) workers = cairn_default_workers();
  if (workers < 0 || workers > MAX_WORKERS) return NULL;
  size_t size = sizeof(cairn_pool) + (size_t)workers * sizeof(Worker);
  cairn_pool *pool = cairn_aligned_allocate(LINE, size);
  if (!pool) return NULL;
  memset(pool, 0, size);
  pool->count = workers;
  pool->process = cairn_process_id();
  int32_t started = start_workers(pool);
  if (started == workers) return pool;
  stop_workers(pool, started);
  cairn_aligned_free(pool);
  return NULL;
}

void cairn_pool_destroy(cairn_pool *pool) {
  if (pool && pool->process == cairn_process_id()) stop_workers(pool, pool->count);
  cairn_aligned_free(pool);
}

int32_t cairn_pool_workers(const cairn_pool *pool) { return pool->count; }
