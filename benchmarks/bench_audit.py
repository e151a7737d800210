"""Audits from file to printed findings, against a bare pandas.read_csv. The target 0.167 is six times its time."""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

import causal_rl as cr
from benchmarks import continuous
from benchmarks.bench_logs import make_table, scratch, write_csv
from benchmarks.harness import COMMAND, Case, shell

NFL = Path(__file__).parent.parent / "examples" / "nfl_2018_series.csv"
NFL_STATE = "down,yards_to_go"


def nfl_series(rows):
    """Series drawn with replacement from the NFL log: very short episodes, and text actions."""
    plays = pd.read_csv(NFL)
    first = np.flatnonzero(plays.step == 0)
    drawn = np.random.default_rng(0).integers(len(first), size=round(rows * len(first) / len(plays)))
    lengths = np.diff(first, append=len(plays))[drawn]
    places = np.arange(lengths.sum()) + np.repeat(first[drawn] - (lengths.cumsum() - lengths), lengths)
    return plays.iloc[places].assign(episode=np.repeat(np.arange(len(drawn)), lengths))


def played(mdp, rows, horizon, seed=0):
    """About so many rows of a policy that is greedy seven times in ten, with flags as 0 and 1."""
    policy = cr.epsilon_greedy(cr.solve(mdp).q, 0.3)
    length = len(cr.sample(mdp, policy, 1000, horizon)) / 1000
    frame = cr.sample(mdp, policy, round(rows / length), horizon, seed).to_frame()
    return frame.astype({"terminated": "int8", "truncated": "int8"})


def taxi(rows, seed=0):
    return played(cr.from_gymnasium("Taxi-v4", is_rainy=True), rows, 200, seed)


def with_text_labels(frame):
    return frame.assign(**{name: name[-5:] + "-" + frame[name].astype(str) for name in LABELLED})


LABELLED = ("episode", "state", "next_state", "action")
SHAPES = {
    "NFL series": (nfl_series, NFL_STATE, 1.0),
    "rainy Taxi": (taxi, "state", 1.0),
    "rainy Taxi, text labels": (lambda rows: with_text_labels(taxi(rows)), "state", 1.0),
    "episodes of 2,000 steps": (lambda rows: played(cr.domains.random_mdp(20, 3), rows, 2000), "state", 0.9),
    "50,000 states": (lambda rows: played(cr.domains.random_mdp(50_000, 3, successors=3), rows, 20), "state", 0.9),
    "pure noise, 500 states": (lambda rows: make_table("numbers", rows).to_pandas(), "state", 1.0),
}


def audited(path, state, discount, history="auto"):
    return str(cr.audit(cr.read_logs(path, state=state.split(",")), 3, discount=discount, history=history))


def from_csv(folder):
    for name, (make, state, discount) in SHAPES.items():
        for rows in (1_000_000, 10_000_000):
            path = write_csv(pa.Table.from_pandas(make(rows), preserve_index=False), folder / "log.csv")
            size, target = f"{name}, {rows:,} rows", 1 / 6 if rows == 10_000_000 else None
            peer = {"pandas.read_csv": partial(pd.read_csv, path)}
            yield Case("audit a CSV", size, partial(audited, path, state, discount), peer, target)
            if target and name == "rainy Taxi":
                yield Case('audit a CSV, history="none"', size, partial(audited, path, state, discount, "none"), peer)
            if target:
                command = shell(COMMAND, "audit", path, "--state", state, "--discount", discount)
                peer = {
                    "pandas.read_csv": shell(sys.executable, "-c", f"import pandas; pandas.read_csv({str(path)!r})")
                }
                yield Case("audit a CSV", size, command, peer, target, interface="command")


def from_parquet(folder):
    """A hundred parts of a million rows, under a cap of 4 GB on the address space."""
    for part in range(100):
        frame = taxi(1_000_000, seed=part)
        (folder / f"{part // 10}").mkdir(exist_ok=True)
        frame.assign(episode=frame.episode + part * 1_000_000).to_parquet(folder / f"{part // 10}" / f"{part}.parquet")

    def rounded(data):
        return json.loads(json.dumps(data), parse_float=lambda text: float(f"{float(text):.7g}"))

    yield Case(
        "audit Parquet parts, streamed",
        "rainy Taxi, 10,000,000 rows",
        lambda: cr.audit(cr.scan_logs(folder / "0")).to_dict(),
        {"the same in memory": lambda: cr.audit(cr.read_logs(folder / "0")).to_dict()},
        agree=lambda streamed, whole: rounded(streamed) == rounded(whole),
    )
    capped = shell("prlimit", f"--as={4 * 10**9}", COMMAND, "audit", folder)
    yield Case("audit Parquet parts, 4 GB cap", "rainy Taxi, 100,000,000 rows", capped, interface="command")


def everyday(folder):
    logs, size = cr.read_logs(NFL, state=NFL_STATE.split(",")), "the NFL log"
    yield Case("estimate", size, partial(cr.estimate, logs, ["pass", "run", "run"]))
    yield Case("audit, as text", size, lambda: str(cr.audit(logs)))
    yield Case("audit, as HTML", size, lambda: cr.audit(logs).to_html())
    yield Case("audit", size, shell(COMMAND, "audit", NFL, "--state", NFL_STATE), interface="command")
    page = shell(COMMAND, "audit", NFL, "--state", NFL_STATE, "--html", folder / "report.html")
    yield Case("audit --html", size, page, interface="command")
    rides = cr.read_logs(taxi(200_000))
    for horizon in (2, 4, 20):
        yield Case("audit, as text", f"rainy Taxi, 6^{horizon} plans", lambda k=horizon: str(cr.audit(rides, k)))
    for episodes in (1000, 10_000):
        measured = cr.read_logs(continuous.log(episodes, 0), state=continuous.STATE)
        yield Case("audit by regression", f"{episodes:,} episodes", lambda m=measured: str(cr.audit(m, then="stop")))


def cases():
    folder = Path(scratch().name)
    yield from everyday(folder)
    yield from from_csv(folder)
    (folder / "parts").mkdir()
    yield from from_parquet(folder / "parts")
