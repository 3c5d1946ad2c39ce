/* A libcuda.so.1 that serves CUDA 11.4, and does only what the runtime needs to find that out. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { kSuccess = 0, kNotFound = 500 };

int cuInit(unsigned flags) {
  (void)flags;
  return kSuccess;
}

int cuDriverGetVersion(int* version) {
  *version = 11040;
  return kSuccess;
}

int cuGetProcAddress(const char* name, void** function, int version, uint64_t flags) {
  (void)version;
  (void)flags;
  *function = NULL;
  if (strcmp(name, "cuInit") == 0) *function = (void*)cuInit;
  if (strcmp(name, "cuDriverGetVersion") == 0) *function = (void*)cuDriverGetVersion;
  return *function != NULL ? kSuccess : kNotFound;
}
