"""Time our code and its peers in one run, and print each figure that the docs quote."""

import subprocess
from contextlib import suppress
from time import perf_counter, sleep

import psutil


def seconds(function, rounds=1):
    times = []
    for _ in range(rounds):
        started = perf_counter()
        function()
        times.append(perf_counter() - started)
    return min(times)


def speed_up(benchmark, ours, peers, rounds=2, peer_rounds=1):
    """Return how many times faster `ours` is than the fastest of the named `peers`."""
    benchmark.pedantic(ours, rounds=rounds)
    theirs = {name: seconds(peer, peer_rounds) for name, peer in peers.items()}
    ratio = min(theirs.values()) / benchmark.stats["min"]
    note(benchmark, ours=benchmark.stats["min"], **theirs, ratio=ratio)
    return ratio


def note(benchmark, **figures):
    benchmark.extra_info.update(figures)
    print(benchmark.name, *(f"{name}={value:.4g}" for name, value in figures.items()))


def peak_gigabytes(arguments):
    """Run a command, and return the most memory that its processes held together."""
    peak = 0
    with psutil.Popen(list(map(str, arguments)), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
            sleep(0.5)
    assert process.returncode == 0
    return peak / 1e9
