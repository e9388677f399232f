"""What it costs to take batches over loopback. See docs/performance.md."""

import os
import statistics
import sys
from pathlib import Path

from runs import time_loader

from harness import Daemon
from network import TOKEN, certify, port_of

TARGET = 0.7  # Of the local rate.


def run(options, root, scratch):
    certify(scratch, "ca")
    certify(scratch, "daemon", "ca")
    Path(scratch, "tokens").write_text(TOKEN)
    port = ["--listen", "127.0.0.1:0"]
    tls = [*port, "--tls-cert", "daemon.crt", "--tls-key", "daemon.key", "--token-file", "tokens"]
    credentials = {"FEEDLINE_CA_FILE": f"{scratch}/ca.crt", "FEEDLINE_TOKEN": TOKEN}
    ways = {"local": ([], {}), "remote": (port, {}), "remote, TLS": (tls, credentials)}
    arguments = {"root": str(root), "work": "train_uint8", "batch_size": options.batch_size}
    arguments |= {"gpu": False, "epochs": 3, "first_epoch": options.files}

    def measure(flags, variables):
        daemon = Daemon(scratch, "--data-root", root, *flags, cwd=scratch)
        try:
            address = {"FEEDLINE_ADDRESS": port_of(daemon) if flags else daemon.address}
            env = os.environ | address | variables
            return time_loader("feedline", sys.executable, arguments, [daemon.process.pid], env)
        finally:
            daemon.stop()

    rounds = [{way: measure(*how) for way, how in ways.items()} for _ in range(options.rounds)]

    def median(way, key="rate"):
        return statistics.median(results[way][key] for results in rounds)

    print("\nuint8 batches  images/s  CPU us  of local  in the first epoch")
    for way in ways:
        later, first = (median(way, key) / median("local", key) for key in ("rate", "first_rate"))
        print(
            f"{way:13} {median(way):9.0f} {median(way, 'cpu_us'):7.0f} {later:9.2f} {first:19.2f}"
        )
    return {f"remote at {TARGET} of local": median("remote") >= TARGET * median("local")}
