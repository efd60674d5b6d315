/* What the parts of the layer share.
 *
 * There is no mpi.h. Every argument of the calls that are wrapped is an integer or a pointer, and is passed on as the
 * word that it came in, so one wrapper serves any MPI. Only a known one has its arguments read. */
#pragma once
#define _GNU_SOURCE
#include <stdbool.h>

#include "board.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define INLINE static inline __attribute__((always_inline))
#define EXPORTED __attribute__((visibility("default")))
#pragma GCC visibility push(hidden)

typedef uintptr_t word;
#define SUCCESS 0
#define ANY_TAG (-1)
#define UNDEFINED (-32766)

/* Has room for the status of either MPI. */
typedef struct { uint64_t words[3]; } status_room;

struct abi {
  /* MPICH's handles are ints, and the rest of their word is junk. */
  word handle_mask;
  size_t handle_bytes, status_bytes;
  /* In ints. The tag and the error follow. */
  size_t source_at;
  int any_source, no_process;
  /* MPI_ERR_IN_STATUS, where `hidden_error` applies. */
  int error_in_status;
  word no_status, world, self, null_communicator, byte;
};

/* The library's functions that the layer calls for its own sake. All are local. */
struct mpi {
  int (*Comm_rank)(word, int *), (*Comm_test_inter)(word, int *);
  int (*Comm_group)(word, word *), (*Comm_remote_group)(word, word *), (*Group_free)(word *);
  int (*Group_translate_ranks)(word, int, const int *, word, int *);
  int (*Type_size_x)(word, int64_t *), (*Get_elements_x)(const void *, word, int64_t *);
  int (*Test_cancelled)(const void *, int *), (*Query_thread)(int *), (*Comm_call_errhandler)(word, int);
};

/* The messages that one rank sends to another with one tag. They arrive in order, so both ends can number them. */
struct channel {
  /* 0 for none. */
  uint64_t name;
  uint64_t salt, count;
  /* The number of the next message to be sampled under this mask. */
  uint64_t chosen, mask;
  word thread;
};

struct communicator {
  word handle;
  struct channel *channels;
  /* One less than the room in `channels`, which is a power of two. */
  size_t last_channel, channel_count;
  /* Receives whose numbers wait on a wildcard, in the order of their posting. */
  struct operation *oldest, *newest;
  /* The same in all its members. */
  uint64_t identity, children;
  int rank;
  enum doubt doubt;
  bool is_full;
  size_t users;
  struct communicator *next;
};

/* A send or a receive that needs more than counting. */
struct operation {
  struct record record;
  struct communicator *communicator;
  int peer, tag;
  enum doubt doubt;
  bool is_send, is_persistent, is_active, is_numbered, is_sampled, is_claimed, may_be_cancelled;
  uint64_t mask, serial;
  word request;
  const int *status;
  struct operation *older, *newer, *next;
};

struct span { word start, length; };

/* All that is needed to count a call like a recent one. There are none if calls may come from several threads at once. */
struct shortcut {
  _Alignas(64) struct channel *channel;
  word handle;
  int peer, tag;
  const struct communicator *communicator;
  word type;
  uint64_t type_bytes;
};

#define SHORTCUTS 64
struct layer {
  struct shortcut shortcuts[2][SHORTCUTS];
  struct seat *seat;
  struct abi abi;
  struct span library;
  _Atomic size_t tracked;
  _Atomic bool is_on;
  bool has_threads;
  enum sampling sampling;
  int rank;
  /* Tells this job's keys from those of another that the same script starts. */
  uint64_t job;
  struct header *header;
  uint64_t ring_length;
  struct mpi mpi;
};
extern struct layer layer;

INLINE word handle(word argument) { return argument & layer.abi.handle_mask; }
INLINE bool holds(struct span span, word address) { return address - span.start < span.length; }
INLINE word handle_at(word array, size_t index) {
  return layer.abi.handle_bytes == sizeof(word) ? ((word *)array)[index] : ((uint32_t *)array)[index];
}

