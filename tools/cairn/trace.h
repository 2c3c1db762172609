// A timeline of a few calls, in the JSON format of trace events, which Perfetto opens.
#pragma once

#include "session.h"

bool write_trace(Session *session, int calls, const char *path, Problem *problem);
