#include "trace.h"

#include <stdlib.h>

#include "clock.h"
#include "files.h"
#include "json.h"

enum { MOST_EVENTS = 1000000 };

typedef struct Event {
  int32_t kernel; // -1 for a whole call
  double start, end;
} Event;

/// Events are only noted while the model runs, so that writing them takes none of its time.
typedef struct Timeline {
  const cairn_description *description;
  Event *events;
  int count;
  double last;
} Timeline;

static void note_event(Timeline *timeline, int32_t kernel, double start) {
  timeline->last = now_ms();
  if (timeline->count < MOST_EVENTS)
    timeline->events[timeline->count++] = (Event){kernel, start, timeline->last};
}

static void note_kernel(void *data, int32_t kernel, int64_t flops, int64_t bytes) {
  (void)flops, (void)bytes;
  note_event(data, kernel, ((Timeline *)data)->last);
}

static bool write_events(FILE *file, const void *data, Problem *problem) {
  const Timeline *timeline = data;
  bool failed;
  Json root = json_create(&failed), events = json_array(root, "traceEvents");
  for (const Event *e = timeline->events; e < timeline->events + timeline->count; e++) {
    const cairn_kernel_info *kernel =
        e->kernel < 0 ? NULL : &timeline->description->kernels[e->kernel];
    Json event = json_object(events, NULL);
    json_text(event, "name", kernel ? kernel->name : "call");
    json_text(event, "ph", "X");
    json_real(event, "ts", 1e3 * (e->start - timeline->events[0].start));
    json_real(event, "dur", 1e3 * (e->end - e->start));
    json_integer(event, "pid", 1);
    json_integer(event, "tid", kernel ? 2 : 1);
    if (kernel) json_texts(json_object(event, "args"), "nodes", kernel->nodes, kernel->node_count);
  }
  return json_finish(root, file, problem);
}

bool write_trace(Session *session, int calls, const char *path, Problem *problem) {
  Timeline timeline = {session->model.description, .events = malloc(MOST_EVENTS * sizeof(Event))};
  bool ok = timeline.events || out_of_memory(problem);
  cairn_runner_set_trace(session->runner, note_kernel, &timeline);
  for (int k = 0; ok && k < calls; k++) {
    double start = timeline.last = now_ms();
    ok = session_call(session, problem);
    note_event(&timeline, -1, start);
  }
  cairn_runner_set_trace(session->runner, NULL, NULL);
  ok = ok && write_file(path, write_events, &timeline, problem);
  free(timeline.events);
  return ok;
}
