"""`python -m testbed.simulator --seeds N` runs a campaign; `--replay SEED` tells one seed's story."""

import argparse
import gc
import sys
import time
from dataclasses import asdict
from multiprocessing import Pool

import orjson

from testbed.simulator.campaign import Tally, run_seeds
from testbed.simulator.run import simulate
from testbed.simulator.scenario import draw

_BATCH = 100
_SHOWN = 40


def _replay(seed: int) -> int:
    scenario = draw(seed)
    print(orjson.dumps(asdict(scenario), default=list).decode())
    result = simulate(scenario, print)
    print(f"history {result.fingerprint}: {': '.join(result.violation or ['no violation'])}")
    return int(result.violation is not None)


def _campaign(seeds: range, jobs: int) -> int:
    tally, began = Tally(), time.monotonic()
    with Pool(jobs, gc.set_threshold, (20_000, 20, 50)) as pool:
        for part in pool.imap(run_seeds, (seeds[at : at + _BATCH] for at in range(0, len(seeds), _BATCH))):
            for seed, violation in list(part.violations.items())[: max(0, _SHOWN - len(tally.violations))]:
                print(f"seed {seed}: {violation.guarantee}: {violation.message}", flush=True)
            tally.add(part)
            if tally.runs % 10_000 == 0:
                print(f"{tally.runs} seeds, {len(tally.violations)} violations", file=sys.stderr)
    print("faults:", ", ".join(f"{fault} {count}" for fault, count in sorted(tally.injected.items())))
    print(f"edges taken: {len(tally.edges)}; not taken:", ", ".join(map("/".join, tally.untaken)) or "none")
    print(
        f"{tally.runs} seeds, {tally.starts} pods, {tally.injected.total()} faults, "
        f"{len(tally.violations)} violations, {time.monotonic() - began:.0f} s"
    )
    return int(bool(tally.violations))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m testbed.simulator", description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000, metavar="N", help="how many; default 1000")
    parser.add_argument("--first", type=int, default=0, metavar="SEED", help="default 0")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="processes; default 1")
    parser.add_argument("--replay", type=int, metavar="SEED", help="print all that happens with one seed")
    args = parser.parse_args()
    seeds = range(args.first, args.first + args.seeds)
    sys.exit(_campaign(seeds, args.jobs) if args.replay is None else _replay(args.replay))
