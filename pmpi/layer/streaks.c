#include "streaks.h"

struct streaks streaks;

void end_streak(struct streak *streak) {
  if (!streak->channel) return;
  uint64_t counted = streak->length - streak->left;
  streak->channel->count += counted;
  if (streak == &streaks.send) count_sends(counted, counted * streaks.bytes, streaks.mask);
  *streak = (struct streak){0};
}

void begin_streak(const struct operation *operation, struct payload payload, struct channel *channel) {
  const struct communicator *communicator = operation->communicator;
  struct streak *streak = streak_of(operation->is_send);
  end_streak(streak);
  bool is_held_up = !operation->is_send && communicator->oldest;
  if (is_held_up || channel->mask == DORMANT || channel->chosen <= channel->count) return;
  if (streaks.communicator != communicator->handle || streaks.mask != channel->mask) end_streak(streak_of(!operation->is_send));
  streaks.communicator = communicator->handle;
  streaks.mask = channel->mask;
  uint64_t length = channel->chosen - channel->count;
  *streak = (struct streak){operation->peer, operation->tag, length, length, channel};
  if (operation->is_send) {
    streaks.payload = (struct payload){payload.count, handle(payload.type)};
    streaks.bytes = operation->record.bytes;
  }
}
