/* Two threads take two locks in opposite orders. The job hangs until SIGTERM. */
#include "common.h"

pthread_mutex_t savings_lock = PTHREAD_MUTEX_INITIALIZER, cheque_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold_one;

#define TAKE(first, second) \
  pthread_mutex_lock(first); pthread_barrier_wait(&both_hold_one); CHECK(pthread_mutex_lock(second) == 0)

NAMED void *withdraw(void *unused) { TAKE(&savings_lock, &cheque_lock); return unused; }
NAMED void *deposit(void *unused) { TAKE(&cheque_lock, &savings_lock); return unused; }

static void stop(int signal) { (void)signal; _exit(0); }

int main(void) {
  pthread_t other;
  signal(SIGTERM, stop);
  pthread_barrier_init(&both_hold_one, 0, 2);
  pthread_create(&other, 0, deposit, 0);
  withdraw(0);
}
