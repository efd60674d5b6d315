"""Does the kind of work that its argument names, until it is stopped."""

import multiprocessing
import os
import sys
import threading
import time
import zlib

NOISE = os.urandom(1 << 18)


def count_up():
    total = 0
    for number in range(300_000):
        total += number * number % 7  # hot
    return total


def await_reply():
    time.sleep(0.02)  # asleep


def squeeze():
    zlib.compress(NOISE)


def transform():
    import numpy

    numpy.sort(numpy.sin(numpy.arange(500_000.0)))


def repeat(work):
    while not os.path.exists("stop"):
        work()


def side_by_side(kind):
    workers = [kind(target=repeat, args=[count_up]) for _ in range(2)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]


if __name__ == "__main__":
    kinds = {"threads": threading.Thread, "processes": multiprocessing.Process}
    side_by_side(kinds[sys.argv[1]]) if sys.argv[1] in kinds else repeat(globals()[sys.argv[1]])
