"""The experiments' figures. A band or a bar is one standard error to each side of the mean."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from causal_rl.experiments.bias import ESTIMATES
from causal_rl.experiments.results import Result

# Colours that stay apart for colour-blind readers. Q-learning is dashed, since other curves cover it.
_STYLES: dict[str, dict[str, Any]] = {
    "q": {"color": "#000000", "linestyle": (0, (3, 3)), "zorder": 3, "linewidth": 1.1},
    "conditional": {"color": "#D55E00"},
    "causal": {"color": "#0072B2"},
    "causal-exact": {"color": "#CC79A7"},
    "projected": {"color": "#009E73"},
}
_MEASURES = {"return": "Return of the greedy policy", "estimate": "The agent's own estimate"}


def figures_of(result: Result) -> dict[str, Figure]:
    """The figures, by the ending of their file names."""
    data = result.data
    if result.experiment == "4.1":
        return {"": _scatter(data), "-bias": _bias_bars(result.summary)}
    if result.experiment == "4.2":
        shares = data.assign(**{name: 100 * data[name] / data["optimum"] for name in (*_MEASURES, "optimum")})
        unit = "% of the optimum"
        return {"": _by_lookahead(shares, unit), "-curves": _curves(shares, "lookahead", unit, share_y="row")}
    return {"": _curves(data, "wind", "discounted", share_y="col")} if result.experiment == "4.3" else {}


def _panels(rows: int, columns: int, width: float, height: float, **sharing: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(max(width * columns, 7.5), height * rows + 0.4), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, **sharing)
    for panel in panels.flat:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(color="0.93")
        panel.set_axisbelow(True)
    return figure, panels


def _legend(figure: Figure, panel: Any) -> None:
    figure.legend(*panel.get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False)


def _bands(panel: Any, data: Any, x: str, y: str, **marks: Any) -> None:
    panel.axhline(data["optimum"].mean(), color="0.75", linewidth=3, zorder=1, label="optimum")
    for agent, style in _STYLES.items():
        runs = data[data["agent"] == agent].groupby(x)[y]
        mean, error = runs.mean(), runs.sem()
        panel.plot(mean.index, mean, label=agent, **style, **marks)
        panel.fill_between(mean.index, mean - error, mean + error, color=style["color"], alpha=0.2, linewidth=0)


def _curves(data: Any, varied: str, unit: str, share_y: str) -> Figure:
    groups = list(data.groupby(varied))
    figure, panels = _panels(2, len(groups), 2.7, 2.9, sharex=True, sharey=share_y)
    for row, (measure, title) in zip(panels, _MEASURES.items(), strict=True):
        row[0].set_ylabel(f"{title}\n({unit})")
        for panel, (_, part) in zip(row, groups, strict=True):
            _bands(panel, part, "step", measure)
    for top, bottom, (value, _) in zip(*panels, groups, strict=True):
        top.set_title(f"{varied} {value:g}")
        bottom.set_xlabel("Steps")
        bottom.xaxis.set_major_formatter(EngFormatter(sep=""))
        # A curve that is flat up to rounding would otherwise fill the panel with that rounding.
        low, high = top.get_ylim()
        top.set_ylim(min(low, high - 2) - 0.5, high + 0.5)
    _legend(figure, panels[0, 0])
    return figure


def _by_lookahead(data: Any, unit: str) -> Figure:
    last = data[data["step"] == data["step"].max()]
    figure, panels = _panels(1, 2, 4.8, 3.4)
    for panel, (measure, title) in zip(panels[0], _MEASURES.items(), strict=True):
        _bands(panel, last, "lookahead", measure, marker="o", markersize=3)
        panel.set(title=title, xlabel="Lookahead", ylabel=unit, xticks=last["lookahead"].unique())
    _legend(figure, panels[0, 0])
    return figure


def _scatter(data: Any) -> Figure:
    groups = list(data.groupby("mdp"))
    figure, panels = _panels(2, len(groups), 2.7, 2.7, sharex="col", sharey="col")
    for row, estimate in zip(panels, ESTIMATES, strict=True):
        row[0].set_ylabel(f"{estimate.title()} estimate")
        for panel, (number, part) in zip(row, groups, strict=True):
            colour, middle = _STYLES[estimate]["color"], part["realised"].mean()
            panel.scatter(part["realised"], part[estimate], s=5, color=colour, alpha=0.3, linewidths=0)
            panel.locator_params(nbins=5, integer=True)
            panel.axline((middle, middle), slope=1, color="black", linewidth=1, label="no bias")
            panel.axline((middle, part[estimate].mean()), slope=1, color="0.3", linestyle="--", label="mean bias")
            panel.set(**({"title": f"MDP {number}"} if estimate == ESTIMATES[0] else {"xlabel": "Realised return"}))
    _legend(figure, panels[0, 0])
    return figure


def _bias_bars(summary: Any) -> Figure:
    figure, panels = _panels(1, 1, 6, 3.2)
    panel = panels[0, 0]
    for shift, estimate in zip((-0.2, 0.2), ESTIMATES, strict=True):
        part = summary[summary["estimate"] == estimate]
        places, colour = np.arange(len(part)), _STYLES[estimate]["color"]
        panel.bar(places + shift, part["bias"], 0.4, yerr=part["bias_se"], color=colour, capsize=3, label=estimate)
        panel.set_xticks(places, part["mdp"])
    panel.axhline(0, color="black", linewidth=1)
    panel.set(xlabel="MDP", ylabel="Expected minus realised return")
    _legend(figure, panel)
    return figure
