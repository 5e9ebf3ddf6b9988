"""From each released version of a stored format to the next. Files on disk are never rewritten."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

Record = dict[str, Any]

# What stands in the place of a setting that an older version did not hold. It matches any value.
NOT_RECORDED = "not recorded"

# Settings that version 2 added, with the values that give what version 1 did.
_ADDED_DESIGN = {"standardise": False, "split": False, "split_m": 1.0, "split_ratios": False}
_ADDED_REGIMEN = {"noise": 0.0}


def _run_2(record: Record) -> Record:
    """The model's design leaves the recipe, and what later became a setting gets its old value."""
    settings, data = record["settings"], dict(record["data"])
    recipe, model = settings["recipe"] | _ADDED_REGIMEN, settings["model"]
    shaping = ("dropout", "conv_dropout", "logit_dropout", "logit_power", "centre")
    design = {name: recipe.pop(name) for name in (*shaping, "rnl_weights", "rnl_speed", "rnl_m")}
    if recipe["shift"] is None:
        sides = data["shape"]
        if len(sides) == 3 and sides[0] in (1, 3) and sides[2] > 4:
            sides = sides[1:]
        recipe["shift"] = min(sides[:2]) // 14 if len(sides) in (2, 3) else 0
    own = {"name": model["own"], "options": model["options"]} if "own" in model else None
    if own:
        model = {name: model[name] for name in ("shapes", "initial_weights")}
        model |= dict.fromkeys(("computation", "in_training"), NOT_RECORDED)
    else:
        model = model | design | _ADDED_DESIGN
    parts: Record = {"task": "classification", "loss": None, "optimiser": None, "metrics": {}}
    data |= {"dtype": "float32", "label": ["label"], "target_scaling": None}
    settings = settings | parts | {"model": model, "recipe": recipe}
    return record | {"settings": settings, "data": data, "own_model": own}


def _result_2(record: Record) -> Record:
    return record | {"test_metrics": {"accuracy": record["test_accuracy"]}}


def _table_2(record: Record) -> Record:
    """Version 1 named its data, and kept the fingerprint in each run's folder."""
    recipe = record["recipe"] | _ADDED_DESIGN | _ADDED_REGIMEN
    settings = {"model": record["model"], "hidden": record["hidden"], "recipe": recipe}
    return record | {"settings": settings | {"data": NOT_RECORDED}}


def _sweep_2(record: Record) -> Record:
    """The first gains of a user's code become its probe, and the rows show their float type."""
    networks = {}
    for at, network in record["settings"]["networks"].items():
        networks[at] = network = dict(network) | {"computation": NOT_RECORDED}
        if gains := network.pop("first_gains", None):
            probe = np.nan_to_num(list(map(float, gains)), nan=0.5, posinf=1.5).tolist()
            network["computation"] = {"traced_by": NOT_RECORDED, "probe": probe}
            for part in ("network", "inputs", "noise"):
                network.pop(part, None)
    means = np.nan_to_num([row["mean"] for point in record["points"] for row in point])
    x64 = bool(np.any(means != means.astype(np.float32))) if means.size else NOT_RECORDED
    return record | {"settings": record["settings"] | {"networks": networks, "x64": x64}}


def _queue_2(record: Record) -> Record:
    """The times that were used move out of the settings. The network is not known, so no job
    matches, and the results stay."""
    used = {name: record["settings"][name] for name in ("duration", "burn_in")}
    return record | used | {"settings": record["settings"] | {"network": None}}


def _certify_2(record: Record) -> Record:
    """What was certified joins the settings."""
    radii = [row["radius"] for row in record["rows"]]
    added = {"radii": radii, "examples": record["examples"], "test_data": NOT_RECORDED}
    return record | {"settings": record["settings"] | added}


def _classifier_2(record: Record) -> Record:
    return record | {"scaling": [0.0, 1.0]}


def _classifier_3(record: Record) -> Record:
    """The file describes a network of blocks, whose readout is on y and not on z and |z|."""
    arrays, blocks = dict(record["arrays"]), []
    for number, about in enumerate(record["blocks"]):
        stored: Record = {"array": f"block_{number}"}
        block: Record = {"kind": "block", "offsets": None if number else {"array": "offsets"}}
        if about["kind"] == "windows":
            side, _, channels, _ = arrays[stored["array"]].shape
            tile = -(-(np.array(about["image"]) - side + 1) // about["grid"])
            windows = {"image": [*about["image"], channels], "side": side, "tiles": about["grid"]}
            windows |= {"kind": "windows", "tile": tile.tolist()}
            block["weights"] = {"kind": "convolution", "filters": stored, "windows": windows}
            arrays["pooling"] = np.sqrt(tile.prod()) * np.eye(np.prod(about["grid"]))
            block["pooling"] = {"kind": "pooling", "weights": {"array": "pooling"}}
            block["pooling"]["tile_size"] = int(tile.prod())
        elif about["kind"] == "matrix":
            block["weights"] = {"kind": "matrix", "values": stored}
        else:
            options = {"transform": about["kind"], "width": about["width"]}
            block["weights"] = {"kind": "transform", "signs": stored, **options}
        blocks.append(block)
    linear, absolute = arrays["linear"].astype(float), arrays["absolute"].astype(float)
    arrays["readout"] = np.hstack([absolute + linear, absolute - linear])
    arrays["centre"], arrays["scale"] = (np.ravel(a).astype(float) for a in record["scaling"])
    network = {name: {"array": name} for name in ("centre", "scale")} | {"kind": "network"}
    model = {"network": network | {"blocks": blocks}, "readouts": [{"array": "readout"}]}
    model["intercept"] = {"array": "intercept"}
    settings = record["settings"] | {"standardise": False, "filters": "random"}
    settings["train_weights"] = False
    if bernoulli := re.fullmatch(r"Bernoulli\(p=([\d.e-]+)\)", settings["weights"]):
        settings["weights"] = {"family": "Bernoulli", "p": float(bernoulli[1])}
    return record | {"arrays": arrays, "model": model, "settings": settings, "sharpness": None}


def _certify_3(record: Record) -> Record:
    """Earlier versions kept the random blocks."""
    return record | {"settings": record["settings"] | {"train_weights": False, "epochs": 10}}


def _sweep_3(record: Record) -> Record:
    """A point that was under way starts again, since its sums lack the newer quantities.

    Its samples are fixed by their indices, so it ends with the same values.
    """
    return record | {"done": 0, "summaries": None}


# A format's version is one more than the number of its migrations.
_MIGRATIONS: dict[str, list[Callable[[Record], Record]]] = {
    "run": [_run_2],
    "result": [_result_2],
    "table": [_table_2],
    "sweep": [_sweep_2, _sweep_3],
    "queue": [_queue_2],
    "certify": [_certify_2, _certify_3],
    "classifier": [_classifier_2, _classifier_3],
}


def current_version(kind: str) -> int:
    return len(_MIGRATIONS.get(kind, ())) + 1


def migrate(kind: str, record: Record) -> Record:
    for step in _MIGRATIONS.get(kind, [])[record["format_version"] - 1 :]:
        record = step(record)
    return record
