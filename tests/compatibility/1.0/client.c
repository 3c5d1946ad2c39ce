/* A program written for kops 1.0, which uses all of that release's header. It never changes.
 *
 * Between them its calls spell every word of a tuning key. Each prints where its kernel came from,
 * so the same run fills this release's cache directory and shows that later ones still read it. */
#include "client.h"

static kops_exec* exec;

#define RUN(call) (OK(call), print_choice())

static void print_choice(void) {
  static const char* const origins[] = {[KOPS_ORIGIN_DEFAULT] = "default",
                                        [KOPS_ORIGIN_CACHED] = "cached",
                                        [KOPS_ORIGIN_TUNED] = "tuned",
                                        [KOPS_ORIGIN_FORCED] = "forced"};
  printf("%s %s\n", origins[exec->report->origin], exec->report->kernel);
}

static void use_the_process(void) {
  CHECK(strtol(kops_version(), NULL, 10) == KOPS_VERSION_MAJOR);
  CHECK(KOPS_VERSION_MINOR >= 0 && KOPS_VERSION_PATCH >= 0);
  int64_t threads = 0;
  OK(kops_set_num_threads(2));
  OK(kops_num_threads(&threads));
  CHECK(threads == 2);

  const char* directory = NULL;
  OK(kops_set_cache_dir("/elsewhere"));
  OK(kops_cache_dir(&directory));
  CHECK(strcmp(directory, "/elsewhere") == 0);
  OK(kops_set_cache_dir(NULL));
}

static void describe_the_system(void) {
  kops_system_info* info = LAST(kops_system_info, .failures = -1);
  OK(kops_system_describe(KOPS_SELF_TEST, info));
  CHECK(info->failures == 0 && info->json[0] == '{' && strstr(info->text, "matmul") != NULL);
}

static void use_an_exec(void) {
  DLTensor *a = FLOATS(1, 70, 40), *b = FLOATS(2, 40, 100), *out = FLOATS(0, 70, 100);
  kops_report* report = LAST(kops_report, .origin = -1);
  kops_exec* own = LAST(kops_exec, .flags = KOPS_DRY_RUN, .tune = KOPS_TUNE_OFF, .report = report);
  OK(kops_matmul(a, b, out, NULL, own));
  CHECK(first(out) == 0 && strcmp(report->kernel, report->candidates[0]) == 0);
  CHECK(report->declined_count > 0 && *report->declined[0] && *report->declined_reasons[0]);

  own->kernel = strdup(report->candidates[report->candidate_count - 1]);
  OK(kops_matmul(a, b, out, NULL, own));
  own->workspace_size = report->workspace_size;
  own->workspace = malloc(report->workspace_size);
  own->flags = KOPS_DETERMINISTIC | KOPS_CHECK_INDICES;
  own->stream = NULL;
  for (own->tune = KOPS_TUNE_DEFAULT; own->tune <= KOPS_TUNE_OFF; ++own->tune) {
    OK(kops_matmul(a, b, out, NULL, own));
    CHECK(first(out) == 80 && report->origin == KOPS_ORIGIN_FORCED);
  }
  CHECK(KOPS_TUNE_CACHED == 1 && KOPS_TUNE_ON == 2);
}

static void get_errors(void) {
  DLTensor *x = FLOATS(1, 3), *bytes = BYTES(1, 1, 3);
  CHECK(kops_add(x, FLOATS(1, 2), x, NULL) == KOPS_ERR_INVALID);
  CHECK(strstr(kops_last_error(), "kops_add") != NULL);
  CHECK(kops_add(bytes, bytes, bytes, NULL) == KOPS_ERR_UNSUPPORTED);
  CHECK(KOPS_ERR_NO_MEMORY == 3 && KOPS_ERR_DEVICE == 4 && KOPS_ERR_INTERNAL == 5);
  CHECK(KOPS_MAX_RANK >= 16);
  DLTensor* deep = FLOATS(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2);
  RUN(kops_add(deep, deep, deep, exec));
  CHECK(first(deep) == 2);
}

static void multiply(void) {
  DLTensor *a = FLOATS(1, 70, 40), *b = FLOATS(2, 40, 100), *out = FLOATS(0, 70, 100);
  RUN(kops_matmul(a, b, out, NULL, exec));
  CHECK(first(out) == 80);
  DLTensor* few = FLOATS(0, 5, 3, 100);
  RUN(kops_matmul(FLOATS(1, 5, 3, 40), FLOATS(3, 5, 40, 100), few, NULL, exec));
  CHECK(first(few) == 120);

  const double of_minus_one[] = {[KOPS_ACTIVATION_NONE] = -1,
                                 [KOPS_ACTIVATION_RELU] = 0,
                                 [KOPS_ACTIVATION_GELU] = -0.158655,
                                 [KOPS_ACTIVATION_GELU_TANH] = -0.158808,
                                 [KOPS_ACTIVATION_SILU] = -0.268941};
  kops_matmul_opts* opts = LAST(kops_matmul_opts, .alpha = (kops_optional_f64){-0.125, 1},
                                .beta = 2, .bias = FLOATS(3, 100), .tf32 = 1);
  for (; opts->activation <= KOPS_ACTIVATION_SILU; ++opts->activation) {
    out = FLOATS(3, 70, 100);
    RUN(kops_matmul(a, b, out, opts, exec));
    NEAR(first(out), of_minus_one[opts->activation]);
  }

  opts = LAST(kops_matmul_opts, .scale_a = FLOATS(2, 70), .scale_b = FLOATS(3, 1));
  RUN(kops_matmul(TENSOR(kDLInt, 8, 1, 1, 70, 40), TENSOR(kDLInt, 8, -1, -1, 40, 100), out, opts,
                  exec));
  CHECK(first(out) == -240);
}

