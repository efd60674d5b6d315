/* OpenMP regions of two threads, either unevenly loaded or with serial code between them. */
#include "common.h"

NAMED void relax_row(double seconds) { COMPUTE(seconds); }
NAMED void rebuild_index(void) { COMPUTE(0.014); }

int main(int argc, char **argv) {
  int is_uneven = argc > 1 && strcmp(argv[1], "uneven") == 0;
  UNTIL_STOPPED {
#pragma omp parallel for num_threads(2) schedule(static)
    for (int row = 0; row < 2; row++) relax_row(!is_uneven ? 0.006 : row ? 0.018 : 0.002);
    if (!is_uneven) rebuild_index();
  }
}
