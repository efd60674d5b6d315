/* Another profiling tool, which counts calls of MPI_Isend. */
#include <mpi.h>
#include <stdio.h>

static int calls;

int MPI_Isend(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm, MPI_Request *request) {
  calls++;
  return PMPI_Isend(buffer, count, type, to, tag, comm, request);
}

int MPI_Finalize(void) {
  printf("%d\n", calls);
  return PMPI_Finalize();
}