static void normalise(void) {
  DLTensor *x = TENSOR(kDLFloat, 32, 0, 1, 5, 100), *out = FLOATS(0, 5, 100);
  RUN(kops_softmax(x, out, LAST(kops_softmax_opts, .scale = {2, 1}, .bias = x), exec));
  NEAR(50 * first(out), 1 / (1 + exp(3)));
  RUN(kops_softmax(x, out, LAST(kops_softmax_opts, .axis = (kops_optional_i64){0, 1}), exec));
  NEAR(first(out), 0.2);
  RUN(kops_softmax(x, out, NULL, exec));
  NEAR(50 * first(out), 1 / (1 + exp(1)));

  kops_softmax_opts* opts = LAST(kops_softmax_opts, .mask = BYTES(1, 0, 100), .log = 1);
  RUN(kops_softmax(x, out, opts, exec));
  NEAR(first(out), -log(50));
  DLTensor *dout = FLOATS(0, 5, 100), *dx = FLOATS(0, 5, 100);
  *(float*)dout->data = 1;
  RUN(kops_softmax_backward(dout, out, dx, opts, exec));
  NEAR(first(dx), 0.98);
}

/* Blocks (0, 0) and (1, 0) of 2 x 2. */
static kops_layout* make_layout(DLTensor* grid) {
  kops_layout* layout = NULL;
  OK(kops_layout_create(grid, 16, &layout));
  OK(kops_layout_prepare(layout, &grid->device));
  return layout;
}

static void use_sparse_tensors(void) {
  kops_layout* layout = make_layout(BYTES(1, 0, 2, 2));
  kops_layout_info* info = LAST(kops_layout_info, .blocks = -1);
  OK(kops_layout_describe(layout, info));
  CHECK(info->block_size == 16 && info->shared == 1 && info->heads == 1);
  CHECK(info->rows == 2 && info->columns == 2 && info->blocks == 2);

  DLTensor *blocks = FLOATS(0, 2, 16, 16), *tall = FLOATS(1, 32, 5), *wide = FLOATS(1, 5, 32);
  RUN(kops_sparse_sdd(tall, wide, layout, blocks, LAST(kops_sparse_matmul_opts, .tf32 = 1), exec));
  CHECK(first(blocks) == 5);
  DLTensor* out = FLOATS(0, 32, 5);
  RUN(kops_sparse_dsd(blocks, tall, layout, out,
                      LAST(kops_sparse_matmul_opts, .transpose_sparse = 1), exec));
  CHECK(first(out) == 5 * 32);
  out = FLOATS(0, 5, 32);
  RUN(kops_sparse_dds(wide, blocks, layout, out, NULL, exec));
  CHECK(first(out) == 5 * 32);

  /* Row 0 keeps the columns 0 to 3, whose logits are 0, 4, 0 and 4. */
  DLTensor *x = TENSOR(kDLFloat, 32, 0, 1, 2, 16, 16), *term = TENSOR(kDLFloat, 32, 0, 1, 32);
  kops_sparse_softmax_opts* opts = LAST(kops_sparse_softmax_opts, .scale = {2, 1}, .bias = term,
                                        .key_bias = term, .causal = 1, .q_position = {3, 1});
  RUN(kops_sparse_softmax(x, layout, blocks, opts, exec));
  const double weight = first(blocks);
  NEAR(weight, 0.5 / (1 + exp(4)));
  DLTensor* dx = FLOATS(0, 2, 16, 16);
  RUN(kops_sparse_softmax_backward(x, blocks, layout, dx, opts, exec));
  NEAR(first(dx), -2 * weight * (1 - 2 * weight));
  opts = LAST(kops_sparse_softmax_opts, .mask = BYTES(0, 0, 32), .nan_if_hidden = 1);
  RUN(kops_sparse_softmax(x, layout, blocks, opts, exec));
  CHECK(isnan(first(blocks)));
  kops_layout_destroy(layout);
}

/* Two sequences of 20 queries and 30 keys, where each q.k is 16. */
static DLTensor *q, *k, *out, *lse;

static double first_lse(const kops_attention_opts* opts) {
  RUN(kops_attention(q, k, k, out, lse, opts, exec));
  return first(lse);
}

#define LSE(...) first_lse(LAST(kops_attention_opts, __VA_ARGS__))

