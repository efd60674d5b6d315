/* How an entry point is defined.
 *
 * The layer defines both MPI_X and PMPI_X. So it lies beneath any other tool, and beneath the bindings for Fortran and
 * C++, which call one or the other. Where it has nothing to time, it jumps to the library and leaves no frame. */
#pragma once
#include "layer.h"

#define WORDS_1(a) word a
#define WORDS_2(a, ...) word a, WORDS_1(__VA_ARGS__)
#define WORDS_3(a, ...) word a, WORDS_2(__VA_ARGS__)
#define WORDS_4(a, ...) word a, WORDS_3(__VA_ARGS__)
#define WORDS_5(a, ...) word a, WORDS_4(__VA_ARGS__)
#define WORDS_6(a, ...) word a, WORDS_5(__VA_ARGS__)
#define WORDS_7(a, ...) word a, WORDS_6(__VA_ARGS__)
#define WORDS_8(a, ...) word a, WORDS_7(__VA_ARGS__)
#define WORDS_9(a, ...) word a, WORDS_8(__VA_ARGS__)
#define WORDS_10(a, ...) word a, WORDS_9(__VA_ARGS__)
#define WORDS_11(a, ...) word a, WORDS_10(__VA_ARGS__)
#define WORDS_12(a, ...) word a, WORDS_11(__VA_ARGS__)
#define THIRTEENTH(a, b, c, d, e, f, g, h, i, j, k, l, m, ...) m
#define WORDS(...) \
  THIRTEENTH(__VA_ARGS__, WORDS_12, WORDS_11, WORDS_10, WORDS_9, WORDS_8, WORDS_7, WORDS_6, WORDS_5, WORDS_4, WORDS_3, \
             WORDS_2, WORDS_1, )(__VA_ARGS__)

/* The library's function, once it is known, unless another tool is to see the call. */
INLINE void *direct(struct entry *entry, bool is_plain_name) {
  return __atomic_load_n(is_plain_name ? &entry->untooled : &entry->library, __ATOMIC_ACQUIRE);
}

/* whyslow shows a function that is named X.part as X. */
#define NAMED(symbol, name, is_plain_name, repeated, counted, ...) \
  static int symbol##_part(WORDS(__VA_ARGS__)) __asm__(#symbol ".part"); \
  static __attribute__((noinline)) int symbol##_part(WORDS(__VA_ARGS__)) { \
    name##_function *next = direct(&name##_entry, is_plain_name); \
    word caller = (word)__builtin_return_address(0); \
    if (LIKELY(next && (holds(layer.library, caller) || (counted)))) return next(__VA_ARGS__); \
    int result = layer_##name(caller, is_plain_name, __VA_ARGS__); \
    /* Not a jump, so that time in the layer is seen to be in this call. */ \
    __asm__ volatile(""); \
    return result; \
  } \
  EXPORTED int symbol(WORDS(__VA_ARGS__)) { \
    name##_function *next = direct(&name##_entry, is_plain_name); \
    if (!LIKELY(next && !holds(layer.library, (word)__builtin_return_address(0)) && (repeated))) next = symbol##_part; \
    return next(__VA_ARGS__); \
  }

/* `repeated` and then `counted` are tried first, and are true if they have done all that the call needs. Otherwise the
 * body that follows the macro makes the call, through `next`. The library's calls of itself are passed straight on. */
#define ENTRY(name, counted, ...) QUICK_ENTRY(name, false, counted, __VA_ARGS__)
#define QUICK_ENTRY(name, repeated, counted, ...) \
  typedef int name##_function(WORDS(__VA_ARGS__)); \
  static struct entry name##_entry = {.profiling_name = "PMPI_" #name}; \
  INLINE int name##_body(name##_function *next, word caller, WORDS(__VA_ARGS__)); \
  static __attribute__((noinline)) int layer_##name(word caller, bool is_plain_name, WORDS(__VA_ARGS__)) { \
    name##_function *next = __atomic_load_n(&name##_entry.library, __ATOMIC_ACQUIRE); \
    if (!next) next = link_entry(&name##_entry, caller); \
    if (is_plain_name && name##_entry.tool) return ((name##_function *)name##_entry.tool)(__VA_ARGS__); \
    return holds(layer.library, caller) ? next(__VA_ARGS__) : name##_body(next, caller, __VA_ARGS__); \
  } \
  NAMED(MPI_##name, name, true, repeated, counted, __VA_ARGS__) \
  NAMED(PMPI_##name, name, false, repeated, counted, __VA_ARGS__) \
  INLINE int name##_body(name##_function *next, word caller __attribute__((unused)), WORDS(__VA_ARGS__))
