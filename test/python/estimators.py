# REQUIRES: slow
# UNSUPPORTED: sanitized
# RUN: env CAIRN_PREFIX=%build PYTHONPATH=%root/tools/python:%root/test/e2e/Inputs \
# RUN:   %python -m harness %s
"""Fitted models as their converters write them, against ONNX Runtime and their own libraries."""

import contextlib
import runpy
import tempfile
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import onnx
import onnxmltools
import pandas as pd
import xgboost
from harness import Failure, compare, peer
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from skl2onnx.common import data_types
from sklearn import datasets
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.pipeline import make_pipeline, make_union
from sklearn.utils import all_estimators

import cairn

warnings.simplefilter("ignore")
EXAMPLE = Path(__file__).resolve().parents[2] / "docs" / "examples" / "trees" / "fit.py"
ESTIMATORS = dict(all_estimators())
X, CLASSES = datasets.make_classification(260, 6, n_informative=4, n_classes=3, random_state=0)
X = np.float32(X)
HOLES = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.float32("nan"), X)
COUNTS = np.floor(np.abs(X) * 1.5)
TWO = np.where(CLASSES == 1, "yes", "no")
AMOUNTS = np.exp(X[:, 0] / 3) + np.abs(X[:, 1])
FIT, TRY = slice(200), slice(200, None)


def make(name, *arguments, **options):
    estimator = ESTIMATORS[name](*arguments, **options)
    usual = {"random_state": 0, "n_estimators": 7, "n_components": 2, "max_iter": 30}
    known = estimator.get_params(deep=False).keys() - options.keys()
    return estimator.set_params(**{key: usual[key] for key in usual.keys() & known})


def arrays(outputs):
    """A list of dicts becomes its keys and its values."""
    for value in outputs:
        if isinstance(value, list) and isinstance(value[0], np.ndarray):
            yield from value
        elif isinstance(value, list):
            yield np.array(list(value[0]))
            yield np.float32([list(row.values()) for row in value])
        else:
            yield value


def close(name, got, wanted):
    is_float = wanted.dtype.kind == "f"
    compare(name, got, wanted, 1e-4 * np.nanmax(np.abs(wanted)) if is_float else 0)


def agree(model, feed):
    ours = list(arrays(cairn.compile(model, threads=1).run(None, feed)))
    for k, pair in enumerate(zip(ours, arrays(peer(model).run(None, feed)), strict=True)):
        close(f"output {k}", *pair)
    return ours


def each(estimators, x=X, y=None, **options):
    """A name stands for an estimator with its usual settings."""
    if isinstance(estimators, str):
        estimators = map(make, estimators.split())
    failures = []
    for estimator in estimators:
        try:
            estimator.fit(x[FIT], None if y is None else y[FIT])
            opsets = {"": 18, "ai.onnx.ml": 3}
            agree(to_onnx(estimator, x[:1], target_opset=opsets, **options), {"X": x[TRY]})
        except Exception as failure:
            failures.append(
                f"{type(estimator).__name__}: {type(failure).__name__} {str(failure)[:300]}"
            )
    if failures:
        raise Failure("\n".join(failures))


