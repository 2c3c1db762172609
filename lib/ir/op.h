// Operations, values and regions: the one structure of every level.
//
//   %a, %b = name @symbol %operand, ... [dim, ...] {attribute = ...} : type, type (%arg) { ... }
//
// A value of type `index` is a symbol. It is never an operand: it appears in dims and in types.
// Wherever values flow (call, return, yield, loop), the `index` ones come first among the
// arguments and results and are passed as dims, and the others are passed as operands.
#pragma once

#include "ir/blob.h"
#include "ir/type.h"

typedef VEC(Op *) Ops;
typedef struct RegionIndex RegionIndex;

struct cairn_ssa {
  const Type *type;
  Op *op;         // the op that it is a result of, or NULL
  Region *region; // the region that it is an argument of, or NULL
  int position;   // among those results or arguments
  uint32_t id;    // counts up from 1 in order of creation
  const char *name;
  Ops users;                // once per operand; uses as a symbol are not listed
  const Dim *lower, *upper; // of a symbol, inclusive; NULL where there is none
  const Dim *dim;           // of a symbol, once `dim_symbol` has made it
};

struct cairn_region {
  Op *owner;
  Values args;
  Op *first, *last;
  RegionIndex *index; // of a module's functions; dropped when an op comes or goes
};

typedef enum AttrKind {
  ATTR_FLAG,    // {exact}
  ATTR_INTEGER, // {axis = 1}
  ATTR_REAL,    // {value = 1.0}
  ATTR_TEXT,    // {kind = parallel}, {message = "any text"}
  ATTR_INTS,    // {axes = [0, 2]}
  ATTR_REALS,   // {scales = [1.0, 0.5]}
  ATTR_TEXTS,   // {outputs = ["y", "z"]}
  ATTR_BLOB,    // elements in full if they are few, else a reference to a file
} AttrKind;

typedef VEC(const char *) Texts;
typedef VEC(double) Reals;

typedef struct Attr {
  const char *name;
  AttrKind kind;
  union {
    int64_t integer;
    double real;
    const char *text;
    Ints ints;
    Reals reals;
    Texts texts;
    const Blob *blob;
  };
  bool is_foreign; // an embedder's own, which no row declares. It prints in quotes
} Attr;

/// An attribute that an op may have. `a.b` prints as the field b of `a = {...}`.
typedef struct AttrInfo {
  const char *name;
  AttrKind kind; // ATTR_REAL takes an integer too
  bool is_required;
  int64_t integer; // the defaults
  const char *text;
} AttrInfo;

typedef enum Trait {
  PURE = 1 << 0,        // can be dropped if unused and merged with its twin, whatever is inside
  READS = 1 << 1,       // reads memory; can be dropped if unused
  ALLOCATES = 1 << 2,   // can be dropped if unused, but differs from its twin
  TRANSPARENT = 1 << 3, // has the effects of the ops inside it, and no others
  TERMINATOR = 1 << 4,
  ISOLATED = 1 << 5, // nothing inside refers to a value outside
  ELEMENTWISE = 1 << 6,
  COMMUTATIVE = 1 << 7,
  OPEN = 1 << 8, // may have attributes that its row does not declare
} Trait;

typedef enum Dialect {
  DIALECT_CORE = 1 << 0, // structure and arithmetic: at every level
  DIALECT_GRAPH = 1 << 1,
  DIALECT_BUFFER = 1 << 2,
  DIALECT_LOOP = 1 << 3,
  DIALECT_ABI = 1 << 4,
  DIALECT_CUSTOM = 1 << 5, // an embedder's ops, which go before any of the others do
} Dialect;

enum { ANY = -1 };

struct OpInfo {
  int kind; // an OpKind
  const char *name;
  Dialect dialect;
  int min_operands, max_operands; // the latter may be ANY
  int results;                    // or ANY
  int regions;
  unsigned traits;
  /// Checks what is particular to the op, once the counts above are known to hold.
  bool (*verify)(Op *op);
  /// If set, gives the region's `index` arguments the bounds that the op implies.
  void (*bound_args)(Op *op);
  const AttrInfo *attrs;
  int attr_count;
};

struct cairn_op {
  Context *ctx;
  const OpInfo *info;
  int kind;
  const Location *location;
  const char *symbol; // a function's name, or a call's callee
  Values operands;    // change them with the functions below, which keep `users` right
  Dims dims;
  VEC(Attr) attrs; // sorted by name
  Values results;
  Region *regions; // info->regions of them
  Region *parent;
  Op *previous, *next;
};

