/* Preloaded, this makes any x86-64 machine look like the one that a release's cache was tuned on.
 * Keys name the processor, and the size of its L2 cache decides which configs are offered. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The C++ library opens its streams through this. */
FILE* fopen64(const char* filename, const char* modes) {
  FILE* (*real)(const char*, const char*) = dlsym(RTLD_NEXT, "fopen64");
  return real(strcmp(filename, "/proc/cpuinfo") == 0 ? getenv("REFERENCE_CPUINFO") : filename,
              modes);
}

long sysconf(int name) {
  long (*real)(int) = dlsym(RTLD_NEXT, "sysconf");
  return name == _SC_LEVEL2_CACHE_SIZE ? 1L << 20 : real(name);
}
