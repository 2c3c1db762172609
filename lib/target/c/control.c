// Branches and loops. A loop keeps what it carries in its results, and its body works on copies.

#include "dialect/loop.h"
#include "target/c/writer.h"

static void define_all(Writer *w, Values values, Texts expressions) {
  for (int k = 0; k < values.count; k++) define(w, values.items[k], expressions.items[k]);
}

static void assign_all(Writer *w, Values values, Texts expressions) {
  for (int k = 0; k < values.count; k++)
    line(w, "%s = %s;", name_of(w, values.items[k]), expressions.items[k]);
}

static void copy_all(Writer *w, Values copies, Values originals) {
  for (int k = 0; k < copies.count; k++) define(w, copies.items[k], c_value(w, originals.items[k]));
}

static void write_arm(Writer *w, const Op *op, const Region *arm) {
  write_region(w, arm);
  assign_all(w, op->results, c_flow(w, arm->last, 0, 0));
}

static void write_if(Writer *w, const Op *op) {
  FOR_EACH (value, op->results) define(w, value, "0");
  line(w, "if (%s) {", c_operand(w, op, 0));
  write_arm(w, op, &op->regions[0]);
  if (op->results.count || op->regions[1].first != op->regions[1].last) {
    line(w, "} else {");
    write_arm(w, op, &op->regions[1]);
  }
  line(w, "}");
}

/// The last value of a narrow counter fits its type, but the end may not.
static void write_for(Writer *w, const Op *op) {
  define_all(w, op->results, c_flow(w, op, op->dims.count, 0));
  const char *i = c_value(w, loop_variable(op)), *begin = c_dim(w, loop_begin(op));
  line(w, "for (int64_t %s = %s; %s < %s; %s++) {", i, begin, i, c_dim(w, loop_end(op)), i);
  copy_all(w, values_from(body_of(op)->args, 1), op->results);
  write_arm(w, op, body_of(op));
  line(w, "}");
}

static void write_while(Writer *w, const Op *op) {
  const Region *body = body_of(op);
  Values carried = values_from(op->results, 1);
  const char *count = c_value(w, result(op, 0)), *go = format(w, "go_%d", ++w->name_count);
  define(w, result(op, 0), "0");
  define_all(w, carried, c_flow(w, op, 1, 1));
  const char *first_go = c_operand(w, op, 0);
  line(w, "for (bool %s = %s; %s && %s < %s; %s++) {", go, first_go, go, count,
       c_dim(w, op->dims.items[0]), count);
  copy_all(w, body->args, op->results);
  write_region(w, body);
  line(w, "%s = %s;", go, c_operand(w, body->last, 0));
  assign_all(w, carried, c_flow(w, body->last, 0, 1));
  line(w, "}");
}

bool write_control(Writer *w, const Op *op) {
  switch (op->kind) {
  case OP_IF: write_if(w, op); return true;
  case OP_FOR: write_for(w, op); return true;
  case OP_LOOP: write_while(w, op); return true;
  default: return false;
  }
}
