"""Rewrites the marked tables of the manual and the README from the JSON of `fftctl bench`.

A cell for which no report has a figure stays as it is, so the runs may be partial.
"""

import argparse
import json
import math
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

Report = dict[str, Any]
# Cells by the label of their row and the head of their column.
Table = dict[str, dict[str, str]]

ROOT = Path(__file__).resolve().parent.parent
MARKED = re.compile(r"(<!-- (\w+) -->\n)(.*?)(<!-- end -->)", re.DOTALL)
UNITS = {
    "us": "µs",
    "ms": "ms",
    "gsps": "GS/s",
    "gbps": "Gbit/s",
    "second": "frames/s",
    "mib": "MiB",
    "percent": "%",
}
# The beginnings of the cases in each table. All others go into "targets".
CASES_IN = {
    "ordinary": ("write", "python", "spectrum", "cpu", "two-cores-python"),
    "latency": ("shm-latency", "shm-paced", "shm-after", "lowest"),
    "tcp": ("tcp", "bare", "two-cores-fftd"),
    "jobs": ("job-",),
    "ends": ("udp", "record", "step", "card-rows"),
}

# A label, what fftd is held against, and the labels of the targets.
HEADLINES = [
    (
        "Python `fft` of one block: any array / with `empty` and `out=`",
        "CuPy",
        ["fft of a block against CuPy", "fft of a block with out="],
    ),
    (
        "the same for 1,024 blocks",
        "SciPy on all cores",
        ["fft of 1,024 blocks against SciPy", "fft of 1,024 blocks with out="],
    ),
    ("Python `welch` of 2^26 samples", "CuPy", ["welch against CuPy"]),
    ("`fftctl spectrum` of a cached 3 GiB file, start-up included", "", ["spectrum of 3 GiB, start to exit"]),
    ("C++ `write`: one block there and back", "a copy and a CUDA graph", ["write, round trip p50"]),
    ("C++ `write`: complex / averaged spectra", "four threads' copy", ["write, complex", "write, averaged"]),
    (
        "the same over TCP, one stream",
        "bare ZeroMQ with 8 clients",
        ["write over TCP, complex", "write over TCP, averaged"],
    ),
    (
        "a ring filled in place: one block there and back, single / double precision",
        "a CUDA graph",
        ["shm round trip p50, single", "shm round trip p50, double"],
    ),
    (
        "the same with `latency: lowest`",
        "a CUDA graph",
        ["lowest p50, single", "lowest p50, double"],
    ),
    (
        "a ring filled in place: complex spectra, single / double",
        "a bare cuFFT pipeline",
        ["shm complex, single", "shm complex, double"],
    ),
    ("a ring filled in place: averaged spectra", "a bare cuFFT pipeline", ["shm averaged psd"]),
    (
        "8,000-byte VITA 49 packets on one socket into averaged spectra, none lost",
        "a bare socket",
        ["UDP, one socket"],
    ),
    ("the same on four sockets", "", ["UDP, four sockets"]),
]

PACE_HEADS = ("back to back", "1 ms", "10 ms", "300 ms")
# The case for each of those paces.
PACES = {
    "a CUDA graph, single precision": (
        "floor-latency-single",
        "floor-paced",
        "floor-after-10ms",
        "floor-after-300ms",
    ),
    "default settings": ("shm-latency-single", "shm-after-1ms", "shm-after-10ms", "shm-after-300ms"),
    "`latency: lowest`": tuple(f"lowest-single-{pause}ms" for pause in (0, 1, 10, 300)),
    "`latency: lowest`, double precision": tuple(f"lowest-double-{pause}ms" for pause in (0, 1, 10, 300)),
}

# For each table, figures that have no aim: a label, a case and a figure.
DETAILS = {
    "targets": [("complex rows, 3/2/1 `buffers`", "buffers", "rate_gsps")],
    "ordinary": [
        ("copy floor, one thread", "floor-copy", "one_thread_gsps"),
        ("socket floor, round trip", "floor-socket-complex", "p50_us"),
        ("socket floor, averaged", "floor-socket-averaged", "rate_gsps"),
        ("socket floor, complex", "floor-socket-complex", "rate_gsps"),
    ],
    "latency": [],
    "tcp": [
        ("CURVE, 1 client", "tcp-curve", "one_client_gsps"),
        ("echo's round trip", "bare-echo", "p50_us"),
    ],
    "jobs": [
        (f"CuPy with pinned arrays: {job}", f"job-cupy-{job}", "pinned_gsps")
        for job in ("stokes", "cross", "kurtosis", "bursts", "tune", "channels", "match", "radar")
    ],
    "ends": [("datagram floor, four sockets", "udp-floor-four", "rate_gbps")],
}


def number(value: float) -> str:
    """Three significant digits, or two below 1, but no fewer than the whole part."""
    if 0 < abs(value) < 0.1:
        return f"{value:.{1 - math.floor(math.log10(abs(value)))}f}"
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"


def unit_of(figure: str) -> str:
    return UNITS.get(figure.rpartition("_")[2], "")


def labelled(label: str, figure: str) -> str:
    return ", ".join(filter(None, [label, unit_of(figure)]))


def host_of(report: Report) -> str:
    if report["backend"] == "cpu":
        return f"{report['cores']} cores"
    return str(report["device"]).removeprefix("NVIDIA ").split(",")[0].split()[0]


