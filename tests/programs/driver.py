"""Uses the Python module as its manual does."""

import pathlib

import whyslow


def refusal(attempt):
    try:
        attempt()
    except whyslow.Error as error:
        return str(error)
    raise AssertionError("it was not refused")


with whyslow.run(["./tunable"], options=["-o", "run", "--budget", "10"]) as search:
    kinds = []
    for event in search:
        kinds.append(event["event"])
        if event["event"] == "finding" and kinds.count("finding") == 1:
            search.steer("threshold 20")
            assert "did you mean" in refusal(lambda: search.steer("purne cpu"))
            with whyslow.attach(search.pid) as second:
                second.steer("leave")
            assert second.report()["attached"]
            pathlib.Path("stop").touch()

assert search.wait() == 0 and kinds[-1] == "end" and {"experiment", "measurement", "command"} <= set(kinds), kinds
assert search.report()["summary"]["threshold"] == 0.2
assert [row["command"] for row in search.rows("commands")] == ["threshold 20%"]
assert "status 125" in refusal(lambda: whyslow.run(["true"], options=["--budget", "0"]))
assert "status 127" in refusal(lambda: whyslow.run(["./absent"]))
