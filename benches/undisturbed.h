/* Makes an MPI program measure its own slowdown, which a machine whose speed drifts cannot hide: `mpicc -include` it.
 *
 * It times the calls of MPI_Sendrecv_replace in short chunks, of which every other goes straight to the library, beneath
 * any profiling layer. A chunk's median has no interruption in it. Interruptions are taken to delay the rest of the
 * program as they do the chunks, and the layer only its calls. What slows all chunks alike is not seen.
 *
 * Rank 0 prints the seconds from MPI_Init to MPI_Finalize, all ranks' processor time in them, when it ended, and what
 * those seconds would have been with no interruption and no layer. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define CHUNKS 16
/* The first call of a chunk is not timed, since it may wait for the other rank's computing. */
#define CALLS 32

static struct {
  __typeof__(MPI_Sendrecv_replace) *ways[2];
  unsigned long calls;
  double began, used, chunk_began, times[2][CHUNKS], total, medians[2];
} gauge;

static double seconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

static int by_size(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

static int start_gauge(int result) {
  Dl_info library;
  if (!dladdr(dlsym(RTLD_NEXT, "PMPI_Wtime"), &library)) abort();
  gauge.ways[0] = dlsym(dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD), "PMPI_Sendrecv_replace");
  gauge.ways[1] = MPI_Sendrecv_replace;
  MPI_Barrier(MPI_COMM_WORLD);
  gauge.began = seconds_on(CLOCK_MONOTONIC), gauge.used = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
  return result;
}

static void end_chunk(unsigned long chunk) {
  gauge.total += gauge.times[chunk % 2][chunk / 2] = seconds_on(CLOCK_MONOTONIC) - gauge.chunk_began;
  for (int way = 0; way < 2 && chunk == 2 * CHUNKS - 1; way++) {
    qsort(gauge.times[way], CHUNKS, sizeof(double), by_size);
    gauge.medians[way] += CHUNKS * gauge.times[way][CHUNKS / 2];
  }
}

static inline int count_call(int result) {
  unsigned long call = gauge.calls++;
  if (call % CALLS == 0) gauge.chunk_began = seconds_on(CLOCK_MONOTONIC);
  if (call % CALLS == CALLS - 1) end_chunk(call / CALLS % (2 * CHUNKS));
  return result;
}

static void read_gauge(void) {
  int rank;
  double elapsed = seconds_on(CLOCK_MONOTONIC) - gauge.began, used = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - gauge.used, all_used;
  double quiet = elapsed * (gauge.medians[0] + gauge.medians[1]) / gauge.total;
  /* Half of the calls went through the layer, and in the program as it was written all do. */
  double layer = (gauge.medians[1] - gauge.medians[0]) * CALLS / (CALLS - 1);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Reduce(&used, &all_used, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) printf("%.6f %.6f %.6f %.6f\n", elapsed, all_used, seconds_on(CLOCK_REALTIME), quiet * (quiet - layer) / (quiet + layer));
}

#define MPI_Init(...) start_gauge(MPI_Init(__VA_ARGS__))
#define MPI_Sendrecv_replace(...) count_call(gauge.ways[gauge.calls / CALLS % 2](__VA_ARGS__))
#define MPI_Finalize() (read_gauge(), MPI_Finalize())
