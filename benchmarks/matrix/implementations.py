"""This package and its peers on one cell, as subprocesses or as Python calls to time."""

import json
from functools import partial

from benchmarks.matrix import peers
from benchmarks.timing import COMMAND, Process
from outlier_pipeline import Pipeline

PIPELINE = "ours"
_ARGUMENTS = {
    "locked": ["spec.yaml", "--lock", "spec.lock.json"],
    "report": ["spec.yaml", "--report", "out.html"],
    "diff": ["diff", "spec.yaml", "other.yaml"],
    "suggest": ["suggest", "in.csv"],
    "schema": ["schema"],
}


def build_processes(cell, frame, directory):
    def get_location(name):
        if cell.format == "db":
            return {"database": f"sqlite:///{name}.db", "table": "t"}
        return f"{name}.{cell.format}"

    peers.write_frame(frame, directory / f"in.{cell.format}", **cell.write_options)
    spec = {"input": get_location("in"), "output": get_location("out"), "rules": cell.rules}
    other = spec | {"rules": [cell.rules[0] | {"threshold": 2}]}
    for name, content in {"spec.yaml": spec, "other.yaml": other, "rules.json": cell.rules}.items():
        (directory / name).write_text(json.dumps(content))
    if cell.command == "locked":
        Process(directory, COMMAND, "fit", "spec.yaml")()
    arguments = _ARGUMENTS.get(cell.command, [cell.command, "spec.yaml"])
    return {PIPELINE: Process(directory, COMMAND, *arguments)} | {
        peer: Process.from_module(directory, peers.__name__, peer, cell.format, cell.command)
        for peer in cell.peers
    }


def build_calls(cell, frame, _directory):
    pipeline = Pipeline.from_dict({"rules": cell.rules})
    pipeline = pipeline.fit(frame) if cell.command == "locked" else pipeline
    data = frame.to_pandas() if cell.format == "pandas" else frame

    def run_pipeline():
        if cell.command == "fit":
            return pipeline.fit(data)
        result = pipeline.run(data)
        return result.summary if cell.command == "check" else (result.cleaned, result.audit)

    def build_peer_call(peer):
        peer_frame = frame.to_pandas() if peer == "feature-engine" else frame
        return partial(peers.run_peer, peer, peer_frame, cell.rules, cell.command)

    return {PIPELINE: run_pipeline} | {peer: build_peer_call(peer) for peer in cell.peers}


INTERFACES = {"command": build_processes, "python": build_calls}
