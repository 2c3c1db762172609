// `cairn bench`: times whole calls through the runtime's public API. The profile comes from further
// calls, so that reading the clock after each kernel does not count towards the median.
#include <stdlib.h>
#include <string.h>

#include "clock.h"
#include "commands.h"
#include "json.h"
#include "label.h"
#include "trace.h"

enum {
  MOST_WARM_UPS = 10,
  WARM_UP_MS = 300,
  DEFAULT_MS = 1000,
  FEWEST_DEFAULT_RUNS = 5,
  MOST_DEFAULT_RUNS = 100000,
  MOST_RUNS = 100000000,
  MOST_TRACED_RUNS = 10,
  NODE_COLUMNS = 100,
  REMARK_COLUMN = 12,
  LEAST_PERCENT_FOR_REMARKS = 1,
};

/// Figures are for one call of the model.
typedef struct KernelRow {
  const cairn_kernel_info *kernel;
  int position;
  double calls, ms, share, gflops_per_second, gigabytes_per_second;
} KernelRow;

typedef struct Measurement {
  int warm_ups, runs;
  double *times;   // in ms, sorted
  KernelRow *rows; // slowest first; NULL without --profile
  int row_count;
} Measurement;

// --- Measuring

static bool time_call(Session *session, double *ms, Problem *problem) {
  double start = now_ms();
  bool ok = session_call(session, problem);
  *ms = now_ms() - start;
  return ok;
}

/// Also chooses the number of runs, if the command line has not.
static bool warm_up(Session *session, Measurement *measurement, Problem *problem) {
  double last = 0, total = 0;
  for (; measurement->warm_ups < MOST_WARM_UPS && total < WARM_UP_MS; measurement->warm_ups++) {
    if (!time_call(session, &last, problem)) return false;
    total += last;
  }
  if (measurement->runs) return true;
  int runs = last * MOST_DEFAULT_RUNS > DEFAULT_MS ? (int)(DEFAULT_MS / last) : MOST_DEFAULT_RUNS;
  measurement->runs = runs > FEWEST_DEFAULT_RUNS ? runs : FEWEST_DEFAULT_RUNS;
  return true;
}

