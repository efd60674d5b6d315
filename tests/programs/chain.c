/* The main thread waits for a lock whose holder sleeps. */
#include "common.h"

pthread_mutex_t session_lock = PTHREAD_MUTEX_INITIALIZER;

NAMED void await_token(void) { CHECK(usleep(40000) == 0); }
NAMED void open_session(void) {
  pthread_mutex_lock(&session_lock);
  CHECK(pthread_mutex_unlock(&session_lock) == 0);
}
static void *refresh(void *unused) {
  for (;; usleep(1000)) {
    pthread_mutex_lock(&session_lock);
    await_token();
    pthread_mutex_unlock(&session_lock);
  }
  return unused;
}

int main(void) {
  pthread_t refresher;
  pthread_create(&refresher, 0, refresh, 0);
  UNTIL_STOPPED { open_session(); COMPUTE(0.002); }
}
