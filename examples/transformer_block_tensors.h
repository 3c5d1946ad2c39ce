/* DLPack tensors for the example: f16 on a GPU, f32 on the CPU. kops never allocates a tensor, so
 * a real program gets these from its framework or its own allocator. */
#pragma once

#include <dlpack/dlpack.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "transformer_block_host.h"

static bool on_gpu = false;

static int64_t element_count(const DLTensor* matrix) {
  return matrix->shape[0] * matrix->shape[1];
}

#ifdef EXAMPLE_USE_CUDA
#include <cuda_runtime_api.h>

static void require(cudaError_t status) {
  if (status != cudaSuccess) die(cudaGetErrorString(status));
}

/* C99 has no f16. The example's inputs fit it exactly, as zeros or normal numbers. */
static uint16_t to_f16(float value) {
  if (value == 0) return 0;
  int exponent = 0;
  const int significand = (int)(2048 * frexpf(fabsf(value), &exponent));
  return (uint16_t)((value < 0) << 15 | (exponent + 14) << 10 | (significand - 1024));
}

static float from_f16(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const float fraction = (float)(bits & 1023);
  if (exponent == 31) return NAN;
  const float magnitude =
      exponent == 0 ? ldexpf(fraction, -24) : ldexpf(1024 + fraction, exponent - 25);
  return bits >> 15 ? -magnitude : magnitude;
}

static void* copy_to_gpu(const float* values, int64_t count) {
  uint16_t* halves = allocate(count * sizeof *halves);
  for (int64_t i = 0; i < count; ++i) {
    halves[i] = to_f16(values[i]);
  }
  void* data = NULL;
  require(cudaMalloc(&data, count * sizeof *halves));
  require(cudaMemcpy(data, halves, count * sizeof *halves, cudaMemcpyHostToDevice));
  return data;
}

static float* copy_from_gpu(const void* data, int64_t count) {
  uint16_t* halves = allocate(count * sizeof *halves);
  require(cudaMemcpy(halves, data, count * sizeof *halves, cudaMemcpyDeviceToHost));
  float* values = allocate(count * sizeof *values);
  for (int64_t i = 0; i < count; ++i) {
    values[i] = from_f16(halves[i]);
  }
  return values;
}
#endif

static void choose_device(void) {
#ifdef EXAMPLE_USE_CUDA
  int count = 0;
  on_gpu = cudaGetDeviceCount(&count) == cudaSuccess && count > 0;
#endif
}

static void wait_for_device(void) {
#ifdef EXAMPLE_USE_CUDA
  if (on_gpu) require(cudaDeviceSynchronize());
#endif
}

/* Another view of the memory of `base`, from `offset` elements in. Strides count elements. */
static DLTensor* new_view(const DLTensor* base, int64_t offset, int rank, const int64_t* shape,
                          const int64_t* strides) {
  const size_t size = rank * sizeof(int64_t);
  DLTensor* view = allocate(sizeof *view);
  *view = *base;
  view->ndim = rank;
  view->shape = memcpy(allocate(size), shape, size);
  view->strides = memcpy(allocate(size), strides, size);
  view->byte_offset += offset * base->dtype.bits / 8;
  return view;
}

/* A row-major matrix that holds `values`, or zeros for NULL. */
static DLTensor* new_matrix(int64_t rows, int64_t columns, const float* values) {
  float* copy = allocate(rows * columns * sizeof *copy);
  if (values != NULL) memcpy(copy, values, rows * columns * sizeof *copy);

  DLTensor memory = {.data = copy, .device = {kDLCPU, 0}, .dtype = {kDLFloat, 32, 1}};
#ifdef EXAMPLE_USE_CUDA
  if (on_gpu) {
    memory.data = copy_to_gpu(copy, rows * columns);
    memory.device.device_type = kDLCUDA;
    memory.dtype.bits = 16;
  }
#endif
  const int64_t shape[] = {rows, columns};
  const int64_t strides[] = {columns, 1};
  return new_view(&memory, 0, 2, shape, strides);
}

static const float* read_matrix(const DLTensor* matrix) {
#ifdef EXAMPLE_USE_CUDA
  if (on_gpu) return copy_from_gpu(matrix->data, element_count(matrix));
#endif
  return matrix->data;
}
