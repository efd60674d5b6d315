/* Numbers sends and receives, chooses among them, and times those that are chosen. */
#include "streaks.h"

#include <pthread.h>
#include <stdlib.h>

#define MOST_OPERATIONS (1 << 18)
/* How many earlier receives are looked at for one that could take the same message. */
#define LONGEST_SEARCH 256
#define SEVERAL_THREADS UINTPTR_MAX

static struct operation *spares;
static size_t operation_count;

static struct operation *create(struct envelope envelope) {
  struct communicator *communicator = find_communicator(handle(envelope.communicator));
  if (!communicator) return NULL;
  struct operation *operation = spares;
  if (operation)
    spares = operation->next;
  else if (operation_count++ >= MOST_OPERATIONS || !(operation = malloc(sizeof *operation)))
    return give_up(), NULL;
  communicator->users++;
  *operation = (struct operation){
      .communicator = communicator, .peer = (int)envelope.peer, .tag = (int)envelope.tag, .is_send = envelope.is_send};
  return operation;
}

static void unlist(struct operation *receive) {
  struct communicator *communicator = receive->communicator;
  *(receive->older ? &receive->older->newer : &communicator->oldest) = receive->newer;
  *(receive->newer ? &receive->newer->older : &communicator->newest) = receive->older;
}

/* A persistent operation is kept for its next start. */
void discard(struct operation *operation) {
  if (operation->is_active && !operation->is_numbered) unlist(operation);
  operation->is_active = operation->is_claimed = false;
  if (operation->is_persistent) return;
  if (operation->request) untrack(operation);
  release_communicator(operation->communicator);
  operation->next = spares;
  spares = operation;
}

static bool could_take(const struct operation *receive, int source, int tag) {
  return (receive->peer == source || receive->peer == layer.abi.any_source) &&
         (receive->tag == tag || receive->tag == ANY_TAG);
}

static bool must_await_status(const struct operation *receive) {
  if (receive->peer == layer.abi.any_source || receive->tag == ANY_TAG) return true;
  int looks = 0;
  for (const struct operation *older = receive->communicator->oldest; older; older = older->newer)
    if (could_take(older, receive->peer, receive->tag) || ++looks > LONGEST_SEARCH) return true;
  return false;
}

static void choose_by_timer(struct operation *send) {
  static uint64_t due_ns, passed;
  uint64_t now = now_ns();
  passed++;
  if (!(send->is_sampled = now >= due_ns)) return;
  send->record.weight = passed;
  due_ns = now + LOAD(layer.seat->orders.period_ns);
  passed = 0;
  size_t at = send->record.key % ANNOUNCEMENTS;
  STORE(layer.header->announcements[at].weight, send->record.weight);
  atomic_store(&layer.header->announcements[at].key, send->record.key);
}

static bool was_announced(struct record *receive) {
  size_t at = receive->key % ANNOUNCEMENTS;
  if (atomic_load(&layer.header->announcements[at].key) != receive->key) return false;
  receive->weight = LOAD(layer.header->announcements[at].weight);
  return true;
}

/* One message is chosen in each block of mask + 1, by tossing a coin for each halving of the block. Both ends have the
 * same coins, and what is chosen under a mask is chosen under any smaller one, so their rates need not agree. */
static uint64_t choose(const struct channel *channel) {
  if (channel->mask == DORMANT) return UINT64_MAX;
  for (uint64_t block = channel->count & ~channel->mask;; block += channel->mask + 1) {
    uint64_t chosen = block;
    for (uint64_t half = (channel->mask + 1) / 2; half; half /= 2)
      if (layer.sampling == COUNTER || combine(~channel->salt, chosen + half) >> 63) chosen += half;
    if (chosen >= channel->count) return chosen;
  }
}

static void number(struct operation *operation, int peer, int tag) {
  static struct channel overflow;
  end_streak(streak_of(operation->is_send));
  struct channel *channel = open_channel(operation->communicator, peer, tag, operation->is_send);
  if (!channel) {
    overflow.salt = combine(4, (uint64_t)layer.rank);
    channel = &overflow;
    operation->doubt = TOO_MANY;
  } else if (layer.has_threads) {
    word thread = (word)pthread_self();
    channel->thread = !channel->thread || channel->thread == thread ? thread : SEVERAL_THREADS;
    if (channel->thread == SEVERAL_THREADS) operation->doubt = THREADS;
  }
  operation->is_numbered = true;
  if (channel->mask != operation->mask || channel->chosen < channel->count) {
    channel->mask = operation->mask;
    channel->chosen = choose(channel);
  }
  operation->is_sampled = channel->chosen == channel->count;
  operation->record.key = combine(channel->salt, channel->count) ^ layer.job;
  operation->record.weight = operation->mask + 1;
  operation->record.tag = tag;
  channel->count++;
  if (operation->is_sampled && !operation->is_send) ADD(layer.seat->receives, operation->record.weight);
  if (operation->is_sampled && operation->is_send && layer.sampling == TIMER) choose_by_timer(operation);
}

/* Receives match in the order of their posting, so an earlier one that is still open may have had an earlier message. */
static void number_by_status(struct operation *receive) {
  struct communicator *communicator = receive->communicator;
  int source = receive->status[layer.abi.source_at], tag = receive->status[layer.abi.source_at + 1], looks = 0;
  for (struct operation *older = receive->older; older && !communicator->doubt; older = older->older) {
    if (could_take(older, source, tag)) older->doubt = receive->doubt = WILDCARD;
    if (++looks > LONGEST_SEARCH) communicator->doubt = TOO_MANY;
  }
  unlist(receive);
  number(receive, source, tag);
}

