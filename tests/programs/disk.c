/* Flushes every record to the disk. It prints the share of its time that it was blocked, which is the disk's doing. */
#include "common.h"

NAMED void commit_record(int journal) {
  static char record[1 << 16];
  CHECK(pwrite(journal, record, sizeof record, 0) > 0 && fsync(journal) == 0);
}

int main(void) {
  int journal = creat("journal.log", 0644);
  FOR_SECONDS(CLOCK_MONOTONIC, 2.5) commit_record(journal);
  double running_ns, queueing_ns;
  CHECK(fscanf(fopen("/proc/self/schedstat", "r"), "%lf %lf", &running_ns, &queueing_ns) == 2);
  printf("%f\n", 1 - (running_ns + queueing_ns) / 2.5e9);
}