def test_classifiers():
    linear, tree = make("LogisticRegression"), make("DecisionTreeClassifier", max_depth=3)
    for y in TWO, CLASSES:
        each(
            """AdaBoostClassifier BaggingClassifier BernoulliNB DecisionTreeClassifier
            ExtraTreeClassifier ExtraTreesClassifier GaussianNB GradientBoostingClassifier
            HistGradientBoostingClassifier KNeighborsClassifier LinearSVC
            LogisticRegression MLPClassifier NuSVC PassiveAggressiveClassifier Perceptron
            RandomForestClassifier RidgeClassifier SGDClassifier SVC""",
            y=y,
        )
        each("CategoricalNB ComplementNB MultinomialNB", COUNTS.clip(0, 2), y)
        pair = [("linear", linear), ("tree", tree)]
        others = [
            make("CalibratedClassifierCV", linear, cv=2),
            make("CalibratedClassifierCV", tree, cv=2, method="isotonic"),
            make("GridSearchCV", linear, {"C": [1, 2]}, cv=2),
            make("LinearDiscriminantAnalysis", n_components=1),
            make("OneVsRestClassifier", tree),
            make("QuadraticDiscriminantAnalysis", reg_param=0.1),
            make("RadiusNeighborsClassifier", radius=99),
            make("SGDClassifier", loss="modified_huber"),
            make("StackingClassifier", pair, cv=2),
            make("SVC", kernel="poly", probability=True),
            make("VotingClassifier", pair, voting="soft", flatten_transform=False),
        ]
        each(others, y=y)
    each([make("OneVsOneClassifier", linear)], y=CLASSES)  # its converter takes no strings
    several = [make("MultiOutputClassifier", tree), make("RandomForestClassifier")]
    each(several, y=np.c_[CLASSES, CLASSES % 2], options={"zipmap": False})
    each([tree], y=CLASSES, options={"zipmap": False, "decision_path": True, "decision_leaf": True})


def test_regressors():
    each(
        """AdaBoostRegressor ARDRegression BaggingRegressor BayesianRidge DecisionTreeRegressor
        ElasticNet ExtraTreeRegressor ExtraTreesRegressor GammaRegressor GradientBoostingRegressor
        HistGradientBoostingRegressor HuberRegressor KNeighborsRegressor Lars Lasso LassoLars
        LinearRegression LinearSVR MLPRegressor NuSVR OrthogonalMatchingPursuit
        PassiveAggressiveRegressor PLSRegression PoissonRegressor QuantileRegressor
        RandomForestRegressor RANSACRegressor Ridge SGDRegressor SVR TheilSenRegressor
        TweedieRegressor""",
        y=AMOUNTS,
    )
    pair = [("linear", make("Ridge")), ("tree", make("DecisionTreeRegressor"))]
    near = make("RadiusNeighborsRegressor", radius=99, weights="distance")
    each([make("StackingRegressor", pair), make("VotingRegressor", pair), near], y=AMOUNTS)
    several = make("MultiOutputRegressor", make("Ridge"))
    each([several, make("MultiTaskLasso"), make("RandomForestRegressor")], y=X[:, :3] ** 2)
    each("GaussianProcessRegressor Ridge", np.float64(X), AMOUNTS)
    each("HistGradientBoostingRegressor RandomForestRegressor", HOLES, AMOUNTS)


def test_transformers():
    each(
        """Binarizer FunctionTransformer GaussianRandomProjection GenericUnivariateSelect
        IncrementalPCA KernelPCA KNeighborsTransformer MaxAbsScaler MinMaxScaler
        NeighborhoodComponentsAnalysis Normalizer PCA PolynomialFeatures PowerTransformer
        QuantileTransformer RobustScaler SelectFdr SelectFpr SelectFwe SelectKBest SelectPercentile
        StandardScaler TruncatedSVD VarianceThreshold""",
        y=CLASSES,
    )
    bins = make("KBinsDiscretizer", encode="onehot-dense")
    each([bins, make("RandomTreesEmbedding", sparse_output=False)])
    selectors = (make(name, make("Ridge")) for name in ("RFE", "SelectFromModel"))
    each([*selectors, make_union(make("PCA"), make("MinMaxScaler"))], y=AMOUNTS)
    each("KNNImputer SimpleImputer", HOLES)
    each("OneHotEncoder OrdinalEncoder TargetEncoder", np.int64(COUNTS.clip(0, 2)), CLASSES % 2)
    each("TfidfTransformer", COUNTS)


def test_clusters_and_outliers():
    each("IsolationForest KMeans MiniBatchKMeans OneClassSVM SGDOneClassSVM")
    each("BayesianGaussianMixture GaussianMixture", X[:, :4] + COUNTS[:, :4])
    each([make("LocalOutlierFactor", novelty=True), make("NearestNeighbors", radius=None)])


