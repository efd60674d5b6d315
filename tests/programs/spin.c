/* The main thread waits on a processor, for a spin lock or in a loop of yields, while another computes. */
#include "common.h"

#include <sched.h>
#include <stdatomic.h>

static pthread_spinlock_t table_lock;
static atomic_int has_started, is_ready;

NAMED void fill_table(void) { UNTIL_STOPPED COMPUTE(0.02); }
NAMED void look_up(void) { CHECK(pthread_spin_lock(&table_lock) == 0); }
NAMED void await_table(void) { while (!is_ready) sched_yield(); }

/* A thread that yields to a rival on its processor hardly runs, so it is never sampled. */
static void take_processor(int rank) {
  cpu_set_t allowed, chosen;
  CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
  for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
    if (!CPU_ISSET(cpu, &allowed) || rank-- != 0) continue;
    CPU_ZERO(&chosen);
    CPU_SET(cpu, &chosen);
    CHECK(sched_setaffinity(0, sizeof chosen, &chosen) == 0);
  }
}

static void *fill(void *unused) {
  take_processor(1);
  pthread_spin_lock(&table_lock);
  has_started = 1;
  fill_table();
  pthread_spin_unlock(&table_lock);
  is_ready = 1;
  return unused;
}

int main(int argc, char **argv) {
  pthread_t filler;
  pthread_spin_init(&table_lock, PTHREAD_PROCESS_PRIVATE);
  pthread_create(&filler, 0, fill, 0);
  while (!has_started) usleep(50);
  take_processor(0);
  if (argc > 1 && strcmp(argv[1], "yield") == 0) await_table(); else look_up();
  pthread_join(filler, 0);
}
