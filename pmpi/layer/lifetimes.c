/* The entry points that begin and end MPI, communicators and types. */
#include "entry.h"

ENTRY(Init, false, count, arguments) {
  int result = next(count, arguments);
  if (result == SUCCESS) join((word)next, caller);
  return result;
}

ENTRY(Init_thread, false, count, arguments, required, provided) {
  int result = next(count, arguments, required, provided);
  if (result == SUCCESS) join((word)next, caller);
  return result;
}

/* It has no arguments, and takes no harm from being passed one. */
ENTRY(Finalize, false, nothing) {
  int result = next(nothing);
  depart();
  return result;
}

/* Each is collective over `parent`. */
#define CONSTRUCTOR(name, ...) \
  ENTRY(name, !layer.is_on, __VA_ARGS__, child) { \
    int result = next(__VA_ARGS__, child); \
    if (result == SUCCESS && enter()) { \
      name_child(handle(parent), handle_at(child, 0)); \
      leave(); \
    } \
    return result; \
  }
CONSTRUCTOR(Comm_dup, parent)
CONSTRUCTOR(Comm_dup_with_info, parent, info)
CONSTRUCTOR(Comm_create, parent, group)
CONSTRUCTOR(Comm_split, parent, colour, key)
CONSTRUCTOR(Comm_split_type, parent, kind, key, info)
CONSTRUCTOR(Cart_create, parent, count, dimensions, periods, reorder)
CONSTRUCTOR(Cart_sub, parent, kept)
CONSTRUCTOR(Graph_create, parent, count, index, edges, reorder)
CONSTRUCTOR(Dist_graph_create, parent, count, sources, degrees, destinations, weights, info, reorder)
CONSTRUCTOR(Dist_graph_create_adjacent, parent, ins, sources, in_weights, outs, destinations, out_weights, info, reorder)

static void forget_type(word type __attribute__((unused))) { forget_shortcuts(); }

/* The handle is forgotten first, since another thread may be given it as soon as it is free. */
#define DESTRUCTOR(name, forget) \
  ENTRY(name, !layer.is_on, object) { \
    if (object && enter()) { \
      forget(handle_at(object, 0)); \
      leave(); \
    } \
    return next(object); \
  }
DESTRUCTOR(Comm_free, forget_communicator)
DESTRUCTOR(Comm_disconnect, forget_communicator)
DESTRUCTOR(Type_free, forget_type)
