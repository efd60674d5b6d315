/* Two ranks swap 1,024 messages of eight bytes, and then compute for about 200 µs.
   Rank 0 prints how long it took, both ranks' processor time, and when it ended. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double seconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

__attribute__((noinline)) static void swap(int other) {
  double value = 0;
  for (int each = 0; each < 1024; each++)
    MPI_Sendrecv_replace(&value, 1, MPI_DOUBLE, other, 0, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

__attribute__((noinline)) static void compute(long steps) {
  for (uint64_t step = 0, x = 1; step < (uint64_t)steps; step++) {
    x = x * 31 + step;
    __asm__ volatile("" : "+r"(x));
  }
}

/* Its arguments are the rounds and the steps of computing. With no rounds, it times those steps alone. */
int main(int count, char **words) {
  int rank;
  MPI_Init(&count, &words);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  long rounds = atol(words[1]), steps = atol(words[2]);
  MPI_Barrier(MPI_COMM_WORLD);
  double start = MPI_Wtime();
  if (rounds == 0) compute(steps);
  for (long round = 0; round < rounds; round++) {
    swap(1 - rank);
    compute(steps);
  }
  double elapsed = MPI_Wtime() - start, used = seconds_on(CLOCK_PROCESS_CPUTIME_ID), all_used;
  MPI_Reduce(&used, &all_used, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) printf("%.6f %.6f %.6f\n", elapsed, all_used, seconds_on(CLOCK_REALTIME));
  MPI_Finalize();
}
