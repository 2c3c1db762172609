// A code generator that sends float32 matmuls to OpenBLAS.
//
//   cairn compile model.onnx --load-plugin libblas.so
//
// It gets functions of one or more matmuls, and writes a call for each. A product that stays inside
// the function goes to the scratch.
#include <cairn/extend.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char helpers[] =
    "#ifndef BLAS_HELPERS\n#define BLAS_HELPERS\n#include <cblas.h>\n#include <stdint.h>\n"
    "typedef struct { float *at; int64_t batch, rows, columns; } blas_matrices;\n"
    "static inline blas_matrices blas_given(void *at, const int64_t *shape, int rank) {\n"
    "  blas_matrices m = {at, 1, shape[rank - 2], shape[rank - 1]};\n"
    "  for (int k = 0; k < rank - 2; k++) m.batch *= shape[k];\n"
    "  return m;\n}\n"
    "static inline int blas_multiply(blas_matrices a, blas_matrices b, blas_matrices *c) {\n"
    "  *c = (blas_matrices){c->at, a.batch, a.rows, b.columns};\n"
    "  if (a.rows > INT32_MAX || a.columns > INT32_MAX || b.columns > INT32_MAX) return 1;\n"
    "  int m = (int)a.rows, k = (int)a.columns, n = (int)b.columns;\n"
    "  for (int64_t i = 0; i < a.batch && m && n; i++)\n"
    "    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, m, n, k, 1, a.at + i * m * k,\n"
    "                k ? k : 1, b.at + i * k * n, n, 0, c->at + i * m * n, n);\n"
    "  return 0;\n}\n#endif\n";

static bool accepts(const cairn_op *op, void *user) {
  (void)user;
  return !strcmp(cairn_op_name(op), "graph.matmul") &&
         cairn_type_dtype(cairn_ssa_type(cairn_op_result(op, 0))) == CAIRN_F32;
}

typedef struct Writer {
  FILE *out;
  int buffers, sizes; // how many of each are used up
} Writer;

/// Values are named m0, m1, ... by their place in the function.
static int number_of(const cairn_region *body, const cairn_ssa *value) {
  int k = 0;
  for (; cairn_region_arg(body, k); k++)
    if (cairn_region_arg(body, k) == value) return k;
  for (cairn_op *op = cairn_region_first(body); op != cairn_ssa_op(value); op = cairn_op_next(op))
    k++;
  return k;
}

static void declare(Writer *w, const cairn_region *body, const cairn_ssa *value) {
  int rank = cairn_type_rank(cairn_ssa_type(value));
  if (cairn_type_kind_of(cairn_ssa_type(value)) == CAIRN_TYPE_SYMBOL) {
    w->sizes++;
    return;
  }
  fprintf(w->out, "  blas_matrices m%d = blas_given(buffers[%d], sizes + %d, %d);\n",
          number_of(body, value), w->buffers++, w->sizes, rank);
  w->sizes += rank;
}

static bool is_returned(const cairn_region *body, const cairn_ssa *value) {
  for (int k = 0; cairn_ssa_user(value, k); k++)
    if (cairn_ssa_user(value, k) == cairn_region_last(body)) return true;
  return false;
}

static const cairn_dim *bytes_of(cairn_context *context, const cairn_ssa *value) {
  const cairn_dim *bytes = cairn_dim_constant(context, sizeof(float));
  for (int k = 0; k < cairn_type_rank(cairn_ssa_type(value)); k++)
    bytes = cairn_dim_apply("*", bytes, cairn_type_size(cairn_ssa_type(value), k));
  return bytes;
}

/// Returns the bytes of scratch that the calls need.
static const cairn_dim *write_calls(Writer *w, const cairn_op *function) {
  cairn_context *context = cairn_op_context(function);
  const cairn_region *body = cairn_op_region(function, 0);
  const cairn_dim *scratch = cairn_dim_constant(context, 0);
  fprintf(w->out, "  float *spare = buffers[%d];\n  (void)spare, (void)state;\n", w->buffers);
  for (cairn_op *op = cairn_region_first(body); cairn_op_next(op); op = cairn_op_next(op)) {
    if (!accepts(op, NULL)) cairn_context_fail(context, op, "OpenBLAS takes only float32 matmuls");
    const cairn_ssa *product = cairn_op_result(op, 0);
    int c = number_of(body, product);
    bool is_local = !is_returned(body, product);
    if (is_local) fprintf(w->out, "  blas_matrices m%d = {spare, 0, 0, 0};\n", c);
    fprintf(w->out, "  if (blas_multiply(m%d, m%d, &m%d)) return 1;\n",
            number_of(body, cairn_op_operand(op, 0)), number_of(body, cairn_op_operand(op, 1)), c);
    if (!is_local) continue;
    fprintf(w->out, "  spare += m%d.batch * m%d.rows * m%d.columns;\n", c, c, c);
    scratch = cairn_dim_apply("+", scratch, bytes_of(context, product));
  }
  return scratch;
}

static void generate(const cairn_op *function, const cairn_op *call, const char *name,
                     cairn_kernel *kernel, void *user) {
  (void)call, (void)user;
  static const char *const libraries[] = {"libopenblas.so.0", NULL};
  char *source = NULL;
  size_t length;
  Writer w = {.out = open_memstream(&source, &length)};
  if (!w.out) return;
  const cairn_region *body = cairn_op_region(function, 0);
  const cairn_op *end = cairn_region_last(body);
  fprintf(w.out, "%sint32_t %s(void *const *buffers, const int64_t *sizes, void *state) {\n",
          helpers, name);
  for (int k = 0; cairn_region_arg(body, k); k++) declare(&w, body, cairn_region_arg(body, k));
  for (int k = 0; cairn_op_operand(end, k); k++) declare(&w, body, cairn_op_operand(end, k));
  kernel->scratch_bytes = write_calls(&w, function);
  fputs("  return 0;\n}\n", w.out);
  if (fclose(w.out) == 0) kernel->source = cairn_context_keep(cairn_op_context(function), source);
  kernel->libraries = libraries;
  free(source);
}

static void start(cairn_context *context) {
  cairn_register_generator(context, "blas", accepts, generate, NULL);
}

const cairn_plugin cairn_plugin_entry = {CAIRN_PLUGIN_VERSION, start};
