// A machine's speed can drift by far more than a tool may cost. So a job works in slices, and after each has a process
// that no tool watches do a little of the same work on the same processor. Its time is the yardstick for the job's.
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>

static double now() { return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count(); }
static void check(bool holds) { if (!holds) perror("jobs"), exit(1); }

// Of this process, and of the children that it has waited for.
static double processor_seconds() {
  timespec own;
  rusage children;
  check(!clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &own) && !getrusage(RUSAGE_CHILDREN, &children));
  return own.tv_sec + own.tv_nsec / 1e9 + children.ru_utime.tv_sec + children.ru_stime.tv_sec + (children.ru_utime.tv_usec + children.ru_stime.tv_usec) / 1e6;
}

static void stay_on(int processor) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(processor, &one);
  check(!sched_setaffinity(0, sizeof one, &one));
}

static const sockaddr_un YARDSTICK = {AF_UNIX, "yardstick"};
static const long MOST_SLICES = 1500, SLICE_TO_YARDSTICK = 40;

struct Order { long rounds, processor; };

// Forks a server for each caller, until it is killed.
static void serve_yardstick(void (*work)(long)) {
  int door = socket(AF_UNIX, SOCK_STREAM, 0), caller;
  unlink(YARDSTICK.sun_path);
  check(!bind(door, (sockaddr *)&YARDSTICK, sizeof YARDSTICK) && !listen(door, SOMAXCONN));
  puts("ready"), fflush(stdout);
  signal(SIGCHLD, SIG_IGN);
  while ((caller = accept(door, nullptr, nullptr)) >= 0 && fork()) close(caller);
  signal(SIGCHLD, SIG_DFL);
  for (Order order; read(caller, &order, sizeof order) == sizeof order;) {
    stay_on(order.processor);
    double used = -processor_seconds();
    work(order.rounds);
    used += processor_seconds();
    check(write(caller, &used, sizeof used) == sizeof used);
  }
}

struct Times { double elapsed, yardstick; };

static Times in_slices(void (*work)(long), long rounds) {
  int line = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  check(!connect(line, (sockaddr *)&YARDSTICK, sizeof YARDSTICK));
  long slices = std::clamp(rounds / SLICE_TO_YARDSTICK, 1L, MOST_SLICES), slice = rounds / slices;
  Times times = {};
  while (slices--) {
    double began = now(), used;
    work(slice);
    times.elapsed += now() - began;
    Order order = {std::max(slice / SLICE_TO_YARDSTICK, 1L), sched_getcpu()};
    check(write(line, &order, sizeof order) == sizeof order && read(line, &used, sizeof used) == sizeof used);
    times.yardstick += used * slice / order.rounds;
  }
  return times;
}
