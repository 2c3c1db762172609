// How many threads to use by default. A container often sees all of the machine's processors but
// may use only a few, and threads beyond its quota would just be throttled.

#include "runtime/quota.h"

#ifndef _WIN32

#include <limits.h>
#include <mntent.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cairn/runtime.h"

/// The first two numbers of a file, or 0 for each that is missing.
static void read_numbers(const char *folder, const char *name, long long numbers[2]) {
  char path[PATH_MAX], line[64] = "", *rest;
  bool fits = snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path;
  FILE *file = fits ? fopen(path, "re") : NULL;
  if (file && !fgets(line, sizeof line, file)) line[0] = 0;
  if (file) fclose(file);
  numbers[0] = strtoll(line, &rest, 10);
  numbers[1] = strtoll(rest, NULL, 10);
}

static int32_t limit_of_group(const char *folder) {
  long long quota[2], period[2];
  read_numbers(folder, "cpu.max", quota); // version 2: "200000 100000", or "max 100000"
  period[0] = quota[1];
  if (quota[0] <= 0) {
    read_numbers(folder, "cpu.cfs_quota_us", quota);
    read_numbers(folder, "cpu.cfs_period_us", period);
  }
  if (quota[0] <= 0 || period[0] <= 0 || quota[0] / period[0] >= INT32_MAX) return INT32_MAX;
  return (int32_t)((quota[0] - 1) / period[0] + 1);
}

/// The tightest limit of a group and those above it. In a container the mount may show only the
/// group itself, which is then found as the topmost.
static int32_t limit_of_ancestry(const char *mount, const char *group) {
  char folder[PATH_MAX];
  if (snprintf(folder, sizeof folder, "%s%s/", mount, group) >= (int)sizeof folder)
    return INT32_MAX;
  int32_t limit = INT32_MAX;
  for (char *slash; (slash = strrchr(folder + strlen(mount), '/'));) {
    *slash = 0;
    int32_t own = limit_of_group(folder);
    if (own < limit) limit = own;
  }
  return limit;
}

static bool names_cpu(char *list) { return hasmntopt(&(struct mntent){.mnt_opts = list}, "cpu"); }

/// A folder's name is no guide to version 1's controllers: "cpuacct,cpu" is often "cpu,cpuacct".
static int32_t limit_in_mounts(const char *mounts, bool is_version_1, const char *group) {
  FILE *file = setmntent(mounts, "r");
  if (!file) return INT32_MAX;
  int32_t limit = INT32_MAX;
  char line[PATH_MAX];
  for (struct mntent mount; getmntent_r(file, &mount, line, sizeof line);) {
    if (strcmp(mount.mnt_type, is_version_1 ? "cgroup" : "cgroup2") != 0) continue;
    if (is_version_1 && !names_cpu(mount.mnt_opts)) continue;
    int32_t own = limit_of_ancestry(mount.mnt_dir, group);
    if (own < limit) limit = own;
  }
  endmntent(file);
  return limit;
}

int32_t cairn_quota_processors(const char *membership, const char *mounts) {
  FILE *file = fopen(membership, "re");
  if (!file) return INT32_MAX;
  int32_t limit = INT32_MAX;
  // Each line is "number:controllers:group". Version 2 has one line, with no controllers.
  for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
    char *rest = line;
    strsep(&rest, ":");
    char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
    if (!group || (*controllers && !names_cpu(controllers))) continue;
    int32_t own = limit_in_mounts(mounts, *controllers, group);
    if (own < limit) limit = own;
  }
  fclose(file);
  return limit;
}

int32_t cairn_default_workers(void) {
  cpu_set_t allowed;
  int32_t processors =
      sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
  long online = sysconf(_SC_NPROCESSORS_ONLN);
  if (online > 0 && online < processors) processors = (int32_t)online;
  int32_t quota = cairn_quota_processors("/proc/self/cgroup", "/proc/self/mounts");
  return quota < processors ? quota : processors;
}

#endif
