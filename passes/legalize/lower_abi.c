// lower-abi: makes the entry function take its symbols and inputs from the caller's values, with a
// check of all that the rest of the code assumes about them.
//
//   func @main(%n: index [1, 8],           func @main() {entry} {
//       %x: buffer<[n, 4], f32>) {entry}     abi.input {name = x, ...}
//                                     =>     ... asserts on the count, element type and rank ...
//                                            %size = abi.field {field = size, axis = 0, ...} : i64
//                                            ... asserts that it lies in [1, 8] ...
//                                            %n = bind %size : index [1, 8]
//                                            %x = abi.data {position = 0} : buffer<[n, 4], f32>
//
// The function marked {arena_size} gets the same checks. A symbol that is a stride of an input, and
// no input's size, is a pitch: it lets a key-value cache have spare capacity.
#include "ir/clone.h"
#include "ir/print.h"
#include "passes/legalize/arguments.h"
#include "passes/passes.h"

/// The entry function's arguments.
typedef struct Signature {
  Values symbols, inputs;
  Values sizes; // the symbols that are not pitches
} Signature;

/// The place in the inputs at which a symbol is first found.
typedef struct Source {
  int input, axis; // the input is -1 if there is none
} Source;

/// The start of the entry function or of the arena's query.
typedef struct Prologue {
  Builder b;
  const Signature *signature;
  Values symbols;  // the function's own, one for each of the signature's
  Mapping mapping; // from the signature's to those
} Prologue;

static const char *name_of(const Value *value) { return value->name ? value->name : "?"; }

static int position_in(Values values, const Value *value) {
  for (int k = 0; k < values.count; k++)
    if (values.items[k] == value) return k;
  return -1;
}

static Source find_source(const Signature *signature, Value *symbol, AbiField field) {
  for (int k = 0; k < signature->inputs.count; k++) {
    const Type *type = signature->inputs.items[k]->type;
    const Shape *dims = field == FIELD_SIZE ? &type->shape : &type->strides;
    // Of equal strides, the innermost is the pitch.
    for (int n = 0; n < dims->rank; n++) {
      int axis = field == FIELD_SIZE ? n : dims->rank - 1 - n;
      if (dims->at[axis] == dim_symbol(symbol)) return (Source){k, axis};
    }
  }
  return (Source){-1, 0};
}

static Signature signature_of(const Op *entry) {
  Context *ctx = entry->ctx;
  Signature signature = {0};
  FOR_EACH (value, body_of(entry)->args) {
    if (is_index(value->type))
      PUSH(ctx->arena, signature.symbols, value);
    else if (is_buffer(value->type))
      PUSH(ctx->arena, signature.inputs, value);
    else
      fail(ctx, entry->location, "input '%s' is %s, but lower-abi takes only buffers",
           name_of(value), type_text(value->type));
  }
  FOR_EACH (symbol, signature.symbols) {
    if (find_source(&signature, symbol, FIELD_SIZE).input >= 0)
      PUSH(ctx->arena, signature.sizes, symbol);
    else if (find_source(&signature, symbol, FIELD_STRIDE).input < 0)
      fail(ctx, entry->location, "the entry's symbol '%s' is no size or stride of an input",
           name_of(symbol));
  }
  return signature;
}

// --- Inputs

static const Type *input_type(const Prologue *p, int position) {
  return mapped_type(&p->mapping, p->signature->inputs.items[position]->type);
}

static Argument input_at(Prologue *p, int position) {
  Argument input =
      argument_at(&p->b, "inputs", position, name_of(p->signature->inputs.items[position]));
  input.element = input_type(p, position)->element;
  input.shape = input_type(p, position)->shape;
  return input;
}

static void check_bound(Prologue *p, Value *value, const char *subject, const Dim *bound,
                        bool is_upper) {
  if (!bound) return;
  Builder *b = &p->b;
  Value *limit = dim_value(b, mapped_dim(&p->mapping, bound), I64);
  Value *within = is_upper ? binary(b, OP_LE, value, limit) : binary(b, OP_LE, limit, value);
  if (!is_upper && dim_is(bound, 0))
    check(b, within, VALUES(value), "%s, which is negative", subject);
  else
    check(b, within, VALUES(value, limit), "%s, but the model is compiled for at %s {}", subject,
          is_upper ? "most" : "least");
}

