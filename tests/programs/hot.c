/* One function takes nine tenths of the time. With an argument, it goes on until that file exists. */
#include "common.h"

NAMED void sharpen(void) { COMPUTE(0.019); }
NAMED void caption(void) { COMPUTE(0.001); }
NAMED void render(void) { sharpen(); caption(); __asm__ volatile(""); }

int main(int argc, char **argv) {
  announce("started");
  for (int frame = 0; argc > 1 ? !told(argv[1]) : frame < 120; frame++) render();
  puts("rendered");
}