def test_text_tables_and_dicts():
    words = np.array(["red", "Green", "blue,", "big", "cat", "dog's", "bird", "a", "runs.", "é"])
    lines = np.array([*map(" ".join, np.random.default_rng(0).choice(words, (260, 5)))], object)
    for step in (
        make("CountVectorizer", ngram_range=(1, 2)),
        make("CountVectorizer", analyzer="char"),
        make("TfidfVectorizer", stop_words=["cat"], sublinear_tf=True),
    ):
        steps = make_pipeline(step, make("LogisticRegression")).fit(lines[FIT], TWO[FIT])
        model = to_onnx(
            steps, lines[:1].astype(str), options={id(step): {"locale": "C"}}, target_opset=18
        )
        agree(model, {"X": lines[TRY]})

    hasher = FeatureHasher(8, input_type="string", dtype=np.float32)
    declared = [("X", data_types.StringTensorType([None, 1]))]
    agree(to_onnx(hasher, initial_types=declared, target_opset=18), {"X": lines[TRY, None]})

    frame = pd.DataFrame({"age": HOLES[:, 0], "port": pd.Series(words[CLASSES], dtype=object)})
    parts = (make("SimpleImputer"), ["age"]), (make("OneHotEncoder"), ["port"])
    steps = make_pipeline(make_column_transformer(*parts), make("RandomForestClassifier"))
    model = to_onnx(steps.fit(frame, TWO), frame[:1], target_opset=18)
    agree(model, {name: frame[[name]].to_numpy() for name in frame})

    dicts = [
        dict(zip(words[k % 5 :].tolist(), row.tolist(), strict=False)) for k, row in enumerate(X)
    ]
    steps = make_pipeline(DictVectorizer(sparse=False), make("Ridge")).fit(dicts, AMOUNTS)
    entry = data_types.StringTensorType([1]), data_types.FloatTensorType([1])
    model = to_onnx(
        steps, initial_types=[("X", data_types.DictionaryType(*entry))], target_opset=18
    )
    agree(model, {"X": dicts[3] | {"unseen": 1.0}})


def test_trees_predict_as_their_libraries_do():
    few = {"n_estimators": 9, "n_jobs": 1}
    declared = {"initial_types": [("X", FloatTensorType([None, X.shape[1]]))]}
    kinds = np.c_[np.floor(np.abs(X[:, 0] + CLASSES) * 4), HOLES[:, 1:]].astype(np.float32)

    def predicts(estimator, convert, x, y, **fitting):
        ours = agree(convert(estimator.fit(x[FIT], y[FIT], **fitting), **declared), {"X": x})
        name, wanted = type(estimator).__name__, estimator.predict(x)
        close(name, ours[0].ravel(), wanted.astype(ours[0].dtype))
        if len(ours) > 1:
            close(name, ours[-1], np.float32(estimator.predict_proba(x)))

    def from_sklearn(estimator, **_):
        return to_onnx(estimator, X[:1], target_opset=18)

    light = few | {"verbose": -1, "min_data_per_group": 3, "cat_smooth": 1}
    for y, kind in (CLASSES % 2, "Classifier"), (CLASSES, "Classifier"), (AMOUNTS, "Regressor"):
        for name in "RandomForest", "GradientBoosting":
            predicts(make(name + kind), from_sklearn, X, y)
        estimator = getattr(lightgbm, f"LGBM{kind}")(**light)
        predicts(estimator, onnxmltools.convert_lightgbm, kinds, y, categorical_feature=[0])
        predicts(getattr(xgboost, f"XGB{kind}")(**few), onnxmltools.convert_xgboost, HOLES, y)


def test_the_example():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        names = runpy.run_path(EXAMPLE)
        labels, _, odds = agree(onnx.load("wine.onnx"), {"X": names["wines"]})
    close("labels", labels, names["pipeline"].predict(names["wines"]))
    close("odds", odds, np.float32(names["pipeline"].predict_proba(names["wines"])))