static int compare_times(const void *left, const void *right) {
  double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

static bool time_calls(Session *session, Measurement *measurement, Problem *problem) {
  measurement->times = calloc((size_t)measurement->runs, sizeof(double));
  if (!measurement->times) return out_of_memory(problem);
  for (int i = 0; i < measurement->runs; i++)
    if (!time_call(session, &measurement->times[i], problem)) return false;
  qsort(measurement->times, (size_t)measurement->runs, sizeof(double), compare_times);
  return true;
}

/// Interpolates between the two nearest times, so the 50th is the median.
static double percentile(const Measurement *measurement, int percent) {
  double position = (measurement->runs - 1) * (percent / 100.0);
  int below = (int)position, above = below + (position > below);
  const double *times = measurement->times;
  return times[below] + (position - below) * (times[above] - times[below]);
}

static int compare_rows(const void *left, const void *right) {
  const KernelRow *a = left, *b = right;
  if (a->ms != b->ms) return a->ms > b->ms ? -1 : 1;
  return (a->kernel > b->kernel) - (a->kernel < b->kernel);
}

static double ratio(double amount, double whole) { return whole > 0 ? amount / whole : 0; }

static bool profile_calls(Session *session, Measurement *measurement, Problem *problem) {
  const cairn_description *description = session->model.description;
  measurement->rows = calloc((size_t)description->kernel_count + 1, sizeof(KernelRow));
  if (!measurement->rows) return out_of_memory(problem);
  cairn_runner_set_profiling(session->runner, true);
  for (int i = 0; i < measurement->runs; i++)
    if (!session_call(session, problem)) return false;

  const cairn_kernel_profile *totals = cairn_runner_profile(session->runner);
  double seconds = 0;
  for (int k = 0; k < description->kernel_count; k++) seconds += totals[k].seconds;
  for (int k = 0; k < description->kernel_count; k++) {
    if (!totals[k].calls) continue;
    measurement->rows[measurement->row_count++] = (KernelRow){
        .kernel = &description->kernels[k],
        .position = k,
        .calls = (double)totals[k].calls / measurement->runs,
        .ms = totals[k].seconds * 1e3 / measurement->runs,
        .share = ratio(totals[k].seconds, seconds),
        .gflops_per_second = ratio(totals[k].flops * 1e-9, totals[k].seconds),
        .gigabytes_per_second = ratio(totals[k].bytes * 1e-9, totals[k].seconds),
    };
  }
  qsort(measurement->rows, (size_t)measurement->row_count, sizeof(KernelRow), compare_rows);
  return true;
}

// --- Reporting

static void print_nodes(const cairn_kernel_info *kernel) {
  for (int i = 0, used = 0; i < kernel->node_count; i++) {
    Label node = label(kernel->nodes[i]);
    if (i && used + strlen(node.text) > NODE_COLUMNS) {
      printf(" and %d more", kernel->node_count - i);
      return;
    }
    used += printf("%s%s", i ? ", " : "", node.text);
  }
}

static void print_remarks(const cairn_description *description, int kernel) {
  for (int k = 0; k < description->remark_count; k++)
    if (description->remarks[k].kernel == kernel)
      printf("%*sremark: %s\n", REMARK_COLUMN, "", label(description->remarks[k].text).text);
}

static void print_profile(const cairn_description *description, const Measurement *measurement) {
  int width = (int)strlen("kernel");
  double total = 0;
  for (int i = 0; i < measurement->row_count; i++) {
    int length = (int)strlen(label(measurement->rows[i].kernel->name).text);
    if (length > width) width = length;
    total += measurement->rows[i].ms;
  }
  printf("\n%10s %6s %6s %8s %7s  %-*s  nodes\n", "ms", "share", "calls", "GFLOP/s", "GB/s", width,
         "kernel");
  for (int i = 0; i < measurement->row_count; i++) {
    const KernelRow *row = &measurement->rows[i];
    printf("%10.4f %5.1f%% %6g %8.1f %7.1f  %-*s  ", row->ms, 100 * row->share, row->calls,
           row->gflops_per_second, row->gigabytes_per_second, width, label(row->kernel->name).text);
    print_nodes(row->kernel);
    putchar('\n');
    if (100 * row->share >= LEAST_PERCENT_FOR_REMARKS) print_remarks(description, row->position);
  }
  printf("%10.4f in %d kernel%s\n", total, measurement->row_count, plural(measurement->row_count));
}

static void print_text(const Session *session, const Measurement *measurement) {
  const cairn_description *description = session->model.description;
  for (int k = 0; k < description->input_count; k++)
    printf("%s: %s\n", label(description->inputs[k].name).text,
           tensor_label(&session->inputs[k].tensor).text);
  int threads = cairn_pool_workers(session->pool);
  printf("median %.4g ms over %d run%s on %d thread%s (min %.4g, p90 %.4g, p99 %.4g, max %.4g)\n",
         percentile(measurement, 50), measurement->runs, plural(measurement->runs), threads,
         plural(threads), percentile(measurement, 0), percentile(measurement, 90),
         percentile(measurement, 99), percentile(measurement, 100));
  if (measurement->rows) print_profile(description, measurement);
}

static void add_row(Json kernels, const cairn_description *description, const KernelRow *row) {
  Json kernel = json_object(kernels, NULL);
  json_text(kernel, "name", row->kernel->name);
  json_integer(kernel, "position", row->position);
  json_texts(kernel, "nodes", row->kernel->nodes, row->kernel->node_count);
  json_real(kernel, "calls", row->calls);
  json_real(kernel, "ms", row->ms);
  json_real(kernel, "share", row->share);
  json_real(kernel, "gflops_per_second", row->gflops_per_second);
  json_real(kernel, "gigabytes_per_second", row->gigabytes_per_second);
  json_remarks(kernel, description, row->position);
}

static bool print_json(const Session *session, const Measurement *measurement, Problem *problem) {
  bool failed;
  Json root = json_create(&failed);
  json_real(root, "median_ms", percentile(measurement, 50));
  json_real(root, "min_ms", percentile(measurement, 0));
  json_real(root, "p90_ms", percentile(measurement, 90));
  json_real(root, "p99_ms", percentile(measurement, 99));
  json_real(root, "max_ms", percentile(measurement, 100));
  json_integer(root, "runs", measurement->runs);
  json_integer(root, "warm_up_runs", measurement->warm_ups);
  json_integer(root, "threads", cairn_pool_workers(session->pool));
  if (measurement->rows) {
    Json kernels = json_array(root, "kernels");
    for (int i = 0; i < measurement->row_count; i++)
      add_row(kernels, session->model.description, &measurement->rows[i]);
  }
  return json_finish(root, stdout, problem);
}

static bool bench(const Arguments *arguments, Problem *problem) {
  Measurement measurement = {0};
  if (!option_count(arguments, "runs", MOST_RUNS, &measurement.runs, problem)) return false;
  Session session;
  bool ok = session_open(&session, arguments, problem) &&
            warm_up(&session, &measurement, problem) &&
            time_calls(&session, &measurement, problem) &&
            (!option_given(arguments, "profile") || profile_calls(&session, &measurement, problem));
  const char *trace = option_value(arguments, "trace", NULL);
  int traced = measurement.runs < MOST_TRACED_RUNS ? measurement.runs : MOST_TRACED_RUNS;
  ok = ok && (!trace || write_trace(&session, traced, trace, problem));
  if (ok && option_given(arguments, "json"))
    ok = print_json(&session, &measurement, problem);
  else if (ok)
    print_text(&session, &measurement);
  session_close(&session);
  free(measurement.times);
  free(measurement.rows);
  return ok;
}

const Command bench_command = {
    .name = "bench",
    .operand = "MODEL|ARTIFACT",
    .summary = "Time a model's calls, and each of its kernels",
    .details = "It times whole calls, after at most ten that warm up. With no inputs it uses\n"
               "seeded random data, at the sizes that --dim gives.\n\n"
               "  cairn bench model.so --dim batch=8 --profile\n"
               "  cairn bench model.onnx --inputs sample.npz --runs 100 --threads 1 --json\n",
    .options = OPTIONS(
        INPUT_OPTIONS, {"runs", "N", "how many calls to time. Default: about a second's worth"},
        {"profile", NULL, "also time each kernel, and give its nodes and its remarks"},
        {"trace", "FILE", "also write a timeline of a few calls, which Perfetto opens"},
        THREADS_OPTION, JSON_OPTION),
    .run = bench,
};
