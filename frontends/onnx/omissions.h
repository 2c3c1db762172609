// The operators of ONNX Runtime that Cairn leaves out, and what a user can do about each. Both the
// refusal and docs/operators.md come from this table.
#pragma once

typedef struct Omission {
  const char *domain;
  const char *operators; // with spaces between them; NULL for the whole domain
  const char *reason, *way_out;
} Omission;

/// Ends with {0}.
extern const Omission omissions[];

/// NULL if the table has nothing to say of this operator.
const Omission *omission_of(const char *domain, const char *name);
