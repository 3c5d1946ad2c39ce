#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

int kops_test_initializers_work_in_c(void);
/** The vector's dot product with itself, or -1. */
float kops_test_dot_in_c(float* values, int64_t count);

#ifdef __cplusplus
}
#endif
