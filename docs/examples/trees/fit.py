"""Fits a pipeline to the wine data that comes with scikit-learn, and writes wine.onnx."""

from pathlib import Path

import numpy as np
from skl2onnx import to_onnx
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

wines, cultivars = load_wine(return_X_y=True)
wines = wines.astype(np.float32)
forest = RandomForestClassifier(20, max_depth=4, random_state=0)
pipeline = make_pipeline(SimpleImputer(), forest).fit(wines, cultivars)
model = to_onnx(pipeline, wines[:1], name="wine", target_opset=18)
Path("wine.onnx").write_bytes(model.SerializeToString())
