// Python handles a signal only between bytecodes. So while a model runs, a handler of ours stands
// before Python's, and cancels the call.
#include "native.h"

#include <signal.h>

static struct sigaction previous;
static int32_t *watched;

static void interrupt(int number, siginfo_t *info, void *context) {
  if (previous.sa_flags & SA_SIGINFO)
    previous.sa_sigaction(number, info, context);
  else
    previous.sa_handler(number);
  int32_t *flag = __atomic_load_n(&watched, __ATOMIC_SEQ_CST);
  if (flag) __atomic_fetch_or(flag, INTERRUPTED, __ATOMIC_SEQ_CST);
}

bool watch_interrupts(int32_t *flag) {
  if (sigaction(SIGINT, NULL, &previous) != 0 || previous.sa_handler == SIG_DFL ||
      previous.sa_handler == SIG_IGN)
    return false;
  struct sigaction ours = previous;
  ours.sa_flags |= SA_SIGINFO;
  ours.sa_sigaction = interrupt;
  __atomic_store_n(&watched, flag, __ATOMIC_SEQ_CST);
  return sigaction(SIGINT, &ours, NULL) == 0;
}

void unwatch_interrupts(void) {
  sigaction(SIGINT, &previous, NULL);
  int32_t *flag = __atomic_exchange_n(&watched, NULL, __ATOMIC_SEQ_CST);
  __atomic_fetch_and(flag, ~INTERRUPTED, __ATOMIC_SEQ_CST);
}
