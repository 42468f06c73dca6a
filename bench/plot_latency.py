"""Draws latency against the pace and against offered load, from the JSON of `fftctl bench`."""

import argparse
import json
import math
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure  # type: ignore[import-not-found, unused-ignore]
from matplotlib.ticker import LogLocator, NullFormatter  # type: ignore[import-not-found, unused-ignore]
from write_figures import PACE_HEADS, PACES, values


def draw_paces(axes: Any, report: dict[str, Any]) -> None:
    styles = [("grey", "o--"), ("tab:orange", "o-"), ("tab:green", "o-"), ("tab:green", "s:")]
    for (label, cases), (colour, style) in zip(PACES.items(), styles, strict=True):
        times = [(values(report, case, "p50_us") or [math.nan])[0] for case in cases]
        axes.plot(PACE_HEADS, times, style, color=colour, label=label.replace("`", ""))
    axes.set(xlabel="time between blocks", ylabel="round trip, p50 (µs)", ylim=(0, None))
    axes.legend(loc="upper left")


def draw(report: dict[str, Any]) -> Any:
    curve = report["cases"]["load-curve"]
    points = curve["points"]
    offered = [point["offered_gsps"] for point in points]

    figure = Figure(figsize=(11, 4.8), layout="constrained")
    figure.suptitle(f"64K ci24 blocks over shared memory\n{report['device']}", fontsize=11, parse_math=False)
    panels = figure.subplot_mosaic([["paces", "latency"], ["paces", "drops"]], height_ratios=[4, 1])
    draw_paces(panels["paces"], report)
    latency, drops = panels["latency"], panels["drops"]
    latency.sharex(drops)
    for percentile in ("p99", "p50"):
        latency.plot(offered, [point[f"{percentile}_us"] for point in points], "o-", label=percentile)
    if floor := report["cases"].get("floor-latency-single", {}).get("figures"):
        latency.axhline(floor["p50_us"], color="grey", linestyle="--", label="latency floor")
    latency.axvline(curve["figures"]["capacity_gsps"], color="grey", linestyle=":", label="unpaced rate")
    latency.set(yscale="log", ylabel="round trip from scheduled send (µs)")
    latency.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    latency.yaxis.set_major_formatter("{x:,.0f}")
    latency.yaxis.set_minor_formatter(NullFormatter())
    latency.legend()

    dropped = [point["dropped_percent"] for point in points]
    drops.plot(offered, dropped, "o-", color="tab:red", clip_on=False)
    drops.set(
        xlabel="offered load (GS/s)", ylabel="dropped (%)", xlim=(0, None), ylim=(0, 1.2 * max(1, *dropped))
    )
    for axes in panels.values():
        axes.grid(alpha=0.3)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path, help="what `fftctl bench -o` wrote")
    parser.add_argument("picture", type=Path, help="a .png or .svg file")
    arguments = parser.parse_args()
    try:
        report = json.loads(arguments.report.read_text())
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {arguments.report}: {error}")
    curve = report.get("cases", {}).get("load-curve", {})
    if "points" not in curve or "error" in curve:
        parser.error(f"{arguments.report} has no finished load-curve; run `fftctl bench --only load-curve`")
    draw(report).savefig(arguments.picture, dpi=130)


if __name__ == "__main__":
    main()
