/* Computes, and then sleeps, each for so many seconds. */
#include "common.h"

NAMED void parse_input(double seconds) { COMPUTE(seconds); }
NAMED void await_licence(double seconds) { FOR_SECONDS(CLOCK_MONOTONIC, seconds) CHECK(usleep(50000) == 0); }

int main(int argc, char **argv) {
  CHECK(argc == 2);
  parse_input(atof(argv[1]));
  await_licence(atof(argv[1]));
}
