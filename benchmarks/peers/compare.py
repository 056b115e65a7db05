#!/usr/bin/env python3
"""Times twingrad's workloads and the peers in one run, and prints the speed-ups as Markdown.

Eager execution stands against the fastest eager peer, and a compiled step against the fastest
peer of any kind. Run install.sh first, and nothing else meanwhile.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from chart import speedup_chart

PEERS = Path(os.environ.get("TWINGRAD_PEERS", "~/.cache/twingrad-peers")).expanduser()
ENVIRONMENTS = {
    "torch": "torch",
    "torch_sparse": "torch",
    "torch_compile": "torch",
    "torch_scatter": "scatter",
    "jax": "jax",
}
MODES = ("eager", "compiled")

# Unless malloc keeps its memory and uses huge pages, as twingrad does, the peers mostly wait for
# page faults. Inductor needs a compiler.
PEER_SETTINGS = {
    "GLIBC_TUNABLES": ":".join(
        f"glibc.malloc.{name}={value}"
        for name, value in (
            ("mmap_max", 0),
            ("trim_threshold", 1 << 34),
            ("arena_max", 1),
            ("hugetlb", 1),
        )
    ),
    "CXX": "g++",
}
# Of a checksum, relative to the result's norm.
TOLERANCE = 2e-3


@dataclass
class Timing:
    workload: str
    mode: str
    engine: str
    microseconds: float
    checksums: list[float]
    norms: list[float] = field(default_factory=list)

    def confirms(self, other: "Timing") -> bool:
        return len(self.checksums) == len(other.checksums) and all(
            abs(a - b) <= TOLERANCE * norm
            for a, b, norm in zip(self.checksums, other.checksums, self.norms, strict=True)
        )


def printed_by(command: Sequence[object], settings: dict[str, str]) -> str:
    done = subprocess.run(
        [str(word) for word in command],
        env=os.environ | settings,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        sys.exit(f"{done.stderr}{command[0]} ended with status {done.returncode}")
    return done.stdout


def time_peers(names: Sequence[str], threads: int) -> Iterator[Timing]:
    script = Path(__file__).with_name("time_peer.py")
    programs: list[list[object]] = [
        [PEERS / home / "bin/python", "-B", script, peer] for peer, home in ENVIRONMENTS.items()
    ]
    programs.append([PEERS / "libtorch_peer"])
    for program in programs:
        for line in printed_by([*program, threads, *names], PEER_SETTINGS).splitlines():
            if line.startswith("{"):
                yield Timing(**json.loads(line))


def time_twingrad(program: Path, names: Sequence[str], threads: int) -> Iterator[Timing]:
    options = {
        "filter": f"^({'|'.join(names)})/",
        "format": "json",
        "repetitions": 5,
        "min_time": 0.2,
    }
    flags = [f"--benchmark_{name}={value}" for name, value in options.items()]
    report = json.loads(printed_by([program, *flags], {"TWINGRAD_NUM_THREADS": str(threads)}))
    repetitions = defaultdict(list)
    for run in report["benchmarks"]:
        if run["run_type"] == "iteration":
            repetitions[run["name"]].append(run)
    for name, runs in repetitions.items():
        workload, mode = name.split("/")
        count = sum(key.startswith("checksum") for key in runs[0])
        checksums = [runs[0][f"checksum{i}"] for i in range(count)]
        yield Timing(
            workload, mode, "twingrad", statistics.median(r["real_time"] for r in runs), checksums
        )


def fastest(timings: Sequence[Timing], workload: str, modes: Sequence[str]) -> Timing:
    return min(
        (t for t in timings if t.workload == workload and t.mode in modes),
        key=lambda t: t.microseconds,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the built twingrad_workloads")
    parser.add_argument("workloads", nargs="*", help="by default, all")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=1, help="each side keeps its best")
    parser.add_argument("--chart", type=Path, help="also draw the speed-ups in this SVG file")
    args = parser.parse_args()
    listed = printed_by([args.program, "--benchmark_list_tests"], {}).split()
    known = [name.removesuffix("/eager") for name in listed if name.endswith("/eager")]
    names = args.workloads or known
    if not set(names) <= set(known):
        parser.error(f"the workloads are {', '.join(known)}")
    cpus = sorted(os.sched_getaffinity(0))
    if args.rounds < 1 or not 1 <= args.threads <= len(cpus):
        parser.error(f"--rounds must be 1 or more, and --threads 1 to {len(cpus)}")
    os.sched_setaffinity(0, cpus[: args.threads])

    theirs: list[Timing] = []
    ours: list[Timing] = []
    for _ in range(args.rounds):
        theirs += time_peers(names, args.threads)
        ours += time_twingrad(args.program, names, args.threads)

    print("| Workload | Fastest eager peer, µs | Eager µs | Speed-up ", end="")
    print("| Fastest peer, µs | Compiled µs | Speed-up |")
    print("|---|---|--:|--:|---|--:|--:|")
    speedups: dict[str, list[float]] = defaultdict(list)
    for name in names:
        cells = [f"`{name}`"]
        for k, mode in enumerate(MODES):
            peer, own = fastest(theirs, name, MODES[: k + 1]), fastest(ours, name, [mode])
            if not peer.confirms(own):
                sys.exit(f"the checksums differ:\n{own}\n{peer}")
            speedups[name].append(peer.microseconds / own.microseconds)
            cells += [
                f"{peer.engine.split()[0]} {peer.microseconds:.0f}",
                f"{own.microseconds:.0f}",
                f"{speedups[name][-1]:.2f}",
            ]
        print(f"| {' | '.join(cells)} |")
    print(f"\nPeers: {', '.join(sorted({t.engine for t in theirs}))}.")
    if args.chart:
        args.chart.write_text(speedup_chart(speedups, MODES), encoding="utf-8")


if __name__ == "__main__":
    main()
