// LLVM ends the process when it lacks memory or meets a fatal error. Within USING_LLVM, both become
// an escape instead (see support/guard.h).
#pragma once

#include "support/guard.h"

/// Until the end of the block.
#define USING_LLVM                                                                                 \
  enter_llvm();                                                                                    \
  DEFER(leave_llvm, NULL)

void enter_llvm(void);
void leave_llvm(void *unused);

/// For a call that links objects on its stack into LLVM's process-wide lists, which go on writing
/// to them after an escape. It runs on a thread of its own, which a failure stops for good, so that
/// its stack is never used again. The caller then escapes.
void call_llvm_apart(void (*work)(void *data), void *data);

/// For what is deferred: whether it runs as an escape leaves LLVM. The objects that LLVM was
/// working on may then be torn, and are left behind rather than freed.
bool is_llvm_torn(void);
