"""Runs rimegate and Node-RED on the same work, turn about. Needs Linux, Python 3.11 and mosquitto.

    python -m bench.peers load|drain|outage-kill|kill GATEWAY... [options]

A GATEWAY is rimegate, node-red (plain flow, no storage), node-red-outbox (SQLite store and
forward, a message per uplink) or node-red-batched (the same, 300 readings per message).
Each run starts two private brokers on 127.0.0.1 and checks every reading at the far end.
Prints each gateway's medians (for losses, its worst run), and the first one's ratio to each of the others.
"""

import argparse
import contextlib
import statistics
import tempfile
from pathlib import Path

from tabulate import tabulate

from bench.peers.run import NODE_RED, Run


def main():
    p = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    p.add_argument("test", choices=["load", "drain", "outage-kill", "kill"])
    p.add_argument("gateways", nargs="+", choices=["rimegate", *NODE_RED], metavar="GATEWAY")
    p.add_argument(
        "--rimegate",
        default=str(Path(".venv/default/bin/rimegate").absolute()),
        help="the command, as a name on PATH or an absolute path",
    )
    p.add_argument("--node-modules", default=".venv/peers/node_modules", help="holds node-red and better-sqlite3")
    p.add_argument("-n", type=int, default=21000, help="uplinks in the burst or fault test")
    p.add_argument("--paced", type=int, default=300, help="uplinks in the load test's paced phase")
    p.add_argument("--rate", type=float, default=100, help="uplinks per second, when paced and in fault tests")
    p.add_argument("--inflight", type=int, default=1000, help="broker window (mosquitto's default is 20)")
    p.add_argument("--quiet", type=float, default=4, help="seconds of silence that end a phase")
    p.add_argument("--runs", type=int, default=3)
    p.add_argument("--verbose", action="store_true", help="show the end of the gateway's log")
    args = p.parse_args()
    runs = {name: [] for name in args.gateways}
    for name in args.gateways * args.runs:
        with tempfile.TemporaryDirectory() as folder, contextlib.closing(Run(args, name, folder)) as run:
            runs[name].append(run.go())
    worst = {"lost", "wrong", "dead_letters_missing"}  # one bad run must show
    first, *peers = runs
    rows = []
    for key in runs[first][0]:
        ours, *theirs = ((max if key in worst else statistics.median)(r[key] for r in runs[name]) for name in runs)
        rows.append([key, ours, *theirs, *(ours / each if each else None for each in theirs)])
    print(tabulate(rows, [args.test, *runs, *(f"ratio to {name}" for name in peers)], floatfmt=".6g"))


if __name__ == "__main__":
    main()
