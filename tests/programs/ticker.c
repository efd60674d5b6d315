// Calls `tick` every millisecond: 50 times, or until the file that it is given exists.
#include <stdio.h>
#include <unistd.h>

long ticks;
double rate = 2.5;

__attribute__((noinline, noipa)) long tick(long step) {
    usleep(1000);
    return ticks += step;
}

int main(int argc, char **argv) {
    long calls = 0;
    for (; argc > 1 ? access(argv[1], F_OK) : calls < 50; calls++)
        tick(3);
    puts(ticks == 3 * calls ? "right" : "wrong");
}
