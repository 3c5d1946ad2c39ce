/* Compiled as strict C99, with implicit padding in a struct as an error. */
#include "header_in_c.h"

#include <kops/kops.h>

int kops_test_initializers_work_in_c(void) {
  const kops_report report = KOPS_REPORT_INIT;
  const kops_exec exec = KOPS_EXEC_INIT;
  const kops_matmul_opts matmul = KOPS_MATMUL_OPTS_INIT;
  const kops_softmax_opts softmax = KOPS_SOFTMAX_OPTS_INIT;
  const kops_attention_opts attention = KOPS_ATTENTION_OPTS_INIT;
  const kops_layout_info info = KOPS_LAYOUT_INFO_INIT;
  const kops_sparse_matmul_opts sparse_matmul = KOPS_SPARSE_MATMUL_OPTS_INIT;
  const kops_sparse_softmax_opts sparse_softmax = KOPS_SPARSE_SOFTMAX_OPTS_INIT;
  return report.struct_size == sizeof report && exec.struct_size == sizeof exec &&
         matmul.struct_size == sizeof matmul && softmax.struct_size == sizeof softmax &&
         attention.struct_size == sizeof attention && exec.report == NULL && !matmul.alpha.is_set &&
         !softmax.axis.is_set && !attention.causal && attention.layout == NULL &&
         info.struct_size == sizeof info && sparse_matmul.struct_size == sizeof sparse_matmul &&
         sparse_softmax.struct_size == sizeof sparse_softmax && !sparse_softmax.scale.is_set;
}

float kops_test_dot_in_c(float* values, int64_t count) {
  float result = -1;
  const DLTensor vector = {values, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &count, NULL, 0};
  DLTensor scalar = {&result, {kDLCPU, 0}, 0, {kDLFloat, 32, 1}, NULL, NULL, 0};
  return kops_matmul(&vector, &vector, &scalar, NULL, NULL) == KOPS_OK ? result : -1;
}

int64_t kops_test_count_blocks_in_c(uint8_t* cells, int64_t rows, int64_t columns) {
  int64_t shape[] = {rows, columns};
  const DLTensor grid = {cells, {kDLCPU, 0}, 2, {kDLUInt, 8, 1}, shape, NULL, 0};
  kops_layout* layout = NULL;
  kops_layout_info info = KOPS_LAYOUT_INFO_INIT;
  if (kops_layout_create(&grid, 16, &layout) != KOPS_OK) return -1;
  const kops_status status = kops_layout_describe(layout, &info);
  kops_layout_destroy(layout);
  return status == KOPS_OK ? info.blocks : -1;
}
