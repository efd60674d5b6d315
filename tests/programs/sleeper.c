/* Only sleeps. With an argument, it goes on until that file exists. */
#include "common.h"

NAMED void back_off(void) { CHECK(usleep(50000) == 0); }

int main(int argc, char **argv) {
  for (int attempt = 0; argc > 1 ? !told(argv[1]) : attempt < 45; attempt++) back_off();
}
