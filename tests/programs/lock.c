/* Two threads compute while holding the same lock. The pause makes them take turns, even on one processor. */
#include "common.h"

pthread_mutex_t stock_lock = PTHREAD_MUTEX_INITIALIZER;

NAMED void recount(void) { COMPUTE(0.02); }
NAMED void reserve(void) {
  pthread_mutex_lock(&stock_lock);
  recount();
  CHECK(pthread_mutex_unlock(&stock_lock) == 0);
}
static void *sell(void *unused) {
  UNTIL_STOPPED { reserve(); usleep(100); }
  return unused;
}

int main(void) {
  pthread_t sellers[2];
  for (int i = 0; i < 2; i++) pthread_create(&sellers[i], 0, sell, 0);
  for (int i = 0; i < 2; i++) pthread_join(sellers[i], 0);
}
