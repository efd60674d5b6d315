/* Its work is done by a series of short-lived processes, each after an exec. */
#include "common.h"

NAMED void compile_unit(void) { COMPUTE(0.1); }

int main(int argc, char **argv) {
  if (argc > 1) return compile_unit(), 0;
  UNTIL_STOPPED {
    int status;
    pid_t child = fork();
    if (child == 0) CHECK(execl(argv[0], argv[0], "unit", NULL) == 0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
  }
}
