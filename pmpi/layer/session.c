/* A rank's time at the board, from MPI_Init to MPI_Finalize. Any failure leaves the layer off, in silence. */
#include "layer.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define THREAD_MULTIPLE 3
#define LONGEST_VERSION 8192
#define SPINS 200
#define YIELDS 2000
#define ALLOWANCE_AFTER_HALVING 32

struct layer layer;
static shared *occupancy;
static atomic_flag lock = ATOMIC_FLAG_INIT;

/* The program has its own copy of any of the library's variables that it names. */
static word variable(const char *name, word library) {
  void *address = dlsym(RTLD_DEFAULT, name);
  return (word)(address ? address : find_symbol(name, library));
}

static bool learn_abi(word library) {
  static char version[LONGEST_VERSION];
  int length, (*get_version)(char *, int *) = find_symbol("PMPI_Get_library_version", library);
  /* Either family can also be built for the standard ABI, which is neither's own. */
  Dl_info info;
  if (!dladdr((void *)library, &info) || strstr(info.dli_fname, "libmpi_abi")) return false;
  if (!get_version || get_version(version, &length) != SUCCESS) return false;
  if (strstr(version, "Open MPI")) {
    layer.abi = (struct abi){
        .handle_mask = UINTPTR_MAX, .handle_bytes = sizeof(word), .status_bytes = 16 + sizeof(size_t), .source_at = 0,
        .any_source = -1, .no_process = -2, .no_status = 0, .error_in_status = 18,
        .world = variable("ompi_mpi_comm_world", library), .self = variable("ompi_mpi_comm_self", library),
        .null_communicator = variable("ompi_mpi_comm_null", library), .byte = variable("ompi_mpi_byte", library)};
  } else if (strstr(version, "MPICH")) {
    layer.abi = (struct abi){
        .handle_mask = UINT32_MAX, .handle_bytes = 4, .status_bytes = 20, .source_at = 2,
        .any_source = -2, .no_process = -1, .no_status = 1,
        .world = 0x44000000, .self = 0x44000001, .null_communicator = 0x04000000, .byte = 0x4c00010d};
  }
#define FIND(name) (layer.mpi.name = find_symbol("PMPI_" #name, library))
  return layer.abi.world && layer.abi.self && layer.abi.null_communicator && layer.abi.byte && FIND(Comm_rank) &&
         FIND(Comm_test_inter) && FIND(Comm_group) && FIND(Comm_remote_group) && FIND(Group_free) &&
         FIND(Group_translate_ranks) && FIND(Type_size_x) && FIND(Get_elements_x) && FIND(Test_cancelled) &&
         FIND(Query_thread) && FIND(Comm_call_errhandler);
}

/* The address is "/proc/PID/fd/N NAME". On another host, or once whyslow has gone, that path may be anything. */
static int open_board(void) {
  const char *address = getenv("WHYSLOW_MESSAGES"), *name = address ? strchr(address, ' ') : NULL;
  char path[64] = "", target[128] = "";
  if (!name || (size_t)(name - address) >= sizeof path) return -1;
  memcpy(path, address, (size_t)(name++ - address));
  if (readlink(path, target, sizeof target - 1) < 0 || strncmp(target, "/memfd:", 7) || !strstr(target, name)) return -1;
  return open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

static void *map(int board, uint64_t offset, size_t bytes) {
  void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, board, (off_t)offset);
  return memory == MAP_FAILED ? NULL : memory;
}

static void report(enum trouble trouble) { atomic_fetch_or(&layer.header->troubles, trouble); }

static bool take_seat(int board) {
  struct header *header = layer.header;
  layer.ring_length = LOAD(header->ring_length);
  size_t bytes = BLOCK_BYTES + layer.ring_length * sizeof(struct record);
  for (uint64_t index = 0; index < LOAD(header->seats) && index < MOST_SEATS; index++) {
    uint64_t expected = FREE;
    if (!atomic_compare_exchange_strong(&header->occupancy[index], &expected, CLAIMED)) continue;
    occupancy = &header->occupancy[index];
    layer.seat = map(board, BLOCK_BYTES + index * bytes, bytes);
    if (!layer.seat) atomic_store(occupancy, FREE);
    break;
  }
  return layer.seat;
}