static void read_symbol(Prologue *p, int position, AbiField field) {
  Context *ctx = p->b.ctx;
  Value *symbol = p->signature->symbols.items[position], *value;
  Source source = find_source(p->signature, symbol, field);
  Argument input = input_at(p, source.input);
  if (field == FIELD_SIZE) {
    value = read_field(&input, FIELD_SIZE, source.axis);
  } else {
    Shape strides = input_type(p, source.input)->strides;
    int next = source.axis + 1;
    const Dim *least = next < strides.rank ? dim_mul(input.shape.at[next], strides.at[next])
                                           : dim_constant(ctx, 1);
    value = read_pitch(&input, field_is_set(&input, FIELD_STRIDED), source.axis, least);
  }
  const char *subject = arena_printf(ctx->arena, "'%s', the %s of %s along axis %d, is {}",
                                     literal_text(ctx, name_of(symbol)), abi_field_name(field),
                                     input.title, source.axis);
  const Dim *zero = dim_constant(ctx, 0);
  check_bound(p, value, subject, symbol->lower ? dim_max(symbol->lower, zero) : zero, false);
  check_bound(p, value, subject, symbol->upper, true);
  bind_symbol(&p->b, p->symbols.items[position], value);
}

static void check_size(Prologue *p, int position, int axis) {
  Builder *b = &p->b;
  const Type *declared = p->signature->inputs.items[position]->type;
  Value *symbol = dim_as_symbol(declared->shape.at[axis]);
  Source source = symbol ? find_source(p->signature, symbol, FIELD_SIZE) : (Source){-1, 0};
  if (source.input == position && source.axis == axis) return;

  Argument input = input_at(p, position);
  const char *why = symbol ? arena_printf(b->ctx->arena, "'%s' is {}, the size of %s along axis %d",
                                          literal_text(b->ctx, name_of(symbol)),
                                          input_at(p, source.input).title, source.axis)
                           : "the model takes {}";
  Value *size = read_field(&input, FIELD_SIZE, axis);
  Value *wanted = dim_value(b, input.shape.at[axis], I64);
  check(b, binary(b, OP_EQ, size, wanted), VALUES(size, wanted),
        "%s has the size {} along axis %d, but %s\n  its shape must be %s", input.title, axis, why,
        literal_text(b->ctx, shape_text(b->ctx, declared->shape)));
}

static void read_symbols(Prologue *p, AbiField field) {
  const Signature *signature = p->signature;
  for (int k = 0; k < signature->symbols.count; k++) {
    bool is_size = position_in(signature->sizes, signature->symbols.items[k]) >= 0;
    if (is_size == (field == FIELD_SIZE)) read_symbol(p, k, field);
  }
}

/// Replaces the function's arguments by checks of the inputs' shapes, and by its symbols.
static Prologue begin_prologue(Op *function, const Signature *signature) {
  Context *ctx = function->ctx;
  Prologue p = {
      builder_at_start(body_of(function)), signature, body_of(function)->args, {.ctx = ctx}};
  body_of(function)->args = NO_VALUES;
  set_flag(function, "abi");
  for (int k = 0; k < signature->symbols.count && !has_attr(function, "entry"); k++)
    map_value(&p.mapping, signature->symbols.items[k], p.symbols.items[k]);

  Texts names = {0};
  FOR_EACH (input, signature->inputs) PUSH(ctx->arena, names, name_of(input));
  check_count(&p.b, "inputs", names);
  for (int k = 0; k < names.count; k++) {
    Argument input = input_at(&p, k);
    input.shape = shape_of(signature->inputs.items[k]); // for its symbols' names
    check_type(&input);
  }
  read_symbols(&p, FIELD_SIZE);
  for (int k = 0; k < names.count; k++)
    for (int axis = 0; axis < input_type(&p, k)->shape.rank; axis++) check_size(&p, k, axis);
  read_symbols(&p, FIELD_STRIDE);
  return p;
}

static void read_input(Prologue *p, int position) {
  Builder *b = &p->b;
  Argument input = input_at(p, position);
  check_strides(&input, field_is_set(&input, FIELD_STRIDED), input_type(p, position)->strides);
  Value *is_empty = holds_le(b, shape_product(b->ctx, input.shape), number(b, 0));
  check(b, binary(b, OP_OR, field_is_set(&input, FIELD_ADDRESS), is_empty), NO_VALUES,
        "%s has no data", input.title);
  Op *data = emit(b, OP_ABI_DATA, NO_VALUES, NO_DIMS);
  set_int(data, "position", position);
  adopt_result(data, p->signature->inputs.items[position]);
}

