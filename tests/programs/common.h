/* Shared by the test programs. Work is measured in processor time, so it is the same on a loaded machine. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NAMED __attribute__((noinline, noclone))
#define CHECK(condition) \
  do { if (!(condition)) { fprintf(stderr, "line %d: %s (%m)\n", __LINE__, #condition); _exit(1); } } while (0)

static inline double seconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}
#define FOR_SECONDS(clock, seconds) for (double end = seconds_on(clock) + (seconds); seconds_on(clock) < end;)
#define FOR_CPU_SECONDS(seconds) FOR_SECONDS(CLOCK_THREAD_CPUTIME_ID, seconds)

/* A macro, so that the time is spent in the function that uses it. */
#define COMPUTE(seconds) \
  FOR_CPU_SECONDS(seconds) for (uint64_t i = 0, x = 1; i < 100000; i++) { x = x * 31 + i; __asm__ volatile("" : "+r"(x)); }

/* Tells the test that the program has got this far. */
static inline void announce(const char *file) { close(creat(file, 0644)); }
static inline int told(const char *file) { return access(file, F_OK) == 0; }
/* A test says when it has seen enough: see tests/whyslow/trial.rs. */
#define UNTIL_STOPPED while (!told("stop"))
