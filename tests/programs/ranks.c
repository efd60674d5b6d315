/* Two MPI ranks. The argument picks how they hold each other up. */
#include "common.h"
#include <mpi.h>

#define WORLD MPI_COMM_WORLD
#define STEP 0.004
static int rank;
static double row[512], field[2][1 << 20];

NAMED void assemble(double seconds) { COMPUTE(seconds); }
NAMED void checkpoint(void) { COMPUTE(STEP); }

NAMED void fetch_row(void) {
  if (rank == 0) CHECK(!MPI_Recv(row, 512, MPI_DOUBLE, 1, 1, WORLD, MPI_STATUS_IGNORE));
  else { assemble(STEP); CHECK(!MPI_Send(row, 512, MPI_DOUBLE, 0, 1, WORLD)); }
}

NAMED void hand_over(void) {
  if (rank == 0) CHECK(!MPI_Ssend(row, 512, MPI_DOUBLE, 1, 2, WORLD));
  else { checkpoint(); CHECK(!MPI_Recv(row, 512, MPI_DOUBLE, 0, 2, WORLD, MPI_STATUS_IGNORE)); }
}

NAMED void sum_up(double seconds) {
  assemble(seconds);
  CHECK(!MPI_Allreduce(MPI_IN_PLACE, row, 1, MPI_DOUBLE, MPI_SUM, WORLD));
}

NAMED void await_row(void) {
  MPI_Request request;
  if (rank == 0) MPI_Irecv(row, 512, MPI_DOUBLE, 1, 3, WORLD, &request);
  else { assemble(STEP); MPI_Isend(row, 512, MPI_DOUBLE, 0, 3, WORLD, &request); }
  CHECK(!MPI_Wait(&request, MPI_STATUS_IGNORE));
}

NAMED void swap_fields(void) {
  CHECK(!MPI_Sendrecv(field[0], 1 << 20, MPI_DOUBLE, !rank, 4, field[1], 1 << 20, MPI_DOUBLE, !rank, 4, WORLD,
                      MPI_STATUS_IGNORE));
}

/* Rank 0's second thread has nothing to do while the first waits. */
NAMED void in_teams(void) {
#pragma omp parallel num_threads(2)
  assemble(rank ? STEP : STEP / 8);
  CHECK(!MPI_Barrier(WORLD));
}

int main(int argc, char **argv) {
  int level, is_over = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
  MPI_Comm_rank(WORLD, &rank);
  /* This one is for any number of ranks, and makes no calls, since they would poll. */
  if (!strcmp(argv[1], "odd-one")) {
    UNTIL_STOPPED if (rank == 7) checkpoint(); else usleep(50000);
    return MPI_Finalize();
  }
  memset(field, 0, sizeof field);
  while (!is_over) {
    for (int i = 0; i < 50; i++) {
      if (!strcmp(argv[1], "sender")) fetch_row();
      if (!strcmp(argv[1], "receiver")) hand_over();
      if (!strcmp(argv[1], "uneven")) sum_up(rank ? STEP : STEP / 8);
      if (!strcmp(argv[1], "even")) sum_up(4 * STEP);
      if (!strcmp(argv[1], "request")) await_row();
      if (!strcmp(argv[1], "bulk")) swap_fields();
      if (!strcmp(argv[1], "teams")) in_teams();
    }
    is_over = told("stop");
    MPI_Bcast(&is_over, 1, MPI_INT, 1, WORLD);
  }
  return MPI_Finalize();
}