static void switch_on(void) {
  struct seat *seat = layer.seat;
  const struct orders *orders = &layer.header->for_newcomers;
  int level = THREAD_MULTIPLE;
  layer.mpi.Query_thread(&level);
  layer.mpi.Comm_rank(layer.abi.world, &layer.rank);
  layer.has_threads = level == THREAD_MULTIPLE;
  layer.sampling = (enum sampling)LOAD(layer.header->sampling);
  for (const char *letter = getenv("PMIX_NAMESPACE"); letter && *letter; letter++)
    layer.job = combine(layer.job, (uint64_t)*letter);
  STORE(seat->rank, (uint64_t)layer.rank);
  STORE(seat->pid, (uint64_t)getpid());
  STORE(seat->orders.mask, LOAD(orders->mask));
  STORE(seat->orders.allowance, LOAD(orders->allowance));
  STORE(seat->orders.period_ns, LOAD(orders->period_ns));
  atomic_store(occupancy, TAKEN);
  layer.is_on = true;
  name_communicator(layer.abi.world, 1);
  name_communicator(layer.abi.self, combine(2, (uint64_t)layer.rank));
}

void join(word library, word caller) {
  int board = layer.header ? -1 : open_board();
  if (board < 0) return;
  layer.header = map(board, 0, BLOCK_BYTES);
  if (layer.header && LOAD(layer.header->version) == BOARD_VERSION) {
    if (!learn_abi(library)) {
      report(UNKNOWN_MPI);
    } else if (!take_seat(board)) {
      report(NO_SEAT);
    } else {
      survey_code(library, caller);
      switch_on();
    }
  }
  close(board);
}

void depart(void) {
  layer.is_on = false;
  forget_shortcuts();
  if (layer.seat && occupancy) atomic_store(occupancy, LEFT);
  occupancy = NULL;
}

void give_up(void) {
  layer.is_on = false;
  forget_shortcuts();
  report(GAVE_UP);
}

bool enter(void) {
  for (int tries = 0; layer.is_on; tries++) {
    if (!layer.has_threads || !atomic_flag_test_and_set_explicit(&lock, memory_order_acquire)) return true;
    if (tries > SPINS + YIELDS) give_up();
    if (tries > SPINS) sched_yield();
  }
  return false;
}

void leave(void) { atomic_flag_clear_explicit(&lock, memory_order_release); }

uint64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* A sudden burst of messages must not be timed at the rate that suited the lull before it. */
static void brake(struct orders *orders) {
  uint64_t allowance = LOAD(orders->allowance);
  if (!allowance) STORE(orders->mask, LOAD(orders->mask) << 1 | 1);
  STORE(orders->allowance, allowance ? allowance - 1 : ALLOWANCE_AFTER_HALVING);
}

void publish(const struct record *record) {
  struct seat *seat = layer.seat;
  uint64_t written = LOAD(seat->written);
  if (written - atomic_load_explicit(&seat->read, memory_order_acquire) < layer.ring_length) {
    ((struct record *)((char *)seat + BLOCK_BYTES))[written % layer.ring_length] = *record;
    atomic_store_explicit(&seat->written, written + 1, memory_order_release);
    if (layer.sampling == RANDOM || layer.sampling == COUNTER) brake(&seat->orders);
    return;
  }
  /* whyslow is behind, or has gone. */
  STORE(seat->orders.mask, DORMANT);
  if (record->kind & 1) {
    ADD(seat->dormant_sends, record->weight);
    ADD(seat->dormant_bytes, record->weight * record->bytes);
  }
}
