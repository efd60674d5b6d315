#include "gate.h"

long cramped(void), cramped_exit(void), padded(long), early_loop(long), earliest_loop(long), loop_to_entry(long, long);
long conditional_tail(long), lone_return(long), early_call(void), pointer_calls(void);

volatile long rare;
__attribute__((cold, noinline)) void complain(long n) { rare += n; }

__attribute__((noipa)) long has_cold_part(long n) {
    if (n % 10 == 0) {
        complain(n);
        complain(n + 1);
        return rare;
    }
    return n * 3 + 1000;
}

int main(void) {
    gate("ready");
    for (long n = 0; n < 100; n++) {
        cramped();
        cramped_exit();
        printf("%ld %ld %ld %ld ", padded(n), early_loop(4), earliest_loop(4), loop_to_entry(4, n));
        printf("%ld %ld %ld %ld ", conditional_tail(n), lone_return(n), early_call(), pointer_calls());
        printf("%ld\n", has_cold_part(n));
    }
    gate("done");
}