static void activate(struct operation *operation, word caller) {
  static uint64_t serial;
  struct communicator *communicator = operation->communicator;
  operation->is_active = true;
  operation->is_numbered = operation->is_sampled = false;
  operation->doubt = SURE;
  operation->status = NULL;
  operation->serial = serial++;
  operation->mask = LOAD(layer.seat->orders.mask);
  if (operation->is_send || !must_await_status(operation)) {
    number(operation, operation->peer, operation->tag);
  } else {
    operation->older = communicator->newest;
    operation->newer = NULL;
    *(communicator->newest ? &communicator->newest->newer : &communicator->oldest) = operation;
    communicator->newest = operation;
    end_streak(&streaks.receive);
  }
  /* Looking for the site can be slow, so it waits while the choice is in doubt. */
  bool is_chosen = operation->is_sampled && (operation->is_send || layer.sampling != TIMER);
  operation->record.site = is_chosen ? call_site(caller) : caller;
  if (is_timed(operation)) operation->record.posted_ns = now_ns();
}

struct operation *begin(struct envelope envelope, word caller) {
  if ((int)envelope.peer == layer.abi.no_process || !enter()) return NULL;
  struct operation *operation = create(envelope);
  if (operation) activate(operation, caller);
  leave();
  return operation;
}

/* Only once MPI has accepted the arguments, or their errors would be raised in the wrong call. */
static void describe_send(struct operation *send, struct payload payload) {
  int64_t type_bytes = 0;
  if ((int)payload.count > 0) layer.mpi.Type_size_x(handle(payload.type), &type_bytes);
  send->record.bytes = (uint64_t)type_bytes * (uint32_t)payload.count;
  if (send->is_sampled || send->is_persistent) send->record.to = world_rank(send->communicator->handle, send->peer);
}

static bool is_cancelled(const struct operation *operation) {
  int flag = 0;
  return operation->may_be_cancelled && layer.mpi.Test_cancelled(operation->status, &flag) == SUCCESS && flag;
}

/* A receive needs its `status`. Either time may be 0, for now. */
void finish(struct operation *operation, uint64_t awaited_ns, uint64_t done_ns) {
  struct record *record = &operation->record;
  if (!operation->is_send && is_cancelled(operation)) return discard(operation);
  if (!operation->is_numbered) number_by_status(operation);
  if (operation->is_sampled && (operation->is_send || layer.sampling != TIMER || was_announced(record))) {
    record->done_ns = done_ns ? done_ns : now_ns();
    record->awaited_ns = awaited_ns ? awaited_ns : record->done_ns;
    record->site = call_site(record->site);
    enum doubt doubt = operation->communicator->doubt ? operation->communicator->doubt : operation->doubt;
    record->kind = 2 * (uint64_t)doubt + operation->is_send;
    int64_t bytes = 0;
    if (!operation->is_send && layer.mpi.Get_elements_x(operation->status, layer.abi.byte, &bytes) == SUCCESS)
      record->bytes = (uint64_t)bytes;
    publish(record);
  }
  discard(operation);
}

/* Nothing tells whether its message was taken, so the counts of its communicator may be out of step from now on. */
void abandon(struct operation *operation) {
  if (!operation->communicator->doubt) operation->communicator->doubt = CANCELLED;
  discard(operation);
}

static void leave_shortcut(const struct operation *operation, struct payload payload) {
  struct communicator *communicator = operation->communicator;
  int peer = operation->peer, tag = operation->tag, count = (int)payload.count;
  if (layer.has_threads || peer < 0 || tag < 0) return;
  struct channel *channel = open_channel(communicator, peer, tag, operation->is_send);
  /* An empty message does not tell the size of its type. */
  uint64_t type_bytes = count > 0 ? operation->record.bytes / (uint64_t)count : 0;
  *shortcut_for(communicator->handle, peer, tag, operation->is_send) =
      (struct shortcut){channel, communicator->handle, peer, tag, communicator, count > 0 ? handle(payload.type) : 0, type_bytes};
  if (channel) begin_streak(operation, payload, channel);
}

static bool accept(struct operation *operation, int result, struct payload payload) {
  if (result != SUCCESS) return abandon(operation), false;
  if (operation->is_send) {
    describe_send(operation, payload);
    count_sends(1, operation->record.bytes, operation->mask);
  }
  leave_shortcut(operation, payload);
  return true;
}

void complete(struct operation *operation, int result, struct payload payload, const void *status) {
  uint64_t done_ns = operation && operation->is_send && operation->is_sampled ? now_ns() : 0;
  if (!operation || !enter()) return;
  operation->status = status;
  if (accept(operation, result, payload)) finish(operation, operation->record.posted_ns, done_ns);
  leave();
}

void post(struct operation *operation, int result, struct payload payload, word request) {
  if (!operation || !enter()) return;
  if (accept(operation, result, payload)) {
    if (operation->is_numbered && !operation->is_sampled)
      discard(operation);
    else
      track(operation, handle_at(request, 0));
  }
  leave();
}

void persist(struct envelope envelope, struct payload payload, word request) {
  if ((int)envelope.peer == layer.abi.no_process || !enter()) return;
  struct operation *operation = create(envelope);
  if (operation) {
    operation->is_persistent = true;
    if (operation->is_send) describe_send(operation, payload);
    track(operation, request);
  }
  leave();
}

void start(word request, word caller) {
  if (!enter()) return;
  struct operation *operation = find_request(request, false);
  if (operation) {
    activate(operation, caller);
    if (operation->is_send) count_sends(1, operation->record.bytes, operation->mask);
    if (operation->is_numbered && !operation->is_sampled) discard(operation);
  }
  leave();
}
