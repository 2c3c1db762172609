// Ranks that depend on what is known only at run time.
//
// A node that cannot go on without an answer, such as whether a size is 1 or which branch an If
// takes, asks a question. The importer then opens a fork: an `if` with a case for each answer, and
// imports the node again in both. The nodes that read its results follow it into each case, until
// the values that are still needed have one rank in both. There the fork is joined:
//
//   s = Squeeze(x)                    y = if n == 1 { reshape(relu(reshape(x, [4])), [1, 4]) }
//   r = Relu(s)                 =>        else      { relu(x) }
//   y = Reshape(r, [-1, 4])
//
// A case is a scope, and may hold a fork of its own. One that turns out to be ill-shaped, or whose
// ranks never agree with the others', is dropped, and a check takes its place.
#pragma once

#include "frontends/onnx/importer.h"

/// How many cases may be open at once, and how many nodes they may take before they are joined.
enum { MAX_CASES = 64, MAX_NODES_IN_CASES = 10000 };

/// These are also the positions of the regions of an `if`.
typedef enum Answer { YES, NO } Answer;

/// It tells which case stays where only one can.
typedef enum Topic {
  ABOUT_BRANCH, // the one with the declared ranks, or else YES
  ABOUT_ONE,    // NO: most sizes are not 1
  ABOUT_LENGTH, // the one with the declared ranks, or else none
} Topic;

struct Question {
  Topic topic;
  // It asks one of these: whether a size is `value`, an expression is 1, or a tensor is true.
  const Dim *size, *flag;
  Value *tensor;
  int64_t value;
  const char *answers[2]; // in words, as "axis 0 has size 1"
  const Location *location;
};

/// What holds in a case, newest first.
struct Premise {
  const Question *question;
  Answer answer;
  const Premise *next;
};

struct Fork {
  const Question *question;
  Op *op; // the last one in its region
  Scope *cases[2];
  bool was_torn; // it has outlasted the node that asked
};

static inline Answer usual_answer(const Question *q) { return q->topic == ABOUT_BRANCH ? YES : NO; }

// question.c

/// Fails, in a way that makes the importer answer the question and try the node again.
void raise_question(Node *node, const Question *question);
/// Whether two expressions are equal where the answer is YES.
bool are_equal_given(const Question *question, const Dim *x, const Dim *y);

// fork.c

Scope *new_case(Scope *outer, Region *region, const Premise *premises);
void open_fork(Scope *scope, const Question *question);
int count_cases(const Scope *scope);
bool is_defined_in_cases(const Scope *scope, const char *name);
/// The first scope with no fork, at or below this one, along the usual answers.
Scope *usual_case(Scope *scope);
/// Replaces the fork by its other case. `why` follows the answer's words in the check's message.
void drop_case(Scope *scope, Answer answer, const char *why);

/// How a name's values differ in the cases of a fork, neither of which holds another.
typedef enum Difference {
  ALIKE,
  KNOWN_APART, // they can be joined, but a later node may need what that would forget
  RANKS_APART,
} Difference;
Difference difference_in(const Fork *fork, const char *name);
/// Closes the fork, and defines these names after it. Their ranks agree.
void join_cases(Scope *scope, Texts names);

// reconcile.c

/// Closes every fork in the scope, by dropping the cases in which `names` have other ranks than in
/// the one that suits the goal best. `join` closes a fork whose cases both stay.
typedef struct Reconciliation {
  Texts names;
  const Goal *goal;
  void (*join)(void *data, Scope *scope);
  void *data;
} Reconciliation;
void reconcile_cases(Scope *scope, const Reconciliation *reconciliation);