/* SplitMix64. */
#define GOLDEN 0x9e3779b97f4a7c15u
INLINE uint64_t mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9u;
  x = (x ^ x >> 27) * 0x94d049bb133111ebu;
  return x ^ x >> 31;
}
INLINE uint64_t combine(uint64_t hash, uint64_t value) { return mix(hash + GOLDEN * (value + 1)); }
INLINE size_t scatter(uint64_t value) { return value * GOLDEN >> 40; }

/* linking.c */
struct entry {
  void *library;
  /* Another profiling tool that comes after the layer. Its calls of the library come back through the layer. */
  void *tool;
  /* The library, if there is no such tool. */
  void *untooled;
  const char *profiling_name;
};
void *link_entry(struct entry *, word caller);
void *find_symbol(const char *name, word caller);
void survey_code(word library, word caller);
word call_site(word caller);

/* session.c */
void join(word library, word caller);
void depart(void);
/* Guards the layer's tables, and is never held while MPI waits. False if the layer is off. */
bool enter(void);
void leave(void);
void give_up(void);
uint64_t now_ns(void);
void publish(const struct record *);

/* communicators.c */
struct communicator *find_communicator(word handle);
void name_communicator(word handle, uint64_t identity);
void name_child(word parent, word child);
void forget_communicator(word handle);
void release_communicator(struct communicator *);
void doubt_communicators(enum doubt);
struct channel *open_channel(struct communicator *, int peer, int tag, bool is_send);
int world_rank(word communicator, int rank);
void forget_shortcuts(void);

INLINE struct shortcut *shortcut_for(word communicator, int peer, int tag, bool is_send) {
  return &layer.shortcuts[is_send][((unsigned)peer * 9 + (unsigned)tag + (unsigned)communicator) % SHORTCUTS];
}

INLINE void count_sends(uint64_t sends, uint64_t bytes, uint64_t mask) {
  struct seat *seat = layer.seat;
  ADD(seat->sends, sends);
  ADD(seat->bytes, bytes);
  if (mask == DORMANT) {
    ADD(seat->dormant_sends, sends);
    ADD(seat->dormant_bytes, bytes);
  }
}

/* operations.c. The first five take the lock themselves, and accept a missing operation. */
struct envelope { word communicator, peer, tag; bool is_send; };
struct payload { word count, type; };
struct operation *begin(struct envelope, word caller);
void complete(struct operation *, int result, struct payload, const void *status);
void post(struct operation *, int result, struct payload, word request);
void persist(struct envelope, struct payload, word request);
void start(word request, word caller);
void finish(struct operation *, uint64_t awaited_ns, uint64_t done_ns);
void abandon(struct operation *);
void discard(struct operation *);

INLINE bool is_timed(const struct operation *operation) {
  return operation->is_numbered ? operation->is_sampled : operation->mask != DORMANT;
}

/* requests.c */
void track(struct operation *, word request);
void untrack(struct operation *);
struct operation *find_request(word request, bool is_active);
void note_cancel(word request);
void note_free(word request);

/* One call that may complete requests. */
#define FEW_REQUESTS 16
struct completion {
  int count;
  word requests;
  /* The caller's, or room for those that it ignores. */
  word statuses;
  /* For each request, its operation if it is tracked. */
  struct operation **operations;
  uint64_t began_ns;
  void *allocated;
  struct operation *few_operations[FEW_REQUESTS];
  status_room few_statuses[FEW_REQUESTS];
};
/* False if the call is of no interest. Otherwise `settle` must follow it. */
bool claim(struct completion *, bool waits);
/* Open MPI's Waitall reports a persistent request that had already failed only if it is given no statuses. This finds
   such an error in those that the layer gave it. */
int hidden_error(const struct completion *, word *communicator);
/* The call completed `count` requests: those at `indices`, or else the first. */
void settle(struct completion *, int result, int count, const int *indices);

#pragma GCC visibility pop
