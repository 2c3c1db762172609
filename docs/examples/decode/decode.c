// Continues a list of tokens with the likeliest ones, through the runtime's API alone.
//
//   cairn compile FOLDER/model.onnx --dim batch_size=1 --last-position logits -o model.so
//   decode model.so 20 1 4093 198
//
// It takes a model from onnxruntime-genai's builder. The inputs are the tokens, a mask and then the
// pasts, and the outputs are the logits and then the presents, in the same order.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cairn/runtime.h"

enum { TOKENS, MASK, FIRST_PAST };
enum { LOGITS, FIRST_PRESENT };
enum { CAPACITY = 1024 };

typedef struct Decoder {
  cairn_runner *runner;
  int caches;
  cairn_value *inputs, *outputs;
  int64_t length, mask[CAPACITY];
} Decoder;

static _Noreturn void fail(const char *message) {
  (void)fprintf(stderr, "error: %s\n", message);
  exit(1);
}

static void *zeros(size_t count, size_t size) {
  void *memory = calloc(count, size);
  if (!memory) fail("there is not enough memory");
  return memory;
}

/// One buffer is both the past and the present. Its strides leave room for each head to grow.
static void add_cache(Decoder *d, int k, const cairn_value_info *present) {
  int64_t heads = present->axes[1].size, size = present->axes[3].size, pitch = CAPACITY * size;
  if (present->rank != 4 || heads < 1 || size < 1) fail("an output is no cache of a fixed width");
  size_t bytes = (size_t)(heads * pitch) * cairn_dtype_size(present->dtype);
  cairn_tensor cache = {.dtype = present->dtype,
                        .rank = 4,
                        .strided = 1,
                        .capacity = bytes,
                        .shape = {1, heads, 0, size},
                        .strides = {heads * pitch, pitch, size, 1},
                        .data = zeros(bytes, 1)};
  d->inputs[FIRST_PAST + k].tensor = d->outputs[FIRST_PRESENT + k].tensor = cache;
}

static void open_decoder(Decoder *d, cairn_model *model, cairn_pool *pool) {
  const cairn_description *about = cairn_model_description(model);
  d->caches = about->output_count - FIRST_PRESENT;
  if (about->input_count != FIRST_PAST + d->caches || about->outputs[LOGITS].dtype != CAIRN_F32 ||
      strcmp(about->inputs[MASK].name, "attention_mask") != 0)
    fail("the model must take tokens, a mask and pasts, and give logits in f32 and presents");
  d->runner = cairn_runner_create(model, pool);
  if (!d->runner) fail("there is not enough memory");
  d->inputs = zeros((size_t)about->input_count, sizeof *d->inputs);
  d->outputs = zeros((size_t)about->output_count, sizeof *d->outputs);
  for (int k = 0; k < d->caches; k++) add_cache(d, k, &about->outputs[FIRST_PRESENT + k]);
  for (int k = 0; k < CAPACITY; k++) d->mask[k] = 1;
}

static void close_decoder(Decoder *d) {
  for (int k = 0; k < d->caches; k++) free(d->inputs[FIRST_PAST + k].tensor.data);
  cairn_value_release(&d->outputs[LOGITS]);
  free(d->inputs);
  free(d->outputs);
  cairn_runner_destroy(d->runner);
}

static cairn_tensor row_of(const int64_t *numbers, int64_t count) {
  return (cairn_tensor){
      .dtype = CAIRN_I64, .rank = 2, .shape = {1, count}, .data = (void *)numbers};
}

/// Adds the tokens to the cache, and returns the likeliest to follow them.
static int64_t feed(Decoder *d, const int64_t *tokens, int64_t count) {
  if (d->length + count > CAPACITY) fail("the cache is full");
  d->inputs[TOKENS].tensor = row_of(tokens, count);
  d->inputs[MASK].tensor = row_of(d->mask, d->length + count);
  for (int k = 0; k < d->caches; k++) d->inputs[FIRST_PAST + k].tensor.shape[2] = d->length;
  if (cairn_run(d->runner, d->inputs, FIRST_PAST + d->caches, d->outputs,
                FIRST_PRESENT + d->caches) != CAIRN_OK)
    fail(cairn_runner_error(d->runner));
  d->length += count;

  const cairn_tensor *all = &d->outputs[LOGITS].tensor;
  const float *logits = (const float *)all->data + (all->shape[1] - 1) * all->shape[2];
  int64_t best = 0;
  for (int64_t word = 1; word < all->shape[2]; word++)
    if (logits[word] > logits[best]) best = word;
  return best;
}

static int64_t read_number(const char *text) {
  char *end;
  int64_t number = strtoll(text, &end, 10);
  if (end == text || *end || number < 0) fail("the count and the tokens must be whole numbers");
  return number;
}

int main(int argc, char **argv) {
  if (argc < 4 || argc - 3 > CAPACITY) fail("usage: decode ARTIFACT COUNT TOKEN...");
  int64_t wanted = read_number(argv[2]), tokens[CAPACITY], count = argc - 3;
  for (int k = 0; k < count; k++) tokens[k] = read_number(argv[3 + k]);

  cairn_reason why;
  cairn_model *model = cairn_model_load(argv[1], &why);
  if (!model) fail(why.text);
  cairn_pool *pool = cairn_pool_create(0);
  Decoder decoder = {0};
  open_decoder(&decoder, model, pool);
  for (; wanted > 0; wanted--, count = 1) {
    tokens[0] = feed(&decoder, tokens, count);
    printf("%lld\n", (long long)tokens[0]);
  }
  close_decoder(&decoder);
  cairn_pool_destroy(pool);
  cairn_model_destroy(model);
  return 0;
}
