"""Turns saved timings into the manual's table and chart: `python -m benchmarks.report RESULTS.json... --chart F`."""

from __future__ import annotations

import json
from pathlib import Path
from statistics import geometric_mean, median

import click
from matplotlib import rc_context
from matplotlib.figure import Figure

PEER_STYLES = {
    "NumPy": ("s", "#7f7f7f"),
    "CuPy": ("s", "#7f7f7f"),
    "PyTorch": ("^", "#e69f00"),
    "torch.compile": ("D", "#cc79a7"),
    "deterministic PyTorch": ("v", "#e69f00"),
}


def ratio(case: dict) -> float:
    return case["copy"] / case["kgen"]


def lead(case: dict, peer: str | None = None) -> float:
    """How many times faster kgen is than a peer, or than the fastest."""
    return (case["peers"][peer] if peer else min(case["peers"].values())) / case["as peers"]


def shared_peers(cases: list[dict]) -> list[str]:
    """Those that ran every case."""
    return [peer for peer in cases[0]["peers"] if all(peer in case["peers"] for case in cases)]


def row(case: dict) -> str:
    leads = "".join(f"  {lead(case, peer):5.2f}x {peer}" for peer in case["peers"])
    return f"{case['name']:38}{case['bytes'] / case['kgen'] / 1e9:7.1f} GB/s  copy ratio {ratio(case):.2f}{leads}"


def summary(cases: list[dict]) -> str:
    text = f"copy ratio {geometric_mean(map(ratio, cases)):.2f}, worst {min(map(ratio, cases)):.2f}"
    if peers := shared_peers(cases):
        text += f"; {geometric_mean(map(lead, cases)):.2f}x the fastest peer, worst {min(map(lead, cases)):.2f}x; "
        text += ", ".join(f"{geometric_mean(lead(case, peer) for case in cases):.2f}x {peer}" for peer in peers)
        pace = geometric_mean(case["kgen"] / case["as peers"] for case in cases)
        text += f"; on the peers' kind of array, {pace:.3f} of the speed on OpenCL arrays"
    return text


def table(runs: list[dict]) -> str:
    lines = [
        "| Device | Copy, GB/s | Suite | Copy ratio | Worst | Against the fastest peer | Worst | Against each peer |",
        "|---|---|---|---|---|---|---|---|",
    ]
    for run in runs:
        for suite, cases in run["suites"].items():
            peers = shared_peers(cases)
            each = (f"{geometric_mean(lead(case, peer) for case in cases):.1f}x {peer}" for peer in peers)
            cells = [
                run["device"],
                f"{median(case['bytes'] / case['copy'] for case in cases) / 1e9:,.0f}",
                suite,
                *(f"{mean(map(ratio, cases)):.2f}" for mean in (geometric_mean, min)),
                *(f"{mean(map(lead, cases)):.2f}x" for mean in (geometric_mean, min)),
                ", ".join(each),
            ]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def draw(runs: list[dict], path: Path) -> None:
    """A panel for each device: every case as a bar for kgen, and a mark for each peer."""
    suites = {suite: cases for run in runs for suite, cases in run["suites"].items()}
    names = [(suite, case["name"]) for suite, cases in suites.items() for case in cases]
    figure = Figure(figsize=(3 + 3.4 * len(runs), 1.4 + 0.19 * len(names)), layout="constrained")
    for panel, run in zip(figure.subplots(1, len(runs), sharey=True, squeeze=False)[0], runs):
        cases = {names.index((suite, case["name"])): case for suite in run["suites"] for case in run["suites"][suite]}
        panel.barh(list(cases), list(map(ratio, cases.values())), height=0.7, color="#56b4e9", label="kgen")
        for peer in dict.fromkeys(peer for case in cases.values() for peer in case["peers"]):
            marker, colour = PEER_STYLES[peer]
            speeds = {at: case["copy"] / case["peers"][peer] for at, case in cases.items() if peer in case["peers"]}
            panel.scatter(
                list(speeds.values()),
                list(speeds),
                s=12,
                marker=marker,
                color=colour,
                edgecolors="black",
                linewidths=0.3,
                label=peer,
                zorder=3,
            )
        first = 0
        for suite, members in suites.items():
            panel.axhline(first - 0.5, color="black", linewidth=0.5)
            label = suite if suite in run["suites"] else f"{suite}: not measured"
            panel.text(1.39, first + 0.6, label, ha="right", fontsize=8, style="italic")
            first += len(members)
        panel.axvline(1, color="black", linewidth=0.8, linestyle="--")
        panel.set(xlim=(0, 1.4), ylim=(len(names) - 0.5, -0.5))
        panel.set_yticks(range(len(names)), [name for _, name in names])
        panel.set_xlabel("copy ratio", fontsize=8)
        panel.set_title(run["device"].replace(" (", "\n("), fontsize=9, pad=30)
        panel.tick_params(labelsize=7)
        panel.legend(
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            ncols=3,
            fontsize=7,
            frameon=False,
            columnspacing=0.6,
            handletextpad=0.2,
        )
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "kgen"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--chart", type=click.Path(path_type=Path), help="Draw every case into this picture.")
def main(files: tuple[Path, ...], chart: Path | None) -> None:
    runs = [json.loads(file.read_text()) for file in files]
    click.echo(table(runs))
    if chart:
        draw(runs, chart)


if __name__ == "__main__":
    main()
