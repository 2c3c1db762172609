// The three handlers are the process's. On a thread that is not in LLVM on our behalf, they do what
// would have happened without them.

#include "target/llvm/fatal.h"

#include <llvm-c/ErrorHandling.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/system.h"
#include "target/llvm/library.h"

// These have no C interface.
typedef void NewHandler(void);
NewHandler *set_new_handler(NewHandler *handler) __asm__("_ZSt15set_new_handlerPFvvE");
_Noreturn void throw_bad_alloc(void) __asm__("_ZSt17__throw_bad_allocv");
void install_bad_alloc_handler(void (*handler)(void *, const char *, bool), void *data) __asm__(
    "_ZN4llvm31install_bad_alloc_error_handlerEPFvPvPKcbES0_");

/// LLVM fills its process-wide tables as it first needs them, under locks that an escape would
/// never release. So it is not entered with less memory to spare than this.
enum { HEADROOM = 16 << 20 };

/// Work that another thread waits for.
typedef struct Errand {
  void (*work)(void *data);
  void *data;
  sem_t ended;
  bool is_stranded;
  const char *cause;
} Errand;

static _Thread_local int depth;
static _Thread_local Errand *own_errand;
static NewHandler *earlier_new_handler;

static _Noreturn void strand(Errand *errand, const char *cause) {
  errand->is_stranded = true;
  errand->cause = cause;
  sem_post(&errand->ended);
  for (;;) pause();
}

static void escape_if_ours(const char *cause) {
  if (own_errand) strand(own_errand, cause);
  Guard *guard = depth ? innermost_guard() : NULL;
  if (!guard) return;
  guard->from_llvm = true;
  escape(cause);
}

static void on_fatal_error(const char *reason) {
  escape_if_ours(reason);
  (void)fprintf(stderr, "LLVM ERROR: %s\n", reason);
}

static void on_failed_malloc(void *unused, const char *reason, bool wants_report) {
  (void)unused, (void)wants_report;
  escape_if_ours(NULL);
  on_fatal_error(reason);
  abort();
}

static void on_failed_new(void) {
  escape_if_ours(NULL);
  if (!earlier_new_handler) throw_bad_alloc();
  earlier_new_handler();
}

static void install_handlers(void) {
  LLVMInstallFatalErrorHandler(on_fatal_error);
  install_bad_alloc_handler(on_failed_malloc, NULL);
  earlier_new_handler = set_new_handler(on_failed_new);
}

void enter_llvm(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  const char *why = load_llvm();
  if (why) escape(why);
  pthread_once(&once, install_handlers);
  void *room = mmap(NULL, HEADROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) escape(NULL);
  munmap(room, HEADROOM);
  depth++;
}

void leave_llvm(void *unused) {
  (void)unused;
  depth--;
}

static void run_errand(void *errand) {
  own_errand = errand;
  own_errand->work(own_errand->data);
  sem_post(&own_errand->ended);
}

void call_llvm_apart(void (*work)(void *data), void *data) {
  Errand errand = {.work = work, .data = data};
  Thread thread = {.work = run_errand, .data = &errand};
  sem_init(&errand.ended, false, 0);
  if (!cairn_thread_start(&thread)) {
    work(data);
    return;
  }
  while (sem_wait(&errand.ended)) continue;
  if (errand.is_stranded) {
    escape_if_ours(errand.cause);
    abort(); // as LLVM would have
  }
  cairn_thread_join(&thread);
}

bool is_llvm_torn(void) { return innermost_guard() && innermost_guard()->from_llvm; }
