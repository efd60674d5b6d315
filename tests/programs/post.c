/* Two ranks exchange messages whose totals are known, and check every payload and status. */
#include "common.h"
#include <mpi.h>

#define WORLD MPI_COMM_WORLD
#define EACH(count) for (int i = 0; i < (count); i++)
static int rank, other;

/* Rank 0 sends with tag 1: of every eight messages, the last has 1000 bytes and the others 10. */
NAMED static void periodic(void) {
  char bytes[1000];
  EACH(80000) {
    int size = i % 8 == 7 ? 1000 : 10, count;
    MPI_Status status;
    if (rank == 0) {
      memset(bytes, (char)i, size);
      MPI_Send(bytes, size, MPI_CHAR, 1, 1, WORLD);
    } else {
      MPI_Recv(bytes, sizeof bytes, MPI_CHAR, 0, 1, WORLD, &status);
      MPI_Get_count(&status, MPI_CHAR, &count);
      CHECK(count == size && bytes[0] == (char)i && bytes[size - 1] == (char)i);
    }
  }
}

/* Each message's size tells its place in the order, so one that is paired with another shows. */
#define ROUNDS 100
#define SIZE(i) (1 + (i) % 32)
static int outbox[ROUNDS][32], inbox[ROUNDS][32];
static MPI_Request requests[ROUNDS];

static void send_all(int tag, MPI_Comm comm, int to) {
  EACH(ROUNDS) MPI_Isend(outbox[i], SIZE(i), MPI_INT, to, tag, comm, &requests[i]);
  MPI_Waitall(ROUNDS, requests, MPI_STATUSES_IGNORE);
}

static void check_inbox(void) {
  EACH(ROUNDS) CHECK(inbox[i][0] == i && inbox[i][SIZE(i) - 1] == i);
  memset(inbox, -1, sizeof inbox);
}

static void post_wildcards(int tag) {
  EACH(ROUNDS) MPI_Irecv(inbox[i], 32, MPI_INT, i % 3 ? 0 : MPI_ANY_SOURCE, i % 2 ? MPI_ANY_TAG : tag, WORLD, &requests[i]);
}

static void receive_all(int tag, MPI_Comm comm, int from) {
  MPI_Status status;
  EACH(ROUNDS) {
    MPI_Recv(inbox[i], 32, MPI_INT, i % 2 ? from : MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
    CHECK(status.MPI_SOURCE == from && status.MPI_TAG == tag);
  }
}

static void receive(int tag) {
  int flag, index, done, indices[ROUNDS];
  MPI_Message message;
  if (tag == 1) receive_all(tag, WORLD, 0);
  if (tag == 2) post_wildcards(tag), MPI_Waitall(ROUNDS, requests, MPI_STATUSES_IGNORE);
  if (tag == 3) {
    EACH(ROUNDS) MPI_Irecv(inbox[i], 32, MPI_INT, 0, tag, WORLD, &requests[i]);
    EACH(10) do MPI_Test(&requests[ROUNDS - 1 - i], &flag, MPI_STATUS_IGNORE); while (!flag);
    EACH(10) MPI_Waitany(ROUNDS, requests, &index, MPI_STATUS_IGNORE);
    do MPI_Testsome(ROUNDS, requests, &done, indices, MPI_STATUSES_IGNORE); while (done != MPI_UNDEFINED);
  }
  if (tag == 4) EACH(ROUNDS) {
    MPI_Mprobe(MPI_ANY_SOURCE, tag, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(inbox[i], 32, MPI_INT, &message, MPI_STATUS_IGNORE);
  }
  if (tag == 5) {
    post_wildcards(tag);
    EACH(ROUNDS) MPI_Wait(&requests[ROUNDS - 1 - i], MPI_STATUS_IGNORE);
  }
}

/* Rank 1 is first in these, and is the sender. */
static void in_communicators(void) {
  MPI_Comm reversed, copy, grouped;
  MPI_Group group;
  MPI_Comm_split(WORLD, 0, -rank, &reversed);
  MPI_Comm_dup(reversed, &copy);
  MPI_Comm_group(reversed, &group);
  MPI_Comm_create_group(reversed, group, 0, &grouped);
  MPI_Comm comms[] = {copy, grouped};
  for (int each = 0; each < 2; each++) {
    if (rank == 1) send_all(6 + each, comms[each], 1);
    else receive_all(6 + each, comms[each], 0), check_inbox();
    MPI_Comm_free(&comms[each]);
  }
}

NAMED static void persistent(void) {
  MPI_Request both[2];
  int out, in;
  MPI_Recv_init(&in, 1, MPI_INT, MPI_ANY_SOURCE, 8, WORLD, &both[0]);
  MPI_Send_init(&out, 1, MPI_INT, other, 8, WORLD, &both[1]);
  EACH(ROUNDS / 2) {
    out = i;
    MPI_Startall(2, both);
    MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
    CHECK(in == i);
  }
  EACH(2) MPI_Request_free(&both[i]);
}

NAMED static void swap(void) {
  EACH(ROUNDS / 2) {
    int value = rank;
    MPI_Sendrecv_replace(&value, 1, MPI_INT, other, 9, other, 9, WORLD, MPI_STATUS_IGNORE);
    CHECK(value == other);
    MPI_Send(&value, 1, MPI_INT, MPI_PROC_NULL, 9, WORLD);
  }
}

/* ROUNDS messages with each tag from 1 to 9. */
static void kinds(void) {
  MPI_Request never;
  EACH(ROUNDS) for (int at = 0; at < 32; at++) outbox[i][at] = i;
  MPI_Irecv(inbox, 1, MPI_INT, MPI_ANY_SOURCE, 99, WORLD, &never);
  MPI_Cancel(&never);
  MPI_Wait(&never, MPI_STATUS_IGNORE);
  for (int tag = 1; tag <= 5; tag++)
    if (rank == 0) send_all(tag, WORLD, 1);
    else receive(tag), check_inbox();
  in_communicators();
  persistent();
  swap();
}

static void *converse(void *tag) {
  int value = 0;
  EACH(ROUNDS / 2) MPI_Sendrecv_replace(&value, 1, MPI_INT, other, (intptr_t)tag, other, (intptr_t)tag, WORLD, MPI_STATUS_IGNORE);
  return NULL;
}

/* Tags 1 and 2 have a thread each, and tag 3 has two. */
static void threads(void) {
  pthread_t started[3];
  EACH(3) pthread_create(&started[i], NULL, converse, (void *)(intptr_t)(i + 1));
  converse((void *)3);
  EACH(3) pthread_join(started[i], NULL);
}

int main(int count, char **words) {
  int provided, has_threads = !strcmp(words[1], "threads");
  MPI_Init_thread(&count, &words, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
  MPI_Comm_rank(WORLD, &rank);
  other = 1 - rank;
  announce("started");
  /* Until then, the search may not have woken the layer. */
  while (!told("go")) usleep(1000);
  if (has_threads) threads();
  else if (!strcmp(words[1], "kinds")) kinds();
  else periodic();
  announce("sent");
  UNTIL_STOPPED usleep(1000);
  MPI_Finalize();
}
