/* One transformer block through kops, checked against plain loops. It runs twice: first tuning each
 * step, and then with the choices read back from the cache on disk.
 *
 *   cc transformer_block.c $(pkg-config --cflags --libs kops) -lm
 *
 * That build runs on the CPU in f32. Add -DEXAMPLE_USE_CUDA and -lcudart to use a GPU, in f16,
 * where there is one. */
#define _XOPEN_SOURCE 700 /* NOLINT(bugprone-reserved-identifier): asks for POSIX functions */

#include <kops/kops.h>
#include <stdio.h>

#include "transformer_block_host.h"
#include "transformer_block_plain.h"
#include "transformer_block_tensors.h"

/* ---- Running and reporting a step ------------------------------------------------------------ */

/* Prints a step that has just been called. Its time runs from the end of the step before. */
static void finish(const char* step, kops_status status, const kops_exec* exec) {
  static const char* const origins[] = {"default", "cached", "tuned", "forced"};
  if (status != KOPS_OK) die(kops_last_error());
  wait_for_device(); /* a CUDA call only enqueues its work */
  printf("  %-18s %9.3f ms  %-8s %s\n", step, lap_milliseconds(), origins[exec->report->origin],
         exec->report->kernel);
  lap_milliseconds();
}

typedef struct Layer {
  DLTensor* weight;
  DLTensor* bias;
} Layer;

/* out = activation(x @ weight + bias), in one call. */
static kops_status linear(const DLTensor* x, Layer layer, enum kops_activation activation,
                          DLTensor* out, const kops_exec* exec) {
  kops_matmul_opts opts = KOPS_MATMUL_OPTS_INIT;
  opts.bias = layer.bias;
  opts.activation = activation;
  return kops_matmul(x, layer.weight, out, &opts, exec);
}

/* Sees WIDTH columns of `matrix` as [BATCH, LENGTH, HEADS, HEAD_SIZE]. Nothing is copied. */
static DLTensor* split_heads(const DLTensor* matrix, int first_column) {
  const int64_t row = matrix->strides[0];
  const int64_t shape[] = {BATCH, LENGTH, HEADS, HEAD_SIZE};
  const int64_t strides[] = {LENGTH * row, row, HEAD_SIZE, 1};
  return new_view(matrix, first_column, 4, shape, strides);
}

/* ---- The block ------------------------------------------------------------------------------- */

typedef struct Block {
  Layer qkv, projection, up, down, logits;
} Block;

/* Updates x, [TOKENS, WIDTH], in place, and writes each token's probabilities. */
static void run_block(const Block* block, DLTensor* x, DLTensor* probabilities,
                      enum kops_tune_policy policy) {
  DLTensor* qkv = new_matrix(TOKENS, 3 * WIDTH, NULL);
  DLTensor* attended = new_matrix(TOKENS, WIDTH, NULL);
  DLTensor* hidden = new_matrix(TOKENS, HIDDEN, NULL);
  DLTensor* update = new_matrix(TOKENS, WIDTH, NULL);
  const DLTensor* q = split_heads(qkv, 0);
  const DLTensor* k = split_heads(qkv, WIDTH);
  const DLTensor* v = split_heads(qkv, 2 * WIDTH);
  DLTensor* heads = split_heads(attended, 0);

  kops_attention_opts causal = KOPS_ATTENTION_OPTS_INIT;
  causal.causal = 1;

  kops_report report = KOPS_REPORT_INIT;
  kops_exec settings = KOPS_EXEC_INIT;
  settings.tune = policy;
  settings.report = &report;
  const kops_exec* exec = &settings;

  const enum kops_activation none = KOPS_ACTIVATION_NONE;
  lap_milliseconds();
  finish("qkv projection", linear(x, block->qkv, none, qkv, exec), exec);
  finish("causal attention", kops_attention(q, k, v, heads, NULL, &causal, exec), exec);
  finish("output projection", linear(attended, block->projection, none, update, exec), exec);
  finish("residual add", kops_add(x, update, x, exec), exec);
  finish("mlp up, gelu", linear(x, block->up, KOPS_ACTIVATION_GELU, hidden, exec), exec);
  finish("mlp down", linear(hidden, block->down, none, update, exec), exec);
  finish("residual add", kops_add(x, update, x, exec), exec);
  finish("logits", linear(x, block->logits, none, probabilities, exec), exec);
  finish("softmax", kops_softmax(probabilities, probabilities, NULL, exec), exec);
}

/* ---- Checking it ----------------------------------------------------------------------------- */

static Layer upload_layer(PlainLayer layer) {
  const Layer uploaded = {new_matrix(layer.inputs, layer.outputs, layer.weight),
                          new_matrix(1, layer.outputs, layer.bias)};
  return uploaded;
}

static void check(const char* name, const DLTensor* result, const float* expected) {
  const double tolerance = on_gpu ? 2e-2 : 1e-4;
  const double error = largest_error(read_matrix(result), expected, element_count(result));
  printf("  %s: largest error against plain loops %.1e (allowed %.0e)\n", name, error, tolerance);
  if (!(error <= tolerance)) die("the results differ");
}

int main(void) {
  choose_device();
  printf("kops %s on the %s: %d sequences of %d tokens, %d heads of %d\n", kops_version(),
         on_gpu ? "GPU in f16" : "CPU in f32", BATCH, LENGTH, HEADS, HEAD_SIZE);

  const PlainBlock plain = random_block();
  const float* input = random_values(TOKENS * WIDTH, 1);
  const PlainResults expected = run_plain_block(&plain, input);
  const Block block = {upload_layer(plain.qkv), upload_layer(plain.projection),
                       upload_layer(plain.up), upload_layer(plain.down),
                       upload_layer(plain.logits)};

  /* A real program keeps the default cache. This one starts empty so that there is tuning to see.
   */
  const char* cache = temporary_directory();
  for (int pass = 1; pass <= 2; ++pass) {
    puts(pass == 1 ? "\nFirst pass: the times include tuning"
                   : "\nSecond pass: the choices come from the cache on disk");
    /* This also drops the choices in memory, so the second pass starts as a new process would. */
    if (kops_set_cache_dir(cache) != KOPS_OK) die(kops_last_error());

    DLTensor* x = new_matrix(TOKENS, WIDTH, input);
    DLTensor* probabilities = new_matrix(TOKENS, VOCABULARY, NULL);
    run_block(&block, x, probabilities, pass == 1 ? KOPS_TUNE_ON : KOPS_TUNE_CACHED);
    check("block output", x, expected.output);
    check("probabilities", probabilities, expected.probabilities);
  }
  return 0;
}
