/* Flushes every record to the disk for so many seconds. It prints the share of them that the disk kept it blocked. */
#include "common.h"

NAMED void commit_record(int journal) {
  static _Alignas(4096) char record[8 << 20];
  CHECK(pwrite(journal, record, sizeof record, 0) > 0 && fsync(journal) == 0);
}

int main(int argc, char **argv) {
  CHECK(argc == 2);
  int journal = creat("journal.log", 0644);
  fcntl(journal, F_SETFL, O_DIRECT); /* Where it works, no time goes to copying. */
  FOR_SECONDS(CLOCK_MONOTONIC, atof(argv[1])) commit_record(journal);
  double running_ns, queueing_ns;
  CHECK(fscanf(fopen("/proc/self/schedstat", "r"), "%lf %lf", &running_ns, &queueing_ns) == 2);
  printf("%f\n", 1 - (running_ns + queueing_ns) / 1e9 / atof(argv[1]));
}
