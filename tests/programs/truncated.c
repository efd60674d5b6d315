/* A persistent receive that is too small fails before it is waited for. Rank 1 prints the class of the error. */
#include <mpi.h>
#include <stdio.h>

int main(void) {
  int rank, class, values[8] = {0};
  MPI_Request request;
  MPI_Init(NULL, NULL);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) MPI_Send(values, 8, MPI_INT, 1, 0, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) {
    MPI_Recv_init(values, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
    MPI_Start(&request);
    MPI_Error_class(MPI_Waitall(1, &request, MPI_STATUSES_IGNORE), &class);
    printf("%s\n", class == MPI_ERR_IN_STATUS ? "error in status" : "another outcome");
  }
  return MPI_Finalize();
}
