"""Opens an export with another project's reader, and prints what that found as JSON."""

import csv
import json
import sys


def read_tau(folder):
    import hatchet
    import pandas

    # Where threads differ in their call paths, hatchet puts 0 in a column of names, which pandas 3 forbids.
    pandas.options.future.infer_string = False
    frame = hatchet.GraphFrame.from_tau(folder).dataframe.reset_index().dropna(subset="time")
    return [
        {"name": row["node"].frame["name"], "exclusive_s": row["time"] / 1e6, "inclusive_s": row["time (inc)"] / 1e6}
        for row in frame.to_dict("records")
    ]


def read_folded(path):
    import gprof2dot

    with open(path, encoding="utf-8") as file:
        profile = gprof2dot.CollapseParser(file).parse()
    return [
        {"name": function.name, "exclusive_s": function[gprof2dot.SAMPLES] / 1e6}
        for function in profile.functions.values()
    ]


def read_csv(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, strict=True))


if __name__ == "__main__":
    _, kind, export = sys.argv
    json.dump({"tau": read_tau, "folded": read_folded, "csv": read_csv}[kind](export), sys.stdout)
