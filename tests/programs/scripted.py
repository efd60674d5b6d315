"""Does the kind of work that its argument names, until it is stopped."""

import multiprocessing
import os
import sys
import threading
import time
import zlib

TABLE_LOCK = threading.Lock()
NOISE = os.urandom(1 << 18)


def count_up():
    total = 0
    for number in range(300_000):
        total += number * number % 7  # hot
    return total


def await_reply():
    time.sleep(0.02)  # asleep


def hold_table():
    with TABLE_LOCK:
        await_reply()
    time.sleep(0.001)


def squeeze():
    zlib.compress(NOISE)


def transform():
    import numpy

    numpy.sort(numpy.sin(numpy.arange(500_000.0)))


def repeat(work):
    while not os.path.exists("stop"):
        work()


def side_by_side(kind, work):
    workers = [kind(target=repeat, args=[work]) for _ in range(2)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]


if __name__ == "__main__":
    kinds = {"threads": threading.Thread, "processes": multiprocessing.Process}
    work = globals()[sys.argv[1]]
    side_by_side(kinds[sys.argv[2]], work) if sys.argv[2:] else repeat(work)
