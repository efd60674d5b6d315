/* The entry points that send and receive. */
#include "entry.h"
#include "streaks.h"

/* The shortcut, if there is one and the channel's next message needs nothing but counting. */
INLINE const struct shortcut *unchosen(word communicator, word peer, word tag, bool is_send) {
  const struct shortcut *shortcut = shortcut_for(communicator, (int)peer, (int)tag, is_send);
  const struct channel *channel = shortcut->channel;
  bool fits = channel && shortcut->handle == handle(communicator) && shortcut->peer == (int)peer && shortcut->tag == (int)tag;
  /* A streak keeps the count of its channel behind. */
  if (fits && channel == streak_of(is_send)->channel) end_streak(streak_of(is_send));
  return LIKELY(fits && channel->count < channel->chosen && channel->mask == LOAD(layer.seat->orders.mask)) ? shortcut : NULL;
}

INLINE bool counted_send(word count, word type, word to, word tag, word communicator) {
  const struct shortcut *shortcut = unchosen(communicator, to, tag, true);
  if (!LIKELY(shortcut && (int)count >= 0 && (shortcut->type == handle(type) || !(int)count))) return false;
  shortcut->channel->count++;
  count_sends(1, shortcut->type_bytes * (uint32_t)count, shortcut->channel->mask);
  return true;
}

INLINE struct channel *unchosen_receive(word from, word tag, word communicator) {
  const struct shortcut *shortcut = unchosen(communicator, from, tag, false);
  return LIKELY(shortcut && !shortcut->communicator->oldest) ? shortcut->channel : NULL;
}

INLINE bool counted_receive(word from, word tag, word communicator) {
  struct channel *channel = unchosen_receive(from, tag, communicator);
  return channel && ++channel->count;
}

INLINE bool counted_exchange(word count, word type, word to, word tag, word from, word from_tag, word communicator) {
  struct channel *channel = unchosen_receive(from, from_tag, communicator);
  return channel && counted_send(count, type, to, tag, communicator) && ++channel->count;
}

/* `kind` is a send, receive or exchange, with its arguments. */
#define MESSAGE_ENTRY(name, kind, ...) QUICK_ENTRY(name, repeated_##kind, counted_##kind, __VA_ARGS__)
#define TO(peer, tag) ((struct envelope){communicator, peer, tag, true})
#define FROM(peer, tag) ((struct envelope){communicator, peer, tag, false})
#define PAYLOAD ((struct payload){count, type})
#define NO_PAYLOAD ((struct payload){0, 0})

/* The layer needs the status of a receive even if the caller does not. */
INLINE word status_for(const struct operation *receive, word status, status_room *room) {
  return receive && status == layer.abi.no_status ? (word)room : status;
}

#define SEND(name) \
  MESSAGE_ENTRY(name, send(count, type, to, tag, communicator), buffer, count, type, to, tag, communicator) { \
    struct operation *send = begin(TO(to, tag), caller); \
    int result = next(buffer, count, type, to, tag, communicator); \
    complete(send, result, PAYLOAD, NULL); \
    return result; \
  }
SEND(Send) SEND(Ssend) SEND(Bsend) SEND(Rsend)

#define POSTED(name, kind, envelope) \
  MESSAGE_ENTRY(name, kind, buffer, count, type, peer, tag, communicator, request) { \
    struct operation *operation = begin(envelope(peer, tag), caller); \
    int result = next(buffer, count, type, peer, tag, communicator, request); \
    post(operation, result, PAYLOAD, request); \
    return result; \
  }
#define POSTED_SEND(name) POSTED(name, send(count, type, peer, tag, communicator), TO)
POSTED_SEND(Isend) POSTED_SEND(Issend) POSTED_SEND(Ibsend) POSTED_SEND(Irsend)
POSTED(Irecv, receive(peer, tag, communicator), FROM)

#define PERSISTENT(name, envelope) \
  ENTRY(name, !layer.is_on, buffer, count, type, peer, tag, communicator, request) { \
    int result = next(buffer, count, type, peer, tag, communicator, request); \
    if (result == SUCCESS && layer.is_on) persist(envelope(peer, tag), PAYLOAD, handle_at(request, 0)); \
    return result; \
  }
PERSISTENT(Send_init, TO) PERSISTENT(Ssend_init, TO) PERSISTENT(Bsend_init, TO) PERSISTENT(Rsend_init, TO)
PERSISTENT(Recv_init, FROM)

MESSAGE_ENTRY(Recv, receive(from, tag, communicator), buffer, count, type, from, tag, communicator, status) {
  status_room room;
  struct operation *receive = begin(FROM(from, tag), caller);
  status = status_for(receive, status, &room);
  int result = next(buffer, count, type, from, tag, communicator, status);
  complete(receive, result, NO_PAYLOAD, (void *)status);
  return result;
}

MESSAGE_ENTRY(Sendrecv, exchange(count, type, to, tag, from, from_tag, communicator),
      buffer, count, type, to, tag, inbox, inbox_count, inbox_type, from, from_tag, communicator, status) {
  status_room room;
  struct operation *receive = begin(FROM(from, from_tag), caller), *send = begin(TO(to, tag), caller);
  status = status_for(receive, status, &room);
  int result = next(buffer, count, type, to, tag, inbox, inbox_count, inbox_type, from, from_tag, communicator, status);
  complete(receive, result, NO_PAYLOAD, (void *)status);
  complete(send, result, PAYLOAD, NULL);
  return result;
}

MESSAGE_ENTRY(Sendrecv_replace, exchange(count, type, to, tag, from, from_tag, communicator),
      buffer, count, type, to, tag, from, from_tag, communicator, status) {
  status_room room;
  struct operation *receive = begin(FROM(from, from_tag), caller), *send = begin(TO(to, tag), caller);
  status = status_for(receive, status, &room);
  int result = next(buffer, count, type, to, tag, from, from_tag, communicator, status);
  complete(receive, result, NO_PAYLOAD, (void *)status);
  complete(send, result, PAYLOAD, NULL);
  return result;
}

/* A matched probe takes its message out of the queue, and so stands for the receive. */
MESSAGE_ENTRY(Mprobe, receive(from, tag, communicator), from, tag, communicator, message, status) {
  status_room room;
  struct operation *receive = begin(FROM(from, tag), caller);
  status = status_for(receive, status, &room);
  int result = next(from, tag, communicator, message, status);
  complete(receive, result, NO_PAYLOAD, (void *)status);
  return result;
}

ENTRY(Improbe, !layer.is_on, from, tag, communicator, flag, message, status) {
  status_room room;
  if (layer.is_on && status == layer.abi.no_status) status = (word)&room;
  int result = next(from, tag, communicator, flag, message, status);
  if (result == SUCCESS && *(int *)flag) complete(begin(FROM(from, tag), caller), result, NO_PAYLOAD, (void *)status);
  return result;
}
