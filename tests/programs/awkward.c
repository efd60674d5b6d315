/* Does the awkward thing that its argument names, until it is stopped. */
#include "common.h"
#include <dlfcn.h>
#include <sched.h>
#include <sys/prctl.h>

NAMED void toil(double seconds) { COMPUTE(seconds); }
static void *toil_on(void *unused) { UNTIL_STOPPED toil(0.01); return unused; }
static void *idle(void *unused) { for (;;) pause(); return unused; }
static void *toil_briefly(void *unused) { toil(0.02); return unused; }

static pthread_t spawn(void *(*work)(void *)) {
  pthread_t thread;
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 1 << 16);
  CHECK(pthread_create(&thread, &small, work, NULL) == 0);
  return thread;
}

NAMED int descend(int depth) {
  volatile int kept = depth;
  if (depth) descend(depth - 1); else toil_on(NULL);
  return kept;
}

NAMED void in_big_frame(void) {
  volatile char big[1 << 20];
  UNTIL_STOPPED { big[0] = 1; COMPUTE(0.01); }
}

NAMED void read_clock(void) { UNTIL_STOPPED FOR_SECONDS(CLOCK_MONOTONIC, 0.01); }

/* Of each period, by the clock, a quarter goes to the first and the rest to the second. */
NAMED void first_quarter(double end) { while (seconds_on(CLOCK_MONOTONIC) < end) __asm__ volatile("nop"); }
NAMED void other_quarters(double end) { while (seconds_on(CLOCK_MONOTONIC) < end) __asm__ volatile("nop; nop"); }
static void keep_time(double period) {
  UNTIL_STOPPED for (int round = 0; round < 20; round++) {
    double start = (long)(seconds_on(CLOCK_MONOTONIC) / period) * period;
    first_quarter(start + period / 4);
    other_quarters(start + period);
  }
}

/* A library's name is that of its function too. */
static void *call_library(const char *name, double seconds) {
  char path[64];
  snprintf(path, sizeof path, "./%s.so", name);
  void *library = dlopen(path, RTLD_NOW);
  CHECK(library);
  void (*work)(double) = dlsym(library, name);
  if (work) work(seconds);
  return library;
}

static int pipes[2][2];
NAMED void rally(int side) {
  char ball;
  for (;;) CHECK(write(pipes[side][1], "o", 1) == 1 && read(pipes[!side][0], &ball, 1) == 1);
}
static void *return_serve(void *unused) { rally(1); return unused; }
static void *serve(void *unused) { rally(0); return unused; }

static void stay_on(int processor) {
  cpu_set_t one = {0};
  CPU_SET(processor, &one);
  CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
}

/* Waits that are too brief to be seen from another processor, and for a fiftieth of the time one that is long enough. */
NAMED void nap(void) { usleep(900); }
static void rally_with_naps(void) {
  char ball;
  stay_on(sched_getcpu());
  CHECK(!pipe(pipes[0]) && !pipe(pipes[1]));
  spawn(return_serve);
  UNTIL_STOPPED {
    FOR_SECONDS(CLOCK_MONOTONIC, 0.05) CHECK(write(pipes[0][1], "o", 1) == 1 && read(pipes[1][0], &ball, 1) == 1);
    nap();
  }
}

NAMED void on_first(void) { COMPUTE(0.05); }
NAMED void on_last(void) { COMPUTE(0.05); }
static void hop(int first, int last) {
  UNTIL_STOPPED stay_on(first), on_first(), stay_on(last), on_last();
}

/* In a pid namespace of its own, it can give every child the same pid. */
NAMED void in_even_child(void) { COMPUTE(0.15); }
NAMED void in_odd_child(void) { for (int nap = 0; nap < 15; nap++) usleep(10000); }
static void reuse_pids(void) {
  for (int round = 0; !told("stop"); round++) {
    int last = open("/proc/sys/kernel/ns_last_pid", O_WRONLY);
    CHECK(write(last, "999", 3) == 3 && close(last) == 0);
    if (fork() == 0) { round % 2 ? in_odd_child() : in_even_child(); _exit(0); }
    CHECK(wait(NULL) == 1000);
  }
}

int main(int argc, char **argv) {
  CHECK(argc >= 2);
  int count = argc > 2 ? atoi(argv[2]) : 0;
#define CASE(name) if (!strcmp(argv[1], name))
  CASE("crowd") { while (count--) spawn(idle); announce("ready"); toil_on(NULL); }
  CASE("spawning") { announce("ready"); UNTIL_STOPPED pthread_join(spawn(toil_briefly), NULL); }
  CASE("rally") { CHECK(!pipe(pipes[0]) && !pipe(pipes[1])); spawn(serve), spawn(return_serve); UNTIL_STOPPED usleep(50000); }
  CASE("late") { announce("ready"); sleep(1); toil_on(NULL); }
  CASE("naps") rally_with_naps();
  CASE("hop") hop(count, atoi(argv[3]));
  CASE("recursion") descend(10000);
  CASE("big-frame") in_big_frame();
  CASE("vdso") read_clock();
  CASE("periodic") keep_time(count / 1e6);
  CASE("unloading") UNTIL_STOPPED dlclose(call_library("alpha", 0.02)), dlclose(call_library("beta", 0.06));
  CASE("libraries") {
    for (char name[16]; count--;) snprintf(name, sizeof name, "copy%d", count), call_library(name, 0);
    UNTIL_STOPPED call_library("alpha", 0.1);
  }
  CASE("fork") { if (fork() == 0) toil_on(NULL); else wait(NULL); }
  CASE("vfork") UNTIL_STOPPED { if (vfork() == 0) { toil(0.2); _exit(0); } wait(NULL); }
  CASE("execs") {
    char left[16];
    snprintf(left, sizeof left, "%d", count - 1);
    if (count) toil(0.005), execl(argv[0], argv[0], "execs", left, NULL);
    toil_on(NULL);
  }
  CASE("main-exits") { spawn(toil_on); pthread_exit(NULL); }
  CASE("daemon") {
    if (fork() == 0) { if (setsid() > 0 && fork() == 0) toil_on(NULL); _exit(0); }
    UNTIL_STOPPED usleep(50000);
  }
  CASE("brood") {
    while (count--) { if (vfork() == 0) _exit(0); CHECK(wait(NULL) > 0); }
  }
  CASE("reuse") reuse_pids();
  CASE("named") { prctl(PR_SET_NAME, "=\x1b[2J</script>\xff"); toil_on(NULL); }
  CASE("whoami") { printf("%d\n", geteuid()); toil(1); }
}
