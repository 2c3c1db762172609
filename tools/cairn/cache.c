// `cairn cache`: lists the compiled models that are kept, or removes them.
#include "cairn/cache.h"

#include <string.h>
#include <time.h>

#include "commands.h"
#include "label.h"

static void print_entry(const cairn_cache_entry *entry) {
  char when[32] = "";
  struct tm local;
  if (localtime_r(&(time_t){entry->last_used}, &local))
    (void)strftime(when, sizeof when, "%F %R", &local);
  printf("%s  %10s  %s%s%s\n", when, bytes_label(entry->bytes).text,
         *entry->model ? label(entry->model).text : "(a model in memory)",
         *entry->options ? " " : "", label(entry->options).text);
}

static bool print_listing(const cairn_cache_listing *listing) {
  if (!listing) return false;
  for (int k = 0; k < listing->entry_count; k++) print_entry(&listing->entries[k]);
  printf("%d model%s, %s of %s, in %s\n", listing->entry_count, plural(listing->entry_count),
         bytes_label(listing->bytes).text, bytes_label(listing->limit).text,
         label(listing->folder).text);
  if (!listing->limit) note("the cache is off, as CAIRN_CACHE_LIMIT is 0");
  return true;
}

static bool manage_cache(const Arguments *arguments, Problem *problem) {
  const char *action = arguments->path ? arguments->path : "list";
  bool clears = !strcmp(action, "clear");
  if (!clears && strcmp(action, "list") != 0)
    return misuse(problem, "cairn cache takes list or clear, not '%s'", label(action).text);
  if (arguments->setting_count) return misuse(problem, "cairn cache takes no options");
  cairn_context *context = cairn_context_create();
  bool ok = (!clears || cairn_cache_clear(context)) && print_listing(cairn_cache_list(context));
  if (!ok) adopt_diagnostic(problem, cairn_context_error(context));
  cairn_context_destroy(context);
  return ok;
}

const Command cache_command = {
    .name = "cache",
    .operand = "[list|clear]",
    .summary = "List the compiled models that are kept for the next start, or remove them",
    .details = "CAIRN_CACHE_DIR moves the cache. CAIRN_CACHE_LIMIT bounds it, as in 20G, and 0\n"
               "turns it off.\n",
    .options = (const cairn_option_info[]){{0}},
    .takes_no_model = true,
    .run = manage_cache,
};
