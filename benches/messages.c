/* Two ranks compute for about 200 µs, and then swap 1,024 messages of eight bytes. Its argument is how often. */
#include <mpi.h>
#include <stdint.h>
#include <stdlib.h>

__attribute__((noinline)) static void swap(int other) {
  double value = 0;
  for (int each = 0; each < 1024; each++)
    MPI_Sendrecv_replace(&value, 1, MPI_DOUBLE, other, 0, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

__attribute__((noinline)) static void compute(void) {
  for (uint64_t step = 0, x = 1; step < 150000; step++) {
    x = x * 0x5851f42d4c957f2du + 0x14057b7ef767814fu;
    __asm__ volatile("" : "+r"(x));
  }
}

int main(int count, char **words) {
  int rank;
  MPI_Init(&count, &words);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (long round = atol(words[1]); round > 0; round--) {
    compute();
    swap(1 - rank);
  }
  MPI_Finalize();
}
