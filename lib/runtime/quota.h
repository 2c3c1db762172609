// The processor time that control groups allow a process.
#pragma once

#include <stdint.h>

/// In whole processors, rounded up, or INT32_MAX if there is no limit. `membership` is a file like
/// /proc/self/cgroup, and `mounts` one like /proc/self/mounts.
int32_t cairn_quota_processors(const char *membership, const char *mounts);
