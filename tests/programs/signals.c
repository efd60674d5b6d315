/* Logs each signal that it receives until the last real-time one, which is delivered after any other that is pending.
   With an argument, it first makes a process group of its own. */
#include "common.h"

int main(int argc, char **argv) {
  (void)argv;
  if (argc > 1) CHECK(setpgid(0, 0) == 0);
  sigset_t all;
  sigfillset(&all);
  sigdelset(&all, SIGTSTP);
  sigdelset(&all, SIGCONT);
  sigprocmask(SIG_BLOCK, &all, 0);
  FILE *log = fopen("signals.log", "w");
  setlinebuf(log);
  announce("started");
  for (int received; (received = sigwaitinfo(&all, 0)) != SIGRTMAX;)
    if (received > 0) fprintf(log, "%d\n", received);
}
