// Python handles a signal only between bytecodes. So a handler of ours stands before Python's, and
// cancels the call that is running.
//
// To put it there and take it away would cost a small call a quarter of its time, so it stays
// before the first handler that it meets. A later one may call ours in its turn, and so gets a
// second handler before it, for one call only.
#include "native.h"

#include <signal.h>

static struct sigaction first, later; // what stands behind each of ours
static bool is_before_later;
static int32_t *watched;

static void interrupt(const struct sigaction *next, int number, siginfo_t *info, void *context) {
  if (next->sa_flags & SA_SIGINFO)
    next->sa_sigaction(number, info, context);
  else
    next->sa_handler(number);
  int32_t *flag = __atomic_load_n(&watched, __ATOMIC_SEQ_CST);
  if (flag) __atomic_fetch_or(flag, INTERRUPTED, __ATOMIC_SEQ_CST);
}

static void before_first(int number, siginfo_t *info, void *context) {
  interrupt(&first, number, info, context);
}

static void before_later(int number, siginfo_t *info, void *context) {
  interrupt(&later, number, info, context);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the handler writes to it
bool watch_interrupts(int32_t *flag) {
  struct sigaction now;
  if (sigaction(SIGINT, NULL, &now) != 0 || now.sa_handler == SIG_DFL || now.sa_handler == SIG_IGN)
    return false;
  __atomic_store_n(&watched, flag, __ATOMIC_SEQ_CST);
  if (now.sa_sigaction == before_first) return true;
  is_before_later = first.sa_handler && first.sa_handler != now.sa_handler;
  *(is_before_later ? &later : &first) = now;
  now.sa_flags |= SA_SIGINFO;
  now.sa_sigaction = is_before_later ? before_later : before_first;
  sigaction(SIGINT, &now, NULL);
  return true;
}

void unwatch_interrupts(void) {
  if (is_before_later) sigaction(SIGINT, &later, NULL);
  is_before_later = false;
  int32_t *flag = __atomic_exchange_n(&watched, NULL, __ATOMIC_SEQ_CST);
  __atomic_fetch_and(flag, ~INTERRUPTED, __ATOMIC_SEQ_CST);
}
