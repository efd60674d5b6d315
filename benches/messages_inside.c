/* As messages.c, but it measures its own slowdown, which a machine whose speed drifts cannot hide.
 *
 * It times short chunks of swaps. Every other chunk calls the MPI library directly, beneath any profiling layer. Rank 0
 * prints what the chunks would have taken through the layer, interruptions included, over the direct ones' medians. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define CHUNKS 16
#define SWAPS 32

typedef int swapper(void *, int, MPI_Datatype, int, int, int, int, MPI_Comm, MPI_Status *);

__attribute__((noinline)) static double time_chunk(swapper *swap, int other) {
  double value = 0, start = MPI_Wtime();
  for (int each = 0; each < SWAPS; each++) swap(&value, 1, MPI_DOUBLE, other, 0, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return MPI_Wtime() - start;
}

static int by_size(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

int main(int count, char **words) {
  int rank;
  Dl_info library;
  MPI_Init(&count, &words);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (!dladdr(dlsym(RTLD_NEXT, "PMPI_Wtime"), &library)) return 1;
  swapper *ways[2] = {dlsym(dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD), "PMPI_Sendrecv_replace"), MPI_Sendrecv_replace};
  double medians[2] = {0}, total = 0, times[2][CHUNKS];
  for (long round = atol(words[1]); round > 0; round--) {
    for (int chunk = 0; chunk < 2 * CHUNKS; chunk++) total += times[chunk % 2][chunk / 2] = time_chunk(ways[chunk % 2], 1 - rank);
    for (int way = 0; way < 2; way++) qsort(times[way], CHUNKS, sizeof(double), by_size), medians[way] += CHUNKS * times[way][CHUNKS / 2];
    for (uint64_t step = 0, x = 1, steps = atol(words[2]); step < steps; step++) __asm__ volatile("" : "+r"(x) : "r"(step));
    /* Or the first chunk would wait for the other rank's computing. */
    MPI_Barrier(MPI_COMM_WORLD);
  }
  if (rank == 0) printf("%.6f\n", total / (medians[0] + medians[1]) * medians[1] / medians[0]);
  MPI_Finalize();
}
