# RUN: %python -m harness %s
"""The operators of ai.onnx.ml, in the forms that ONNX's own tests and the converters leave out."""

import numpy as np
from harness import Artifact, f32, noise, refused
from operators_ml import agree, graph_of, node

NAN = float("nan")
X = noise(9, 3)
WORDS = np.array([["b", "zz"], ["a", ""]], object)


def test_features():
    holes = np.where(X > 0.5, f32(NAN), X)
    holes[0] = 0
    agree(
        node("Scaler", "x", offset=[1.0, 2.0, 3.0], scale=[0.5, 2.0, -1.0]),
        node("Scaler", "d", offset=[1e6], scale=[3.0]),
        node("Scaler", "i", offset=[0.5], scale=[3.0]),
        node("Imputer", "h", imputed_value_floats=[7.0, 8.0, 9.0], replaced_value_float=NAN),
        node("Imputer", "h", imputed_value_floats=[7.0]),
        node("Imputer", "i", imputed_value_int64s=[2**40 + 1], replaced_value_int64=1),
        *(node("Normalizer", x, norm=norm) for norm in ("MAX", "L1", "L2") for x in "xiv"),
        node("FeatureVectorizer", "x h", inputdimensions=[2, 5]),
        node("CDist", "x x", metric="euclidean", domain="com.microsoft"),
        x=X,
        h=holes,
        d=X.astype(np.float64) + 1e6,
        i=(X * 1.2).astype(np.int64),
        v=X[0],
    )


def test_categories():
    pairs = {"cats_strings": ["a", "b"], "cats_int64s": [5, -3]}
    defaults = {"default_int64": 9, "default_string": "none"}
    agree(
        *(node("CategoryMapper", x, **pairs, **defaults) for x in "si"),
        *(node("LabelEncoder", x, classes_strings=["b", "a"], **defaults) for x in "si"),
        node("OneHotEncoder", "s", cats_strings=["a", "b", "c"]),
        node("OneHotEncoder", "i", cats_int64s=[5, 1, -3, 0], zeros=0),
        node("OneHotEncoder", "f", cats_int64s=[1, 0]),
        s=WORDS,
        i=np.array([1, 5, -3, 0]),
        f=X * 2,
        version=1,
    )
    strict = Artifact(graph_of(node("OneHotEncoder", "s", cats_strings=["a"], zeros=0), s=WORDS))
    refused(lambda: strict.run({"s": WORDS}), "OneHotEncoder", "not fitted to")


def test_tokens_and_hashes():
    def tokens(least=1, mark=0, **rule):
        options = {"mincharnum": least, "mark": mark, "pad_value": "#", "domain": "com.microsoft"}
        return node("Tokenizer", "s", **options, **rule)

    agree(
        tokens(tokenexp="[a-zA-Z0-9_]+"),
        tokens(2, 1, tokenexp=r"\b\w+|[éü日本]+"),
        tokens(tokenexp="a|ab|abc?"),
        tokens(tokenexp="x*"),
        tokens(tokenexp="."),
        tokens(1, 1, separators=[""]),
        tokens(separators=[" ", "[,.]"]),
        tokens(2, separators=["b", "^a| +"]),
        *(node("MurmurHash3", x, seed=7, domain="com.microsoft") for x in "sifl"),
        node("MurmurHash3", "s", positive=0, domain="com.microsoft"),
        s=np.array([["abc ab, a.b  xx", ""], ["é üé 日本 😀z", " a "], ["abcd", "..."]], object),
        i=np.int32([0, -1, 5]),
        f=X,
        l=np.int64([2**40, -3]),
    )


def test_maps_are_values_and_keys():
    model = graph_of(node("ZipMap", "x", classlabels_strings=["a", "b", "c"]), x=X)
    artifact = Artifact(model)
    artifact.output_count = 2
    values, keys = artifact.run({"x": X})
    assert (values == X).all() and list(keys) == ["a", "b", "c"]
    wrong = graph_of(node("ZipMap", "x", classlabels_int64s=[1, 2]), x=X)
    refused(lambda: Artifact(wrong), "2 labels for 3 classes")
    model.graph.node.append(node("Relu", "ZipMap_0_0", domain=""))
    model.graph.node[1].output[0] = model.graph.output[0].name = "y"
    refused(lambda: Artifact(model), "Relu", "is a map")


def weights(*shape):
    return noise(*shape, seed=1).ravel().tolist()


def test_linear_models():
    three = {"coefficients": weights(3, 3), "intercepts": [0.1, 0.0, -0.2]}
    one = {"coefficients": weights(3), "intercepts": [0.1]}
    small = {"coefficients": [0.01] * 6, "intercepts": [0.3, 0.8], "targets": 2}
    agree(
        *(
            node("LinearClassifier", "x", 2, **three, classlabels_ints=[4, 2, 7], post_transform=t)
            for t in ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO")
        ),
        node("LinearClassifier", "d", 2, **one, classlabels_strings=["no", "yes"]),
        node("LinearRegressor", "x", **three, targets=3),
        node("LinearRegressor", "v", coefficients=weights(3), targets=1),
        node("LinearRegressor", "x", **small, post_transform="PROBIT"),
        x=X,
        d=X.astype(np.float64),
        v=X[0],
    )


def test_support_vectors():
    def machine(counts, **more):
        pairs = len(counts) * (len(counts) - 1) // 2
        odds = {"prob_a": weights(pairs), "prob_b": weights(1, pairs)} if more.pop("odds") else {}
        return node(
            "SVMClassifier",
            "x",
            2,
            classlabels_ints=list(range(10, 10 + len(counts))),
            vectors_per_class=counts,
            support_vectors=weights(sum(counts), 3),
            coefficients=weights(len(counts) - 1, sum(counts)),
            rho=weights(pairs, 1),
            **odds,
            **more,
        )

    def kernel(name, degree=3.0):
        return {"kernel_type": name, "kernel_params": [0.3, 0.5, degree]}

    vectors = {"n_supports": 5, "support_vectors": weights(5, 3), "coefficients": weights(5)}
    flat = {"rho": [0.1], **kernel("LINEAR")}
    agree(
        *(machine(c, odds=o, **kernel("RBF")) for c in ([2, 3], [3, 1, 19, 2]) for o in (0, 1)),
        *(
            node("SVMRegressor", "x", **vectors, rho=[0.2], **kernel(name, degree))
            for name, degree in (("LINEAR", 0.0), ("POLY", 3.0), ("POLY", 5.0), ("SIGMOID", 0.0))
        ),
        node("SVMRegressor", "x", **vectors, rho=[0.2], one_class=1, **kernel("RBF")),
        node("SVMRegressor", "x", coefficients=weights(3), **flat),
        node("SVMClassifier", "x", 2, coefficients=weights(9), classlabels_ints=[1, 2, 3], **flat),
        x=X,
    )


def test_lists_that_do_not_fit():
    for wrong, words in (
        (node("Scaler", "x", offset=[1.0, 2.0], scale=[1.0]), "2 numbers for 3 features"),
        (node("Imputer", "x", imputed_value_int64s=[1]), "needs 'imputed_value_floats'"),
        (
            node("LinearRegressor", "x", coefficients=[1.0] * 4),
            "3 features, but it was fitted to 4",
        ),
        (node("LinearRegressor", "x", coefficients=[1.0] * 3, targets=2), "2 equal rows"),
        (node("LinearClassifier", "x", 2, coefficients=[1.0] * 3), "classlabels_ints"),
    ):
        refused(lambda wrong=wrong: Artifact(graph_of(wrong, x=X)), words)
