"""Batch inference with Ray Data. The model is compiled once, and pickled to the workers.

python classify.py MODEL IMAGES.npy
"""

import sys
from typing import Any

import numpy as np
import ray

import cairn


class Classifier:
    def __init__(self, model: cairn.Model) -> None:
        self.model = model

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        (digits,) = self.model.run(["digits"], {"images": batch["image"]})
        return {"id": batch["id"], "digit": digits}


def main(model_path: str, images_path: str) -> None:
    # A cluster's machines may differ, and Ray gives each worker one processor.
    model = cairn.compile(model_path, cpu=["x86-64-v2", "x86-64-v3", "x86-64-v4"], threads=1)
    rows = [{"id": k, "image": image} for k, image in enumerate(np.load(images_path))]
    results = ray.data.from_items(rows).map_batches(
        Classifier, fn_constructor_args=(model,), batch_size=5, concurrency=1
    )
    print(*(row["digit"] for row in sorted(results.take_all(), key=lambda row: row["id"])))


if __name__ == "__main__":
    main(*sys.argv[1:])
