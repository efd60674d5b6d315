/* Computes, and then sleeps. */
#include "common.h"

NAMED void parse_input(void) { COMPUTE(1.5); }
NAMED void await_licence(void) { for (int i = 0; i < 30; i++) CHECK(usleep(50000) == 0); }

int main(void) {
  parse_input();
  await_licence();
}
