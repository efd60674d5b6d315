/* Jobs that make patching hard. The first argument says how. Some watch their own code to see it patched. */
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long total = 1;
static unsigned long original;

__attribute__((noipa)) void work(long rounds) {
  unsigned long x = total;
  while (rounds--) x = (x ^ x >> 31) * 0x9e3779b97f4a7c15UL;
  total = x;
}

static unsigned long code(void) { return *(volatile unsigned long *)work; }
static int is_patched(void) { return code() != original; }
static int exists(const char *name) { return !access(name, F_OK); }

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

/* Makes long calls, but tiny ones from 10 ms after a counter goes in. Ends when one has come out well before the
   300 ms for which it stays in a cold function. */
static void turn_hot(void) {
  for (double inserted = 0; !inserted || now() - inserted > 0.15;) {
    while (!is_patched()) work(200000);
    for (inserted = now(); now() < inserted + 0.01;) work(200000);
    if (!is_patched()) inserted = 0;
    while (is_patched()) work(1);
  }
}

/* Ends when the patch that a fork inherited has changed, and changed again. */
static void watch_in_fork(void) {
  if (fork()) return (void)wait(0);
  for (int changes = 0; changes < 2; changes++)
    for (original = code(); !is_patched();) work(200000);
}

/* A fork, once whyslow has had time to see it, runs this program again by a raw system call. */
static void exec_unannounced(char *program) {
  if (fork()) return (void)wait(0);
  usleep(500000);
  syscall(SYS_execve, program, (char *[]){program, "await", 0}, environ);
}

static void forbid_and_run(int call, char **command) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
  };
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules})) execvp(*command, command);
  exit(1);
}

int main(int argc, char **argv) {
  const char *mode = argv[1];
  original = code();
  if (!strcmp(mode, "turn-hot")) turn_hot();
  if (!strcmp(mode, "fork")) watch_in_fork();
  if (!strcmp(mode, "raw-exec")) exec_unannounced(argv[0]);
  if (!strcmp(mode, "await")) for (; !exists("stop"); usleep(1000)) work(1);
  if (!strcmp(mode, "no-memfd")) forbid_and_run(SYS_memfd_create, argv + 2);
  if (!strcmp(mode, "no-acct")) forbid_and_run(SYS_acct, argv + 2);
  if (!strcmp(mode, "whoami")) work(1), printf("%d\n", geteuid());
  return 0;
}
