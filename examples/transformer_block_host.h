/* What the example needs from the operating system. */
#pragma once

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void die(const char* message) {
  fflush(stdout);
  fprintf(stderr, "transformer_block: %s\n", message);
  exit(EXIT_FAILURE);
}

/* Zeroed memory that lasts until the program ends. */
static void* allocate(size_t size) {
  static void* blocks[256];
  static size_t count = 0;
  if (count == sizeof blocks / sizeof *blocks) die("too many allocations");
  blocks[count] = calloc(size, 1);
  if (blocks[count] == NULL) die("out of memory");
  return blocks[count++];
}

/* The time since the last call. */
static double lap_milliseconds(void) {
  static double last = 0;
  struct timespec clock;
  clock_gettime(CLOCK_MONOTONIC, &clock);
  const double now = 1e3 * (double)clock.tv_sec + 1e-6 * (double)clock.tv_nsec;
  const double lap = now - last;
  last = now;
  return lap;
}

static char temporary_path[4096];

static int remove_entry(const char* path, const struct stat* status, int kind, struct FTW* place) {
  (void)status, (void)kind, (void)place;
  return remove(path);
}

static void remove_temporary_directory(void) {
  nftw(temporary_path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

/* A new directory, which is removed when the program ends. */
static const char* temporary_directory(void) {
  const char* parent = getenv("TMPDIR");
  snprintf(temporary_path, sizeof temporary_path, "%s/kops-example-XXXXXX",
           parent != NULL ? parent : "/tmp");
  if (mkdtemp(temporary_path) == NULL) die("cannot create a temporary directory");
  atexit(remove_temporary_directory);
  return temporary_path;
}
