/* Causal attention, in which two query heads share one key head. The programs beside this one do
 * the same in Python, Rust and Julia, and all print expected.txt.
 *
 * cc attention.c $(pkg-config --cflags --libs kops) */
#include <kops/kops.h>
#include <stdio.h>

enum { TOKENS = 4, HEADS = 2, CHANNELS = 4 };
enum { QUERY_VALUES = TOKENS * HEADS * CHANNELS, KEY_VALUES = TOKENS * CHANNELS };

/* Writes values that are exact in every language. */
static void sample(float* values, int count, int step) {
  for (int n = 0; n < count; ++n) {
    values[n] = (float)(n * step % 11 - 5) / 4;
  }
}

static DLTensor view(float* values, int64_t shape[4]) {
  return (DLTensor){
      .data = values, .device = {kDLCPU, 0}, .ndim = 4, .dtype = {kDLFloat, 32, 1}, .shape = shape};
}

int main(void) {
  float queries[QUERY_VALUES], keys[KEY_VALUES], values[KEY_VALUES], results[QUERY_VALUES];
  sample(queries, QUERY_VALUES, 3);
  sample(keys, KEY_VALUES, 5);
  sample(values, KEY_VALUES, 7);

  int64_t query_shape[] = {1, TOKENS, HEADS, CHANNELS};
  int64_t key_shape[] = {1, TOKENS, 1, CHANNELS};
  const DLTensor q = view(queries, query_shape);
  const DLTensor k = view(keys, key_shape);
  const DLTensor v = view(values, key_shape);
  DLTensor out = view(results, query_shape);

  kops_attention_opts opts = KOPS_ATTENTION_OPTS_INIT;
  opts.causal = 1;
  if (kops_attention(&q, &k, &v, &out, NULL, &opts, NULL) != KOPS_OK) {
    fprintf(stderr, "%s\n", kops_last_error());
    return 1;
  }

  for (int row = 0; row < TOKENS * HEADS; ++row) {
    printf("token %d, head %d:", row / HEADS, row % HEADS);
    for (int channel = 0; channel < CHANNELS; ++channel) {
      printf(" %.4f", results[row * CHANNELS + channel]);
    }
    printf("\n");
  }
  return 0;
}
