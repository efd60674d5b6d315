/* Works until its input closes, and fails on a wrong result or a disturbed call. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

static int ends[2];
static void require(int holds) { if (!holds) _exit(1); }
__attribute__((noipa)) long step(long x) { volatile long y = x; return y * 3 + 1; }
static void *busy(void *unused) {
  for (long i = 0;; i++) { require(step(i) == i * 3 + 1); if (i % 4096 == 0) sched_yield(); }
}
static void *in_epoll(void *unused) { struct epoll_event event; epoll_wait(epoll_create1(0), &event, 1, -1); _exit(2); }
static void *in_sigwait(void *unused) { sigset_t none; sigemptyset(&none); sigtimedwait(&none, 0, 0); _exit(3); }
static void *in_write(void *unused) {
  static char bytes[1 << 20];
  for (;;) require(write(ends[1], bytes, sizeof bytes) == sizeof bytes);
}
static void *drain(void *unused) { for (char bytes[1 << 16];; usleep(100)) require(read(ends[0], bytes, sizeof bytes) > 0); }
static void on_alarm(int signal) { require(step(1) == 4); }
static void start(void *(*body)(void *)) { pthread_t thread; require(!pthread_create(&thread, 0, body, 0)); }

int main(int argc, char **argv) {
  char order;
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* for Yama */
  if (!strcmp(argv[1], "busy")) {
    for (int i = 0; i < 8; i++) start(busy);
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, 0);
  }
  if (!strcmp(argv[1], "blocked")) { require(!pipe(ends)); start(in_epoll); start(in_sigwait); start(in_write); start(drain); }
  if (!strcmp(argv[1], "strict")) require(!prctl(PR_SET_SECCOMP, 1));
  while (write(1, ".", 1) == 1 && read(0, &order, 1) == 1) {
    if (order == 'f' && !fork()) { step(0); pid_t pid = getpid(); write(1, &pid, 4); while (read(0, &order, 1) == 1); _exit(0); }
    if (order == 'l') require(dlopen("libm.so.6", RTLD_NOW) != 0);
    if (order == 'e') execv(argv[0], argv);
    if (order == 's') step(0);
  }
  syscall(strcmp(argv[1], "strict") ? SYS_exit_group : SYS_exit, 0);
}
