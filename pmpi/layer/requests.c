/* The requests that are followed to their completion: persistent ones, sampled ones, and those with no number yet. */
#include "layer.h"

#include <stdlib.h>

#define BUCKETS 4096

static struct operation *buckets[BUCKETS];

static struct operation **bucket_of(word request) { return &buckets[scatter(request) % BUCKETS]; }

void track(struct operation *operation, word request) {
  operation->request = request;
  operation->next = *bucket_of(request);
  *bucket_of(request) = operation;
  ADD(layer.tracked, 1);
}

void untrack(struct operation *operation) {
  struct operation **link = bucket_of(operation->request);
  while (*link != operation) link = &(*link)->next;
  *link = operation->next;
  STORE(layer.tracked, LOAD(layer.tracked) - 1);
}

/* Several may have one handle: sends that were complete at once share it, and another thread may have been given it anew. */
struct operation *find_request(word request, bool is_active) {
  struct operation *each = *bucket_of(request);
  while (each && (each->request != request || each->is_active != is_active || each->is_claimed)) each = each->next;
  return each;
}

/* A request that has its number may leave a gap, and one that is not followed may be in any communicator. */
void note_cancel(word request) {
  if (!enter()) return;
  struct operation *operation = find_request(request, true);
  if (operation) operation->may_be_cancelled = true;
  if (!operation || operation->is_numbered) doubt_communicators(CANCELLED);
  leave();
}

void note_free(word request) {
  if (!enter()) return;
  struct operation *operation = find_request(request, true);
  if (operation || (operation = find_request(request, false))) {
    operation->is_persistent = false;
    if (operation->is_active && operation->is_send) {
      operation->doubt = CANCELLED;
      finish(operation, 0, 0);
    } else if (operation->is_active && !operation->is_numbered) {
      abandon(operation);
    } else {
      discard(operation);
    }
  }
  leave();
}

static bool make_room(struct completion *call) {
  size_t count = (size_t)call->count;
  status_room *statuses = call->few_statuses;
  call->operations = call->few_operations;
  call->allocated = NULL;
  if (count > FEW_REQUESTS) {
    if (!(call->allocated = malloc(count * (sizeof(status_room) + sizeof *call->operations)))) return give_up(), false;
    statuses = call->allocated;
    call->operations = (struct operation **)(statuses + count);
  }
  if (call->statuses == layer.abi.no_status) call->statuses = (word)statuses;
  return true;
}

bool claim(struct completion *call, bool waits) {
  if (call->count <= 0 || !call->requests || !enter()) return false;
  size_t first = 0, count = (size_t)call->count;
  while (first < count && !find_request(handle_at(call->requests, first), true)) first++;
  bool has_any = first < count && make_room(call), is_any_timed = false;
  for (size_t each = 0; has_any && each < count; each++) {
    struct operation *operation = each < first ? NULL : find_request(handle_at(call->requests, each), true);
    if ((call->operations[each] = operation)) {
      operation->is_claimed = true;
      is_any_timed |= is_timed(operation);
    }
  }
  leave();
  call->began_ns = waits && is_any_timed ? now_ns() : 0;
  return has_any;
}

static int by_posting(const void *left, const void *right) {
  uint64_t a = (*(struct operation *const *)left)->serial, b = (*(struct operation *const *)right)->serial;
  return (a > b) - (a < b);
}

/* Moves the completed operations to the front, lets go of the others, and returns how many there are. */
static size_t gather(struct completion *call, int count, const int *indices) {
  for (int each = 0; each < count; each++) {
    int index = indices ? indices[each] : each;
    if (index >= 0 && index < call->count && call->operations[index])
      call->operations[index]->status = (const int *)(call->statuses + (size_t)each * layer.abi.status_bytes);
  }
  size_t done = 0;
  for (int each = 0; each < call->count; each++) {
    struct operation *operation = call->operations[each];
    if (operation && operation->status) call->operations[done++] = operation;
    if (operation) operation->is_claimed = false;
  }
  return done;
}

int hidden_error(const struct completion *call, word *communicator) {
  int error = SUCCESS;
  if (!layer.abi.error_in_status || !enter()) return error;
  for (size_t each = 0; each < (size_t)call->count && error == SUCCESS; each++) {
    const struct operation *operation = call->operations[each];
    if (!operation || !operation->is_persistent) continue;
    error = ((const int *)(call->statuses + each * layer.abi.status_bytes))[layer.abi.source_at + 2];
    *communicator = operation->communicator->handle;
  }
  leave();
  return error;
}

void settle(struct completion *call, int result, int count, const int *indices) {
  if (enter()) {
    if (result == SUCCESS) {
      size_t done = gather(call, count, indices);
      uint64_t done_ns = done > 1 && call->began_ns ? now_ns() : 0;
      if (done > 1) qsort(call->operations, done, sizeof *call->operations, by_posting);
      for (size_t each = 0; each < done; each++) finish(call->operations[each], call->began_ns, done_ns);
    } else {
      for (int each = 0; each < call->count; each++)
        if (call->operations[each]) abandon(call->operations[each]);
    }
    leave();
  }
  free(call->allocated);
}
