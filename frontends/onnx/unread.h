// Nothing in a node is ignored: what its operator did not read is an error, unless it is here.
#pragma once

/// Attributes, or an input, that some operators may leave unread.
typedef struct Skip {
  const char *operators; // with spaces between them; NULL for all
  const char *names;     // of the attributes, likewise; or what the input is called
  const char *reason;
  const char *domain; // NULL for ONNX's own
  int input;          // its position, which is never 0; 0 for attributes
  const char *only;   // the one value that is safe, as text; NULL if all are
} Skip;

/// Ends with {0}.
extern const Skip skips[];
