/* The memory that whyslow shares with the ranks of one host. src/layout.rs says the same in words of 64 bits. */
#pragma once
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

typedef _Atomic uint64_t shared;
#define LOAD(word) atomic_load_explicit(&(word), memory_order_relaxed)
#define STORE(word, value) atomic_store_explicit(&(word), value, memory_order_relaxed)
/* Only for a word that has one writer. */
#define ADD(word, amount) STORE(word, LOAD(word) + (amount))

#define BOARD_VERSION 1
/* The header takes one block. Each seat takes one, and then its ring. */
#define BLOCK_BYTES 65536
#define MOST_SEATS 1024
#define ANNOUNCEMENTS 2048
/* Under any other mask, one message in mask + 1 is sampled. */
#define DORMANT UINT64_MAX

enum sampling { RANDOM, COUNTER, TIMER, ALL };
enum occupancy { FREE, CLAIMED, TAKEN, LEFT };
enum doubt { SURE, WILDCARD, THREADS, COMMUNICATOR, CANCELLED, TOO_MANY };
enum trouble { UNKNOWN_MPI = 1, NO_SEAT = 2, GAVE_UP = 4 };

struct orders {
  shared mask;
  /* After this many more records, a rank halves its rate by itself. */
  shared allowance;
  shared period_ns;
};

struct header {
  shared version, sampling, seats, ring_length, troubles;
  struct orders for_newcomers;
  shared occupancy[MOST_SEATS];
  /* No receiver can tell by itself what a sender's timer chose. */
  struct { shared key, weight; } announcements[ANNOUNCEMENTS];
};

struct seat {
  struct orders orders;
  shared read, written;
  shared rank, pid;
  /* An estimate, unlike the rest. */
  shared receives;
  shared sends, bytes, dormant_sends, dormant_bytes;
};

struct record {
  uint64_t key, weight, bytes, site, posted_ns, awaited_ns, done_ns;
  /* 1 for a send, plus twice the doubt. */
  uint64_t kind;
  int64_t to, tag;
};

_Static_assert(sizeof(struct header) <= BLOCK_BYTES, "the header fits its block");
