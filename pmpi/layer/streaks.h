/* In a flood of messages, most calls are just like the last that the layer looked into. Those are only counted down, and
 * are added to their channel's count, and to the seat's totals, when their streak ends. */
#pragma once
#include "layer.h"

#pragma GCC visibility push(hidden)

struct streak {
  int peer, tag;
  /* How many messages come before the next chosen one: now, and at its start. */
  uint64_t left, length;
  /* Absent if there is no streak. */
  struct channel *channel;
};

struct streaks {
  word communicator;
  /* That of the orders under which they hold, which is never DORMANT. */
  uint64_t mask;
  struct streak receive, send;
  struct payload payload;
  uint64_t bytes;
};
extern struct streaks streaks;

/* For an operation that has just been numbered. */
void begin_streak(const struct operation *, struct payload, struct channel *);
void end_streak(struct streak *);

INLINE struct streak *streak_of(bool is_send) { return is_send ? &streaks.send : &streaks.receive; }

INLINE bool continues(const struct streak *streak, word peer, word tag) {
  return LIKELY(streak->peer == (int)peer) && LIKELY(streak->tag == (int)tag) && LIKELY(streak->left);
}

/* Only once a streak continues, or there may be no seat. */
INLINE bool streaks_hold(word communicator) {
  return LIKELY(streaks.communicator == communicator) && LIKELY(streaks.mask == LOAD(layer.seat->orders.mask));
}

INLINE bool repeated_send(word count, word type, word to, word tag, word communicator) {
  bool is_alike = LIKELY((int)streaks.payload.count == (int)count) && LIKELY(streaks.payload.type == type);
  return is_alike && continues(&streaks.send, to, tag) && streaks_hold(communicator) && (streaks.send.left--, true);
}

INLINE bool repeated_receive(word from, word tag, word communicator) {
  return continues(&streaks.receive, from, tag) && streaks_hold(communicator) && (streaks.receive.left--, true);
}

INLINE bool repeated_exchange(word count, word type, word to, word tag, word from, word from_tag, word communicator) {
  return continues(&streaks.receive, from, from_tag) && repeated_send(count, type, to, tag, communicator) &&
         (streaks.receive.left--, true);
}

#pragma GCC visibility pop
