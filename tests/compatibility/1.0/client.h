/* What client.c builds its calls from. Like it, this file never changes. */
#include <kops/kops.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) CHECK((call) == KOPS_OK)
#define NEAR(value, expected) CHECK(is_near(value, expected))

/* A struct that ends where readable memory does, so that a library must heed its struct_size. */
#define LAST(type, ...) \
  ((type*)at_end_of_memory(&(type){.struct_size = sizeof(type), __VA_ARGS__}, sizeof(type)))

/* Elements take the values `even` and `odd` in turn. The extents follow. */
#define TENSOR(code, bits, even, odd, ...)                                 \
  tensor((DLDataType){code, bits, 1}, even, odd, (int64_t[]){__VA_ARGS__}, \
         sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))
#define FLOATS(value, ...) TENSOR(kDLFloat, 32, value, value, __VA_ARGS__)
#define INTEGERS(even, odd, ...) TENSOR(kDLInt, 64, even, odd, __VA_ARGS__)
#define BYTES(even, odd, ...) TENSOR(kDLUInt, 8, even, odd, __VA_ARGS__)

static void check(int holds, const char* text, int line) {
  if (holds) return;
  fprintf(stderr, "client.c:%d: not true: %s\nlast error: %s\n", line, text, kops_last_error());
  exit(1);
}

static int is_near(double value, double expected) {
  return fabs(value - expected) <= 2e-5 * fmax(1, fabs(expected));
}

static void* at_end_of_memory(const void* value, size_t size) {
  const size_t page = sysconf(_SC_PAGESIZE);
  char* pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
  return memcpy(pages + page - size, value, size);
}

static DLTensor* tensor(DLDataType type, double even, double odd, const int64_t* shape, int rank) {
  int64_t count = 1;
  for (int axis = 0; axis < rank; ++axis) {
    count *= shape[axis];
  }
  void* data = NULL;
  CHECK(posix_memalign(&data, 256, count * type.bits / 8) == 0);
  for (int64_t i = 0; i < count; ++i) {
    const double value = i % 2 == 0 ? even : odd;
    if (type.bits == 8) ((int8_t*)data)[i] = (int8_t)value;
    if (type.bits == 32) ((float*)data)[i] = (float)value;
    if (type.bits == 64) ((int64_t*)data)[i] = (int64_t)value;
  }
  const DLTensor made = {.data = data,
                         .device = {kDLCPU, 0},
                         .ndim = rank,
                         .dtype = type,
                         .shape = at_end_of_memory(shape, rank * sizeof(int64_t))};
  return at_end_of_memory(&made, sizeof(made));
}

static float first(const DLTensor* floats) {
  return *(const float*)floats->data;
}

/* DLPack has kept these since 0.6, and kops.h relies on that. */
_Static_assert(sizeof(DLTensor) == 48 && offsetof(DLTensor, device) == 8 &&
                   offsetof(DLTensor, ndim) == 16 && offsetof(DLTensor, dtype) == 20 &&
                   offsetof(DLTensor, shape) == 24 && offsetof(DLTensor, strides) == 32 &&
                   offsetof(DLTensor, byte_offset) == 40 && sizeof(DLDevice) == 8,
               "the layout of DLTensor");
