/* Flushes every record to the disk. It prints the share of its time that it was blocked, which is the disk's doing. */
#include "common.h"

NAMED void commit_record(int journal) {
  static _Alignas(4096) char record[8 << 20];
  CHECK(pwrite(journal, record, sizeof record, 0) > 0 && fsync(journal) == 0);
}

int main(void) {
  int journal = creat("journal.log", 0644);
  fcntl(journal, F_SETFL, O_DIRECT); /* Where it works, no time goes to copying. */
  FOR_SECONDS(CLOCK_MONOTONIC, 2.5) commit_record(journal);
  double running_ns, queueing_ns;
  CHECK(fscanf(fopen("/proc/self/schedstat", "r"), "%lf %lf", &running_ns, &queueing_ns) == 2);
  printf("%f\n", 1 - (running_ns + queueing_ns) / 2.5e9);
}