// --- Outputs

static void check_capacity(const Argument *output, Value *given, int axis, const Dim *pitch) {
  Builder *b = output->b;
  const Dim *rows = shape_product(b->ctx, shape_slice(output->shape, 0, axis + 1));
  const Dim *row = dense_strides(b->ctx, output->shape).at[axis];
  Value *is_used = binary(b, OP_AND, given, holds_le(b, number(b, 1), dim_mul(rows, row)));
  Op *branch = begin_if(b, is_used);
  // (rows - 1) * pitch + row elements must fit. A huge pitch would overflow that product.
  Value *capacity = read_field(output, FIELD_CAPACITY, 0);
  Value *elements = binary_int(b, OP_DIV, capacity, element_bytes(output->element));
  Value *spare = binary(b, OP_SUB, elements, dim_value(b, row, I64));
  Value *stride = dim_value(b, pitch, I64);
  Value *further = binary(b, OP_DIV, spare, binary_int(b, OP_MAX, stride, 1));
  Value *fits = binary(b, OP_LE, dim_value(b, dim_add_int(rows, -1), I64), further);
  check(b, fits, VALUES(capacity, stride),
        "the buffer for %s has {} bytes, too few for the stride {} along axis %d", output->title,
        axis);
  end_if(b, branch, NO_VALUES);
}

/// Turns the op's first result into a symbol that is read from the caller's strides. Returns all
/// the strides that follow from it.
static Shape read_output_pitch(const Argument *output, Value *given, Op *op) {
  int axis = (int)(has_attr(op, "pitch_axis") ? get_int(op, "pitch_axis") : 0);
  Shape strides = dense_strides(op->ctx, output->shape);
  Value *pitch = result(op, 0), *buffer = result(op, 1);
  op->results = NO_VALUES;
  adopt_result(op, buffer);
  remove_attr(op, "pitch_axis");
  bind_symbol(output->b, pitch, read_pitch(output, given, axis, strides.at[axis]));

  strides.at[axis] = dim_symbol(pitch);
  for (int k = axis; k > 0; k--) strides.at[k - 1] = dim_mul(strides.at[k], output->shape.at[k]);
  check_capacity(output, given, axis, dim_symbol(pitch));
  return strides;
}

static void lower_output(Op *op, const char *name) {
  Builder b = builder_before(op);
  Argument output = argument_at(&b, "outputs", (int)get_int(op, "position"), name);
  output.element = element_of(result(op, op->results.count - 1));
  output.shape = shape_of_dims(op->dims);
  Value *strided = field_is_set(&output, FIELD_STRIDED);
  Value *given = binary(&b, OP_AND, strided, field_is_set(&output, FIELD_ADDRESS));
  check_strides(&output, given,
                has_attr(op, "pitch_axis") ? read_output_pitch(&output, given, op)
                                           : dense_strides(op->ctx, output.shape));
  set_text(op, "where", arena_printf(op->ctx->arena, "output '%s'", name));
}

static Ops find_outputs(const Op *entry) {
  Ops outputs = {0};
  FOR_EACH (value, body_of(entry)->last->operands) {
    Op *output = defined_by(root_buffer(value), OP_OUTPUT);
    if (!output || get_int(output, "position") != outputs.count)
      fail(entry->ctx, entry->location, "the entry's result %d is not from its buffer.output",
           outputs.count);
    PUSH(entry->ctx->arena, outputs, output);
  }
  return outputs;
}

// --- The signature as data

static void declare_value(Builder *b, OpKind kind, const Signature *signature, const char *name,
                          Element element, Shape shape) {
  Texts texts = {0};
  Ints sizes = {0}, symbols = {0};
  for (int k = 0; k < shape.rank; k++) {
    const Dim *size = shape.at[k];
    Values used = {0};
    dim_collect_symbols(size, &used);
    bool is_known = true;
    FOR_EACH (symbol, used) is_known &= position_in(signature->sizes, symbol) >= 0;
    PUSH(b->ctx->arena, texts, is_known ? dim_text(size) : "?");
    PUSH(b->ctx->arena, sizes, dim_is_constant(size) ? size->constant : -1);
    PUSH(b->ctx->arena, symbols, position_in(signature->sizes, dim_as_symbol(size)));
  }
  Op *op = emit(b, kind, NO_VALUES, NO_DIMS);
  set_text(op, "name", name);
  set_text(op, "dtype", element_name(element));
  if (!shape.rank) return;
  set_texts(op, "shape", texts);
  set_ints(op, "sizes", sizes);
  set_ints(op, "symbols", symbols);
}

