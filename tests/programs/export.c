/* The job of the worked example in docs/hypotheses.md. Serializing computes and waits. It takes a stop file. */
#include "common.h"

NAMED void serialize_row(void) { COMPUTE(0.008); }
NAMED void serialize_flush(void) { CHECK(usleep(3000) == 0); }
NAMED void write_step(void) { serialize_row(); serialize_flush(); __asm__ volatile(""); }
NAMED void solve_pressure(void) { COMPUTE(0.008); }
NAMED void check_bounds(void) { COMPUTE(0.0002); }

int main(int argc, char **argv) {
  for (int step = 0; argc > 1 ? !told(argv[1]) : step < 180; step++) {
    solve_pressure();
    check_bounds();
    write_step();
  }
}