/// A new op that is in no region yet.
Op *op_create(Context *ctx, const OpInfo *info, const Location *at);
void add_operand(Op *op, Value *value);
void set_operand(Op *op, int position, Value *value);
void set_operands(Op *op, Values values);
void add_dim(Op *op, const Dim *dim);
Value *add_result(Op *op, const Type *type);
Value *add_arg(Region *region, const Type *type);
/// Sets `position` in each value anew, after a list of results or arguments was edited.
void renumber(Values values);
/// A value that belongs to no op. With type `index`, it serves as a variable in a proof.
Value *value_create(const Type *type);

static inline Value *operand(const Op *op, int k) { return op->operands.items[k]; }
static inline Value *result(const Op *op, int k) { return op->results.items[k]; }
static inline Value *arg(const Region *region, int k) { return region->args.items[k]; }
static inline bool has_trait(const Op *op, unsigned traits) { return op->info->traits & traits; }
static inline Op *parent_op(const Op *op) { return op->parent ? op->parent->owner : NULL; }
static inline Element element_of(const Value *v) { return v->type->element; }
static inline Shape shape_of(const Value *v) { return v->type->shape; }
static inline int rank_of(const Value *v) { return v->type->shape.rank; }
/// A negative axis counts from the end.
const Dim *size_of(const Value *v, int axis);
/// The op that gives `v`, if it is of this kind.
static inline Op *defined_by(const Value *v, int kind) {
  return v->op && v->op->kind == kind ? v->op : NULL;
}
/// The region in which `v` is a result or an argument.
static inline Region *home_of(const Value *v) { return v->op ? v->op->parent : v->region; }
/// How many of the leading values are symbols.
int count_symbols(Values values);
/// The list from position `first` on, borrowed.
Values values_from(Values values, int first);
/// The position of `value` in the list, or -1.
int find_value(Values values, const Value *value);

/// Puts `op` before `before`, or at the end for NULL, taking it out of where it was.
void op_insert(Op *op, Region *region, Op *before);
void op_detach(Op *op);
/// Detaches `op`, and withdraws it and all inside it from their operands' users.
void op_erase(Op *op);
void replace_uses(Value *from, Value *to);
/// Replaces the only result of `op`, which hands on its name, and erases `op`.
void replace_op(Op *op, Value *with);

/// Whether `op` is somewhere inside `ancestor`.
bool is_inside(const Op *op, const Op *ancestor);
bool is_defined_inside(const Value *value, const Op *ancestor);
/// The nearest op of this kind around `op`, or NULL.
Op *enclosing(const Op *op, int kind);
/// Whether `op` must stay even if its results are unused.
bool has_effects(const Op *op);
/// Adds the symbols that `op` itself mentions: in its dims, and in the types and bounds of its
/// results and arguments.
void collect_op_symbols(const Op *op, Values *symbols);
void collect_value_symbols(const Value *value, Values *symbols);

/// The op after `op` in the text of `root`, or NULL.
Op *next_nested(const Op *op, const Op *root);
/// A snapshot of the ops inside `root`, outer ones first, to walk while rewriting.
Ops nested_ops(const Op *root);

/// The body may erase or move `op`.
#define FOR_OPS(op, region)                                                                        \
  for (Op *op = (region)->first, *op##_next; op && (op##_next = op->next, 1); op = op##_next)
#define FOR_OPS_REVERSED(op, region)                                                               \
  for (Op *op = (region)->last, *op##_next; op && (op##_next = op->previous, 1); op = op##_next)
/// Every op inside `root`, at any depth. The body must leave `op` in place.
#define FOR_NESTED(op, root) for (Op *op = next_nested(root, root); op; op = next_nested(op, root))

// Attributes. Setters copy lists, but not strings. Where an attribute is absent or of another kind,
// getters give its declared default, or else 0 or an empty value.
/// NULL unless the op's row declares it.
const AttrInfo *attr_info(const Op *op, const char *name);
const Attr *find_attr(const Op *op, const char *name);
void set_attr(Op *op, Attr attr);
void remove_attr(Op *op, const char *name);
/// Marks the attribute as an embedder's own, if the op has it and its row does not declare it.
void mark_foreign(Op *op, const char *name);
void set_flag(Op *op, const char *name);
void set_int(Op *op, const char *name, int64_t value);
void set_text(Op *op, const char *name, const char *value);
void set_ints(Op *op, const char *name, Ints values);
void set_texts(Op *op, const char *name, Texts values);
void set_blob(Op *op, const char *name, const Blob *blob);
void set_scalar(Op *op, const char *name, Element element, Scalar value);
static inline bool has_attr(const Op *op, const char *name) { return find_attr(op, name); }
int64_t get_int(const Op *op, const char *name);
const char *get_text(const Op *op, const char *name);
Ints get_ints(const Op *op, const char *name);
Texts get_texts(const Op *op, const char *name);
const Blob *get_blob(const Op *op, const char *name);
/// Takes an integer or a real attribute, whatever the element type.
Scalar get_scalar(const Op *op, const char *name, Element element);
