/* A user's first program: prints the library's version and a 2 x 2 product. */
#include <kops/kops.h>
#include <stdio.h>

static DLTensor matrix(float* values) {
  static int64_t shape[] = {2, 2};
  const DLTensor tensor = {
      .data = values, .device = {kDLCPU, 0}, .ndim = 2, .dtype = {kDLFloat, 32, 1}, .shape = shape};
  return tensor;
}

int main(void) {
  float a_values[] = {1, 2, 3, 4};
  float b_values[] = {5, 6, 7, 8};
  float product[4];
  const DLTensor a = matrix(a_values);
  const DLTensor b = matrix(b_values);
  DLTensor out = matrix(product);

  const kops_matmul_opts opts = KOPS_MATMUL_OPTS_INIT;
  if (kops_matmul(&a, &b, &out, &opts, NULL) != KOPS_OK) {
    fprintf(stderr, "%s\n", kops_last_error());
    return 1;
  }
  printf("%s: %g %g %g %g\n", kops_version(), product[0], product[1], product[2], product[3]);
  return 0;
}
