/* Journals RECORDS records, and flushes them to the disk in batches that are far too small. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Volatile, or the compiler would take it for a constant. */
volatile int batch_size = 1;

static uint64_t make_record(uint64_t seed) {
    for (int round = 0; round < 8000; round++) seed = (seed ^ seed >> 29) * 0x9e3779b97f4a7c15 + 1;
    return seed;
}

int main(int argc, char **argv) {
    int journal = open("journal.log", O_WRONLY | O_CREAT | O_TRUNC, 0644);
    if (argc != 2 || journal < 0) return fputs("usage: journal RECORDS, in a folder that can be written\n", stderr), 2;
    uint64_t record = 0;
    for (long left = atol(argv[1]), unflushed = 0; left > 0; left--) {
        record = make_record(record);
        if (write(journal, &record, sizeof record) < 0) return perror("write"), 1;
        if (++unflushed >= batch_size || left == 1) {
            if (fdatasync(journal) < 0) return perror("fdatasync"), 1;
            unflushed = 0;
        }
    }
    printf("last record %016lx\n", record);
}
