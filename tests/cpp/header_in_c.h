#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

int kops_test_initializers_work_in_c(void);
/** The vector's dot product with itself, or -1. */
float kops_test_dot_in_c(float* values, int64_t count);
/** The blocks of the layout that has this grid, or -1. */
int64_t kops_test_count_blocks_in_c(uint8_t* cells, int64_t rows, int64_t columns);

#ifdef __cplusplus
}
#endif
