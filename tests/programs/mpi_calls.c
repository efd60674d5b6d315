/* Two ranks, whose pattern of calls the first argument names. */
#include "common.h"
#include <mpi.h>

#define WORLD MPI_COMM_WORLD
#define LARGE 1000000

static int rank, other;
static char out[LARGE], in[LARGE];
static MPI_Datatype triple;

NAMED void trade_cells(void) {
  for (int i = 0; i < 5000; i++)
    CHECK(!MPI_Sendrecv(out, 3, MPI_INT, other, 0, in, 3, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE));
}

NAMED void trade_triples(void) {
  for (int i = 0; i < 5000; i++) CHECK(!MPI_Sendrecv_replace(in, 2, triple, other, 0, other, 0, WORLD, MPI_STATUS_IGNORE));
}

NAMED void overlap_cells(void) {
  for (int i = 0; i < 5000; i++) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    CHECK(!MPI_Irecv(in, 5, MPI_INT, other, 0, WORLD, &requests[0]));
    CHECK(!MPI_Isend(out, 5, MPI_INT, other, 0, WORLD, &requests[1]));
    CHECK(!MPI_Waitall(2, requests, statuses));
  }
}

NAMED void sum_up(int times) {
  for (int i = 0; i < times; i++) CHECK(!MPI_Allreduce(out, in, 2, MPI_DOUBLE, MPI_SUM, WORLD));
}

NAMED void trade_blocks(void) {
  for (int i = 0; i < 20; i++)
    CHECK(!MPI_Sendrecv(out, LARGE, MPI_BYTE, other, 0, in, LARGE, MPI_BYTE, other, 0, WORLD, MPI_STATUS_IGNORE));
}

NAMED void dawdle(void) { COMPUTE(0.004); }

/* Rank 0 uses one variable for all of its requests, and waits for each in a function of its own. */
static MPI_Request request;

NAMED void await_send(void) { CHECK(!MPI_Wait(&request, MPI_STATUS_IGNORE)); }
NAMED void await_sum(void) { CHECK(!MPI_Wait(&request, MPI_STATUS_IGNORE)); }
NAMED void poll_receive(void) {
  for (int is_done = 0; !is_done;) CHECK(!MPI_Test(&request, &is_done, MPI_STATUS_IGNORE));
}

static void lead(void) {
  CHECK(!MPI_Issend(out, 1, MPI_INT, other, 0, WORLD, &request));
  await_send();
  CHECK(!MPI_Irecv(in, 1, MPI_INT, other, 0, WORLD, &request));
  poll_receive();
  CHECK(!MPI_Iallreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD, &request));
  await_sum();
}

/* Is late for one of the three. */
static void lag(const char *step) {
  if (!strcmp(step, "send")) dawdle();
  CHECK(!MPI_Recv(in, 1, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE));
  if (!strcmp(step, "receive")) dawdle();
  CHECK(!MPI_Send(out, 1, MPI_INT, other, 0, WORLD));
  if (!strcmp(step, "sum")) dawdle();
  CHECK(!MPI_Iallreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD, &request));
  CHECK(!MPI_Wait(&request, MPI_STATUS_IGNORE));
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  other = !rank;
  MPI_Type_vector(3, 1, 2, MPI_DOUBLE, &triple);
  MPI_Type_commit(&triple);
  for (int stops = 0; !stops; MPI_Bcast(&stops, 1, MPI_INT, 1, WORLD)) {
    if (!strcmp(argv[1], "cells")) trade_cells();
    if (!strcmp(argv[1], "triples")) trade_triples();
    if (!strcmp(argv[1], "overlap")) overlap_cells();
    if (!strcmp(argv[1], "totals")) sum_up(5000);
    if (!strcmp(argv[1], "blocks")) trade_blocks();
    if (!strcmp(argv[1], "send") || !strcmp(argv[1], "receive") || !strcmp(argv[1], "sum")) rank ? lag(argv[1]) : lead();
    /* Nearly all of the calls are brief, and nearly all of the time is in the others. */
    if (!strcmp(argv[1], "late")) {
      if (rank) dawdle();
      sum_up(20);
    }
    stops = told("stop");
  }
  MPI_Finalize();
}
