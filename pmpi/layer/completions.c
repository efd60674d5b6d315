/* The entry points that start, complete and drop requests. */
#include "entry.h"

#define NONE_TRACKED (!LOAD(layer.tracked))

ENTRY(Start, NONE_TRACKED, request) {
  if (layer.is_on && request) start(handle_at(request, 0), caller);
  return next(request);
}

ENTRY(Startall, NONE_TRACKED, count, requests) {
  for (int each = 0; layer.is_on && requests && each < (int)count; each++)
    start(handle_at(requests, (size_t)each), caller);
  return next(count, requests);
}

ENTRY(Cancel, !layer.is_on, request) {
  if (layer.is_on && request) note_cancel(handle_at(request, 0));
  return next(request);
}

ENTRY(Request_free, NONE_TRACKED, request) {
  if (layer.is_on && request) note_free(handle_at(request, 0));
  return next(request);
}

/* The last argument is always `statuses`. `completed` and `indices` are as for `settle`. */
#define COMPLETION(name, waits, request_count, completed, indices, ...) \
  ENTRY(name, NONE_TRACKED, __VA_ARGS__, statuses) { \
    struct completion call; \
    call.count = (int)(request_count); \
    call.requests = requests; \
    call.statuses = statuses; \
    if (!claim(&call, waits)) return next(__VA_ARGS__, statuses); \
    int result = next(__VA_ARGS__, call.statuses); \
    settle(&call, result, result == SUCCESS ? (completed) : 0, (const int *)(indices)); \
    return result; \
  }
#define OUT(pointer) (*(int *)(pointer))

COMPLETION(Wait, true, 1, 1, 0, requests)
COMPLETION(Waitany, true, count, 1, index, count, requests, index)
COMPLETION(Waitsome, true, count, OUT(done), indices, count, requests, done, indices)
COMPLETION(Test, false, 1, OUT(flag) != 0, 0, requests, flag)
COMPLETION(Testall, false, count, OUT(flag) ? (int)count : 0, 0, count, requests, flag)
COMPLETION(Testany, false, count, OUT(flag) != 0, index, count, requests, index, flag)
COMPLETION(Testsome, false, count, OUT(done), indices, count, requests, done, indices)

ENTRY(Waitall, NONE_TRACKED, count, requests, statuses) {
  struct completion call;
  call.count = (int)count;
  call.requests = requests;
  call.statuses = statuses;
  if (!claim(&call, true)) return next(count, requests, statuses);
  int result = next(count, requests, call.statuses);
  word communicator;
  int error = result == SUCCESS && call.statuses != statuses ? hidden_error(&call, &communicator) : SUCCESS;
  settle(&call, result | error, (int)count, NULL);
  if (error == SUCCESS) return result;
  layer.mpi.Comm_call_errhandler(communicator, error);
  return layer.abi.error_in_status;
}
