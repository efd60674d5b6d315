// For each number that it reads, calls `measured` that often and prints the nanoseconds of CPU time a call.
// For 0, it spins until there is more to read, and prints the nanoseconds of its longest pause.
#include <poll.h>
#include <stdio.h>
#include <time.h>

#define FUNCTION(name) __attribute__((noipa)) long name(long n) { return n * 1000003 + 1000; }
#define TEN(p) FUNCTION(p##0) FUNCTION(p##1) FUNCTION(p##2) FUNCTION(p##3) FUNCTION(p##4) \
               FUNCTION(p##5) FUNCTION(p##6) FUNCTION(p##7) FUNCTION(p##8) FUNCTION(p##9)

FUNCTION(measured)
TEN(idle_0) TEN(idle_1) TEN(idle_2) TEN(idle_3) TEN(idle_4) TEN(idle_5) TEN(idle_6) TEN(idle_7) TEN(idle_8) TEN(idle_9)

static double now_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static double longest_pause_ns(void) {
    double longest = 0, last = now_ns(CLOCK_MONOTONIC);
    for (int is_over = 0; !is_over;) {
        is_over = poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 0) > 0;
        double now = now_ns(CLOCK_MONOTONIC);
        if (now - last > longest) longest = now - last;
        last = now;
    }
    return longest;
}

int main(void) {
    setlinebuf(stdout);
    puts("0");
    for (long calls; scanf("%ld", &calls) == 1;) {
        if (calls == 0) {
            puts("0");
            printf("%f\n", longest_pause_ns());
            continue;
        }
        double start = now_ns(CLOCK_THREAD_CPUTIME_ID);
        for (long n = 0; n < calls; n++) measured(n);
        printf("%f\n", (now_ns(CLOCK_THREAD_CPUTIME_ID) - start) / calls);
    }
}
