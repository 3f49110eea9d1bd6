"""Time every detector, action, format, command and unusual table shape against its fastest peer.

    python -m benchmarks.matrix [CELL...] [--rows N...] [--rounds N] [--only command|python]

Each cell is timed as a whole process and, where it applies, as a Python call on a frame. A time
is the median of the rounds after a warm-up. `growth` times ten times the rows, groups, rules and
columns. Needs GNU time and the extras `benchmarks` and `databases`.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.matrix import growth
from benchmarks.matrix.cells import CELLS
from benchmarks.matrix.implementations import INTERFACES, PIPELINE
from benchmarks.timing import measure_median_seconds

GROWTH = "growth"


def time_cell(cell, row_count, options, *, skip_peers=False):
    """Yield, per interface of `cell`: its name, the row count, and each implementation's time."""
    frame = cell.table(min(row_count, cell.max_rows or row_count))
    for interface in [
        interface for interface in cell.interfaces if options.only in (None, interface)
    ]:
        with tempfile.TemporaryDirectory() as directory:
            implementations = INTERFACES[interface](cell, frame, Path(directory))
            names = [PIPELINE] if skip_peers else implementations
            times = {
                name: measure_median_seconds(implementations[name], options.rounds)
                for name in names
            }
        yield interface, frame.height, times


def print_cells(names, options):
    print("| Cell | Rows | Through | Ours, s | Fastest peer | Peer, s | Peer ÷ ours | Others, s |")
    print("|---|--:|---|--:|---|--:|--:|---|")
    for name in names:
        for row_count in options.rows:
            for interface, height, times in time_cell(CELLS[name], row_count, options):
                seconds, peer = times.pop(PIPELINE), min(times, key=times.get, default=None)
                comparison = (
                    f"{peer} | {times[peer]:.3g} | {times[peer] / seconds:.2f}" if peer else "| |"
                )
                others = ", ".join(
                    f"{label} {s:.3g}" for label, s in times.items() if label != peer
                )
                case = f"{name} | {height:,} | {interface}"
                line = f"| {case} | {seconds:.3g} | {comparison} | {others} |"
                print(line, flush=True)


def print_growth(options):
    print("\n| Ten times the | From | Through | Before, s | After, s | Ratio |")
    print("|---|--:|---|--:|--:|--:|")
    for dimension, pair in growth.build_pairs(max(options.rows)).items():
        small, large = (
            list(time_cell(cell, row_count, options, skip_peers=True))
            for _, cell, row_count in pair
        )
        for (interface, _, before), (_, _, after) in zip(small, large, strict=True):
            start, end = before[PIPELINE], after[PIPELINE]
            times = f"{start:.3g} | {end:.3g} | {end / start:.1f}"
            print(f"| {dimension} | {pair[0][0]:,} | {interface} | {times} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cells", nargs="*", metavar="CELL", help=", ".join([*CELLS, GROWTH]))
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 2_000_000])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=list(INTERFACES))
    options = parser.parse_args()
    selected = options.cells or [*CELLS, GROWTH]
    if unknown := set(selected) - {*CELLS, GROWTH}:
        parser.error(f"no cell named {', '.join(unknown)}")
    if names := [name for name in selected if name != GROWTH]:
        print_cells(names, options)
    if GROWTH in selected:
        print_growth(options)


if __name__ == "__main__":
    main()