def values(report: Report, case: str, figure: str) -> list[float]:
    """A case's figure, or that of each of its points. A case that failed has none."""
    found = report["cases"].get(case, {})
    sets = [] if "error" in found else [found.get("figures", {}), *found.get("points", [])]
    return [each[figure] for each in sets if figure in each]


def target_cell(target: dict[str, Any] | None) -> str:
    if target is None or target["met"] is None:
        return ""
    text = "/".join(number(target[key]) for key in ("measured", "floor") if target[key] is not None)
    return text if target["met"] else f"**{text}**"


def aim_of(target: dict[str, Any]) -> str:
    bound = f"≤{target['at_most']:g}" if "at_most" in target else f"≥{target['at_least']:g}"
    return bound + ("" if target["floor"] is None else "x")


def judged(reports: list[Report]) -> list[tuple[str, dict[str, Any]]]:
    """Each target that has a verdict, with its host."""
    pairs = ((host_of(report), target) for report in reports for target in report["targets"])
    return [(host, target) for host, target in pairs if target["met"] is not None]


def table_for(case: str) -> str:
    return next((name for name, starts in CASES_IN.items() if case.startswith(starts)), "targets")


def verdicts_table(name: str, reports: list[Report]) -> Table:
    table: Table = {}
    for host, target in judged(reports):
        if table_for(target["case"]) == name:
            row = table.setdefault(labelled(target["label"], target["figure"]), {})
            row |= {host: target_cell(target), "aim": aim_of(target)}
    for report in reports:
        for label, case, figure in DETAILS[name]:
            if found := values(report, case, figure):
                table.setdefault(labelled(label, figure), {})[host_of(report)] = "/".join(map(number, found))
    return table


def sizes_table(reports: list[Report]) -> Table:
    """Every other size of the sweep."""
    table: Table = {}
    for report in reports:
        sweep = zip(
            *(values(report, "size-sweep", key) for key in ("size", "p50_us", "rate_gsps")), strict=True
        )
        for size, *pair in list(sweep)[::2]:
            table.setdefault(f"{size:,}", {})[f"{host_of(report)}: µs, GS/s"] = ", ".join(map(number, pair))
    return table


def paces_table(reports: list[Report]) -> Table:
    table: Table = {}
    for report in reports:
        for label, cases in PACES.items():
            for pace, case in zip(PACE_HEADS, cases, strict=True):
                if found := values(report, case, "p50_us"):
                    table.setdefault(f"{host_of(report)}: {label}", {})[pace] = number(found[0])
    return table


def rounded(targets: list[dict[str, Any]], key: str) -> str:
    """The targets' figures with their unit. A floor that they share stands once."""
    found = [target[key] for target in targets]
    unit = unit_of(targets[0]["figure"])
    if unit == "µs" and min(found) >= 2000:
        found, unit = [value / 1000 for value in found], "ms"
    kept = dict.fromkeys(found) if key == "floor" else found
    return " / ".join(f"{value:,.{0 if value >= 10 else 1}f}" for value in kept) + f" {unit}"


def headline_table(reports: list[Report]) -> Table:
    table: Table = {label: {} for label, _, _ in HEADLINES}
    for report in reports:
        by_label = {target["label"]: target for _, target in judged([report])}
        for label, floor, wanted in HEADLINES:
            if by_label.keys() >= set(wanted):
                targets = [by_label[each] for each in wanted]
                beside = floor and f"{floor}: {rounded(targets, 'floor')}"
                table[label] = {
                    "fftd": rounded(targets, "measured"),
                    "beside it": beside,
                    "on": host_of(report),
                }
    return table


TABLES: dict[str, Callable[[list[Report]], Table]] = {
    **{name: partial(verdicts_table, name) for name in DETAILS},
    "sizes": sizes_table,
    "paces": paces_table,
    "headline": headline_table,
}


def updated(markdown: str, new: Table) -> str:
    """Puts the new cells into a table in Markdown. `new` gives the order of the rows if it names them all."""
    (corner, *heads), _, *lines = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in markdown.splitlines()
    )
    old = {label: dict(zip(heads, cells, strict=True)) for label, *cells in lines}
    rows = {
        label: old.get(label, {}) | new.get(label, {})
        for label in (new if new.keys() >= old.keys() else old | new)
    }
    heads = sorted(
        dict.fromkeys([*heads, *(head for row in rows.values() for head in row)]),
        key=lambda head: head == "aim",
    )

    def line(cells: list[str]) -> str:
        return "|" + "".join(f" {cell} |" if cell else " |" for cell in cells) + "\n"

    body = (line([label, *(row.get(head, "") for head in heads)]) for label, row in rows.items() if row)
    return line([corner, *heads]) + "|---" * (1 + len(heads)) + "|\n" + "".join(body)


def rewritten(page: Path, reports: list[Report]) -> str:
    return MARKED.sub(
        lambda found: found[1] + updated(found[3], TABLES[found[2]](reports)) + found[4], page.read_text()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="+", type=Path, help="a column for each host; a later figure wins")
    parser.add_argument("--page", action="append", type=Path, help="rewrite this page instead")
    arguments = parser.parse_args()
    pages = arguments.page or [ROOT / "docs/performance.md", ROOT / "README.md"]
    try:
        reports = [json.loads(path.read_text()) for path in arguments.reports]
        texts = {page: rewritten(page, reports) for page in pages}
    except (OSError, ValueError) as error:
        parser.error(str(error))
    for page, text in texts.items():
        page.write_text(text)


if __name__ == "__main__":
    main()
