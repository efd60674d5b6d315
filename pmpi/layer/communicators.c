/* Communicators and their channels.
 *
 * All members make a communicator's children in the same order, so they agree on each one's identity without a word. */
#include "streaks.h"

#include <stdlib.h>
#include <string.h>

#define BUCKETS 256
#define FIRST_CHANNELS 16
/* In all communicators. A channel can never be forgotten, since its other end would go on counting. */
#define MOST_CHANNELS 65536

static struct communicator *buckets[BUCKETS];
static size_t channel_count;

void forget_shortcuts(void) {
  if (layer.has_threads) return;
  end_streak(&streaks.receive);
  end_streak(&streaks.send);
  memset(layer.shortcuts, 0, sizeof layer.shortcuts);
}

static struct communicator **seek(word handle) {
  struct communicator **link = &buckets[scatter(handle) % BUCKETS];
  while (*link && (*link)->handle != handle) link = &(*link)->next;
  return link;
}

/* One that was made by a call which is not followed gets an identity that nobody shares. */
struct communicator *find_communicator(word handle) {
  static uint64_t strangers;
  struct communicator **link = seek(handle);
  if (!*link) {
    struct communicator *made = malloc(sizeof *made);
    struct channel *channels = calloc(FIRST_CHANNELS, sizeof *channels);
    if (!made || !channels) {
      free(made);
      free(channels);
      give_up();
      return NULL;
    }
    *made = (struct communicator){
        .handle = handle, .channels = channels, .last_channel = FIRST_CHANNELS - 1, .doubt = COMMUNICATOR, .users = 1,
        .identity = combine(combine(3, (uint64_t)layer.rank), strangers++)};
    *link = made;
  }
  return *link;
}

void release_communicator(struct communicator *communicator) {
  if (--communicator->users) return;
  forget_shortcuts();
  channel_count -= communicator->channel_count;
  free(communicator->channels);
  free(communicator);
}

void forget_communicator(word handle) {
  struct communicator **link = seek(handle), *communicator = *link;
  if (!communicator) return;
  *link = communicator->next;
  forget_shortcuts();
  release_communicator(communicator);
}

void name_communicator(word handle, uint64_t identity) {
  forget_communicator(handle);
  struct communicator *communicator = find_communicator(handle);
  if (!communicator || layer.mpi.Comm_rank(handle, &communicator->rank) != SUCCESS) return;
  communicator->identity = identity;
  communicator->doubt = SURE;
}

/* A rank that the child leaves out must count it all the same. Its first member tells it from the rest of a split. */
void name_child(word parent_handle, word child) {
  struct communicator *parent = find_communicator(parent_handle);
  if (!parent) return;
  uint64_t identity = combine(parent->identity, parent->children++);
  if (child == layer.abi.null_communicator) return;
  if (parent->doubt == COMMUNICATOR)
    forget_communicator(child);
  else
    name_communicator(child, combine(identity, (uint64_t)world_rank(child, 0)));
}

void doubt_communicators(enum doubt doubt) {
  for (size_t bucket = 0; bucket < BUCKETS; bucket++)
    for (struct communicator *each = buckets[bucket]; each; each = each->next)
      if (!each->doubt) each->doubt = doubt;
}

/* The channel of that name, or the empty place for it. */
static struct channel *seek_channel(const struct communicator *communicator, uint64_t name) {
  for (size_t at = scatter(name);; at++) {
    struct channel *channel = &communicator->channels[at & communicator->last_channel];
    if (channel->name == name || !channel->name) return channel;
  }
}

static bool make_room(struct communicator *communicator) {
  size_t room = communicator->last_channel + 1;
  if (channel_count >= MOST_CHANNELS) return false;
  if (communicator->channel_count < room / 2) return true;
  struct channel *old = communicator->channels, *new = calloc(2 * room, sizeof *new);
  if (!new) return false;
  forget_shortcuts();
  communicator->channels = new;
  communicator->last_channel = 2 * room - 1;
  for (size_t each = 0; each < room; each++)
    if (old[each].name) *seek_channel(communicator, old[each].name) = old[each];
  free(old);
  return true;
}

/* Absent if there is no room for it. */
struct channel *open_channel(struct communicator *communicator, int peer, int tag, bool is_send) {
  uint64_t name = (uint64_t)peer << 33 | (uint64_t)1 << 32 | (uint32_t)tag << 1 | is_send;
  struct channel *channel = seek_channel(communicator, name);
  if (channel->name) return channel;
  /* Room that came later would start a channel's count in the middle. */
  if (communicator->is_full || !make_room(communicator)) {
    communicator->is_full = true;
    return NULL;
  }
  uint64_t from = (uint64_t)(is_send ? communicator->rank : peer), to = (uint64_t)(is_send ? peer : communicator->rank);
  channel = seek_channel(communicator, name);
  uint64_t salt = combine(combine(combine(communicator->identity, from), to), (uint64_t)tag);
  *channel = (struct channel){.name = name, .salt = salt};
  communicator->channel_count++;
  channel_count++;
  return channel;
}

/* Negative for a process outside MPI_COMM_WORLD. */
int world_rank(word communicator, int rank) {
  const struct mpi *mpi = &layer.mpi;
  if (communicator == layer.abi.world) return rank;
  word group = 0, world = 0;
  int is_inter = 0, translated = UNDEFINED;
  mpi->Comm_test_inter(communicator, &is_inter);
  if ((is_inter ? mpi->Comm_remote_group : mpi->Comm_group)(communicator, &group) != SUCCESS) return UNDEFINED;
  if (mpi->Comm_group(layer.abi.world, &world) == SUCCESS) {
    mpi->Group_translate_ranks(handle_at((word)&group, 0), 1, &rank, handle_at((word)&world, 0), &translated);
    mpi->Group_free(&world);
  }
  mpi->Group_free(&group);
  return translated;
}