static void declare_signature(Op *entry, const Signature *signature, Ops outputs, Texts names) {
  Builder b = builder_at_start(body_of(entry));
  FOR_EACH (symbol, signature->sizes) {
    Interval range = dim_symbol(symbol)->range;
    Op *op = emit(&b, OP_ABI_SYMBOL, NO_VALUES, NO_DIMS);
    set_text(op, "name", name_of(symbol));
    if (range.low > 0) set_int(op, "low", range.low);
    if (range.high != UNBOUNDED_ABOVE) set_int(op, "high", range.high);
  }
  FOR_EACH (input, signature->inputs)
    declare_value(&b, OP_ABI_INPUT, signature, name_of(input), element_of(input), shape_of(input));
  for (int k = 0; k < outputs.count; k++) {
    const Op *op = outputs.items[k];
    declare_value(&b, OP_ABI_OUTPUT, signature, names.items[k], element_of(result(op, 0)),
                  shape_of_dims(op->dims));
  }
}

// --- The two functions

/// A call can be cancelled after each kernel, and in each iteration of a model's loop.
static void insert_polls(Op *module) {
  Ops ops = nested_ops(module);
  FOR_EACH (op, ops) {
    if (op->kind != OP_TRACE && op->kind != OP_LOOP) continue;
    if (!has_attr(enclosing(op, OP_FUNC), "entry")) continue;
    Builder b = op->kind == OP_TRACE ? builder_after(op) : builder_at_start(body_of(op));
    emit(&b, OP_ABI_POLL, NO_VALUES, NO_DIMS);
  }
}

static void lower_entry(Op *entry, const Signature *signature, Ops outputs) {
  Arena *arena = entry->ctx->arena;
  Texts given = get_texts(entry, "outputs"), names = {0};
  for (int k = 0; k < outputs.count; k++)
    PUSH(arena, names, k < given.count ? given.items[k] : arena_printf(arena, "output_%d", k));
  remove_attr(entry, "outputs");

  Prologue p = begin_prologue(entry, signature);
  for (int k = 0; k < signature->inputs.count; k++) read_input(&p, k);
  check_count(&p.b, "outputs", names);
  for (int k = 0; k < outputs.count; k++) lower_output(outputs.items[k], names.items[k]);
  declare_signature(entry, signature, outputs, names);

  Op *end = body_of(entry)->last;
  set_operands(end, NO_VALUES);
  end->dims = NO_DIMS;
}

/// A module that `plan-memory` has not seen needs no arena.
static Op *arena_query(Op *module, const Signature *signature) {
  FOR_OPS (function, body_of(module)) {
    if (has_attr(function, "arena_size")) return function;
  }
  Op *query = add_function(module, "arena_size", NULL);
  set_flag(query, "arena_size");
  FOR_EACH (symbol, signature->symbols)
    add_symbol_arg(body_of(query), symbol->name, dim_constant(module->ctx, 0), NULL);
  Builder b = builder_at_end(body_of(query));
  emit(&b, OP_RETURN, NO_VALUES, DIMS(number(&b, 0)));
  return query;
}

static void run(PassRun *run) {
  Op *entry = entry_function(run->module);
  if (!entry || has_attr(entry, "abi")) return;
  Signature signature = signature_of(entry);
  Ops outputs = find_outputs(entry);
  Op *query = arena_query(run->module, &signature);
  Values taken = body_of(query)->args;
  if (taken.count != signature.symbols.count || count_symbols(taken) != taken.count)
    fail(run->ctx, query->location, "@%s must take the entry's symbols", query->symbol);
  if (run->ctx->failed) return;

  begin_prologue(query, &signature);
  lower_entry(entry, &signature, outputs);
  insert_polls(run->module);
}

const Pass lower_abi_pass = {
    .name = "lower-abi",
    .summary = "Read the entry's symbols and inputs from the caller's values, and check them",
    .takes = AT(LOOP),
    .run = run,
};