static void attend(void) {
  q = FLOATS(1, 2, 20, 4, 16), k = FLOATS(1, 2, 30, 2, 16);
  out = FLOATS(0, 2, 20, 4, 16), lse = FLOATS(0, 2, 4, 20);
  NEAR(LSE(.scale = {0.125, 1}, .softcap = 3), 3 * tanh(2.0 / 3) + log(30));
  NEAR(LSE(.causal = 1), 4 + log(11));
  NEAR(LSE(.window_left = {5, 1}, .window_right = {2, 1}, .q_position = {7, 1}), 4 + log(8));
  NEAR(LSE(.bias = FLOATS(1, 30), .mask = BYTES(1, 0, 30)), 5 + log(15));
  NEAR(LSE(.alibi_slopes = FLOATS(log(2), 4), .q_position = {0, 1}), 4 + log(2));
  NEAR(LSE(.sinks = FLOATS(4, 4)), 4 + log(31));
  NEAR(LSE(.q_lens = INTEGERS(9, 7, 2), .k_starts = INTEGERS(3, 0, 2), .max_q_len = 9),
       4 + log(27));
  NEAR(LSE(.page_table = INTEGERS(1, 0, 2, 2), .k_lens = INTEGERS(40, 7, 2), .max_k_len = 40),
       4 + log(40));
  DLTensor* grid = BYTES(1, 0, 4, 2, 2);
  ((uint8_t*)grid->data)[15] = 1;
  NEAR(LSE(.layout = make_layout(grid)), 4 + log(16));

  /* A seed goes on dropping the same entries: 1.0 kept 11 of these 30. */
  LSE(.dropout = 0.5, .seed = 7);
  NEAR(first(out), 2 * 11 / 30.0);
  LSE(.dropout = 0.5, .seed_tensor = INTEGERS(7, 7, 1));
  NEAR(first(out), 2 * 11 / 30.0);
}

static void attend_backward(void) {
  DLTensor *dq = FLOATS(0, 2, 20, 4, 16), *dk = FLOATS(0, 2, 30, 2, 16);
  DLTensor *dv = FLOATS(0, 2, 30, 2, 16), *dbias = FLOATS(0, 30), *dsinks = FLOATS(0, 4);
  kops_attention_opts* opts =
      LAST(kops_attention_opts, .bias = FLOATS(0, 30), .sinks = FLOATS(4 + log(2), 4));
  first_lse(opts);
  /* Each key has 1/32 of a query's weight, and the sink 2/32. */
  RUN(kops_attention_backward(FLOATS(0, 2, 20, 4, 16), q, k, k, out, lse, FLOATS(1, 2, 4, 20), dq,
                              dk, dv, dbias, dsinks, opts, exec));
  NEAR(first(dq), 0.25 * 30 / 32);
  NEAR(first(dk), 0.25 * 40 / 32);
  NEAR(first(dv), 0);
  NEAR(first(dbias), 160.0 / 32);
  NEAR(first(dsinks), 80.0 / 32);

  opts = LAST(kops_attention_opts, .layout = make_layout(BYTES(1, 0, 2, 2)));
  first_lse(opts);
  RUN(kops_attention_backward(q, q, k, k, out, lse, NULL, dq, dk, dv, NULL, NULL, opts, exec));
  NEAR(first(dv), 40.0 / 16);
}

static void decode(void) {
  DLTensor *cache = FLOATS(0, 2, 30, 2, 16), *values = FLOATS(0, 2, 30, 2, 16);
  DLTensor *rows = FLOATS(1, 2, 2, 16), *offsets = INTEGERS(0, 1, 2), *ones = INTEGERS(1, 1, 2);
  RUN(kops_append_kv(rows, FLOATS(3, 2, 2, 16), INTEGERS(0, 0, 2), cache, values,
                     LAST(kops_append_kv_opts, .starts = offsets, .lens = ones,
                          .page_table = INTEGERS(1, 0, 2, 1)),
                     exec));
  DLTensor *part = FLOATS(0, 2, 2, 16), *part_lse = FLOATS(0, 2, 2);
  RUN(kops_attention(rows, cache, values, part, part_lse,
                     LAST(kops_attention_opts, .q_starts = offsets, .q_lens = ones, .k_lens = ones),
                     exec));
  NEAR(first(part), 3);

  CHECK(KOPS_MAX_MERGE_PARTS >= 32);
  const DLTensor* outs[] = {part, rows};
  const DLTensor* lses[] = {part_lse, FLOATS(4, 2, 2)};
  RUN(kops_merge_attention(outs, lses, 2, part, part_lse, exec));
  NEAR(first(part), 2);
  NEAR(first(part_lse), 4 + log(2));
}

/* With an argument, it also makes the calls whose kernels the cache has no say in. */
int main(int argument_count, char** arguments) {
  (void)arguments;
  const kops_exec plain = KOPS_EXEC_INIT;
  exec = at_end_of_memory(&plain, sizeof(plain));
  exec->report = LAST(kops_report, .origin = -1);
  use_the_process();
  get_errors();
  multiply();
  normalise();
  use_sparse_tensors();
  attend();
  attend_backward();
  decode();
  if (argument_count > 1) {
    use_an_exec();
    describe_the_system();
  }
  return 0;
}
