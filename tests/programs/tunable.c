/* Sleeps until it is stopped, in two threads, and then prints what has been done to it. */
#include "common.h"
#include <sched.h>
#include <sys/resource.h>

volatile int depth = 1;
volatile double tolerance = 0.5;
const int fixed = 3;
static volatile sig_atomic_t signals;
static int niceness, processors;

static void count(int signal) { signals++; }

NAMED void nap(void) { usleep(2000); }

static void *doze(void *unused) {
  UNTIL_STOPPED nap();
  cpu_set_t cpus;
  CHECK(sched_getaffinity(0, sizeof cpus, &cpus) == 0);
  niceness = getpriority(PRIO_PROCESS, gettid()), processors = CPU_COUNT(&cpus);
  return unused;
}

int main(void) {
  signal(SIGUSR1, count);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, doze, NULL) == 0);
  announce("ready");
  pthread_join(thread, NULL);
  printf("depth=%d tolerance=%g signals=%d nice=%d cpus=%d\n", depth, tolerance, signals, niceness, processors);
}
