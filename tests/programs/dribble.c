/* Writes a log nine bytes at a time or, given an argument, makes one dear call among ten cheap ones. */
#include "common.h"

NAMED void log_token(int fd) { CHECK(write(fd, "12345678\n", 9) == 9); }
NAMED void ask_parent(void) { CHECK(getppid() >= 0); }
NAMED void draw_noise(int fd) {
  static char noise[1 << 18];
  CHECK(read(fd, noise, sizeof noise) > 0);
}

int main(int argc, char **argv) {
  int log = creat("tokens.log", 0600), random = open("/dev/urandom", O_RDONLY);
  UNTIL_STOPPED {
    if (argc > 1) {
      draw_noise(random);
      for (int i = 0; i < 10; i++) ask_parent();
    } else {
      for (int i = 0; i < 10000; i++) log_token(log);
      CHECK(lseek(log, 0, SEEK_SET) == 0);
    }
  }
}
