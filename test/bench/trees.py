"""Cairn beside ONNX Runtime, lleaves and TL2cgen on forests, from Python, in one run.

No call repeats the rows of the one before, as that would teach the processor every branch. The
contestants take turns, and each keeps its best median. Arguments select the rows whose names they
match. It prints a Markdown table, in microseconds.
"""

import argparse
import itertools
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import lightgbm
import lleaves
import numpy as np
import onnxmltools
import onnxruntime
import tl2cgen
import treelite
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn import datasets, ensemble

import cairn

THREADS = len(os.sched_getaffinity(0))
ROUNDS, ROUND_SECONDS, BATCHES = 3, 0.06, (1, 100, 2000)
X, CLASSES = datasets.make_classification(8000, 40, n_informative=20, n_classes=3, random_state=1)
X = np.float32(X)
AMOUNTS = X[:, 0] * X[:, 1] + CLASSES
FIT, TRY = slice(4000), slice(4000, None)
ROWS = {
    "Random forest, 100 of depth 12": (ensemble.RandomForestClassifier(max_depth=12), CLASSES),
    "Gradient boosting, 100 of depth 4": (ensemble.GradientBoostingRegressor(max_depth=4), AMOUNTS),
    "LightGBM, 500 of 31 leaves": (
        lightgbm.LGBMRegressor(n_estimators=500, verbose=-1, n_jobs=1),
        AMOUNTS,
    ),
    "XGBoost, 600 of depth 6": (xgboost.XGBClassifier(n_estimators=200, n_jobs=1), CLASSES),
}
NAMES = "Cairn", "ONNX Runtime", "lleaves", "TL2cgen"
Predict = Callable[[Any], Any]


def exported(estimator: Any) -> tuple[Any, Any]:
    """As ONNX, and for Treelite. The scores are a tensor, as the other compilers' are."""
    declared = [("X", FloatTensorType([None, X.shape[1]]))]
    if isinstance(estimator, lightgbm.LGBMModel):
        model = onnxmltools.convert_lightgbm(estimator, initial_types=declared)
        return model, treelite.frontend.from_lightgbm(estimator.booster_)
    if isinstance(estimator, xgboost.XGBModel):
        model = onnxmltools.convert_xgboost(estimator, initial_types=declared)
        return model, treelite.frontend.from_xgboost(estimator.get_booster())
    options = {"zipmap": False} if hasattr(estimator, "classes_") else None
    model = to_onnx(estimator, X[:1], options=options, target_opset=18)
    return model, treelite.sklearn.import_model(estimator)


def contestants(estimator: Any, folder: Path) -> Iterator[tuple[str, Predict]]:
    """What the peers compile is kept in the folder, as it takes them minutes."""
    model, trees = exported(estimator)
    ours = cairn.compile(model, threads=THREADS)
    yield "Cairn", lambda x: ours.run(None, {"X": x})[-1]

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = THREADS, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    yield "ONNX Runtime", lambda x: session.run(None, {"X": x})[-1]

    stem = str(folder / type(estimator).__name__)
    if isinstance(estimator, lightgbm.LGBMModel):
        estimator.booster_.save_model(f"{stem}.txt")
        leaves = lleaves.Model(f"{stem}.txt")
        leaves.compile(cache=f"{stem}.o", use_fp64=False)
        yield "lleaves", lambda x: leaves.predict(x, n_jobs=THREADS if len(x) > 500 else 1)

    if isinstance(estimator, ensemble.RandomForestClassifier):
        return  # gcc takes too long over TL2cgen's code for it
    if not Path(f"{stem}.so").exists():
        tl2cgen.export_lib(trees, "gcc", f"{stem}.so", {"parallel_comp": 16, "quantize": 1})
    predictor = tl2cgen.Predictor(f"{stem}.so", nthread=THREADS)
    yield "TL2cgen", lambda x: predictor.predict(tl2cgen.DMatrix(x))


def median_us(predict: Predict, batch: int) -> float:
    times: list[float] = []
    end = time.perf_counter() + ROUND_SECONDS
    for x in itertools.cycle(X[TRY].reshape(-1, batch, X.shape[1])):
        start = time.perf_counter()
        predict(x)
        times.append(time.perf_counter() - start)
        if start > end and len(times) > 2:
            break
    time.sleep(0.05)  # until its threads have stopped spinning
    return 1e6 * statistics.median(times)


def measure(title: str, calls: dict[str, Predict]) -> None:
    wanted = calls["ONNX Runtime"](X[TRY]).ravel()
    for name, predict in calls.items():
        # The libraries' own thresholds are f64, and send a few values another way.
        assert np.isclose(predict(X[TRY]).ravel(), wanted, atol=1e-3).mean() > 0.99, name
    for batch in BATCHES:
        rounds = [[median_us(call, batch) for call in calls.values()] for _ in range(ROUNDS)]
        best = dict(zip(calls, map(min, *rounds), strict=True))
        cells = " | ".join(f"{best[name]:,.1f}" if name in best else "" for name in NAMES)
        ours = best.pop("Cairn")
        print(f"| {title} | {batch:,} | {cells} | {min(best.values()) / ours:.1f}x |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=[""])
    parser.add_argument("--keep", type=Path, help="a folder for what the peers compile")
    arguments = parser.parse_args()
    print(f"| Model | Rows | {' | '.join(NAMES)} | Speed-up |\n|---|{'--:|' * (len(NAMES) + 2)}")
    for title, (estimator, target) in ROWS.items():
        if any(re.search(pattern, title, re.I) for pattern in arguments.patterns):
            estimator.set_params(random_state=0).fit(X[FIT], target[FIT])
            with tempfile.TemporaryDirectory() as folder:
                measure(title, dict(contestants(estimator, arguments.keep or Path(folder))))


if __name__ == "__main__":
    main()
