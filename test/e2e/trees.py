# RUN: %python -m harness %s
"""Random trees with every kind of test, against a plain walk in f64 and against ONNX Runtime."""

import re

import numpy as np
from forests import EDGES, MODES, Forest, rows_of
from harness import Artifact, cairn, check, compare, noise, peer, refused
from onnx import numpy_helper
from operators_ml import agree, graph_of, node


def test_comparisons_are_exact():
    """Values on and beside thresholds, which f32 may not hold, with zeros, infinities and NaNs."""
    forests = [
        Forest(seed, modes=MODES, thresholds=EDGES, targets=targets, trees=trees, shares=True)
        for seed, (targets, trees) in enumerate([(1, 19), (3, 40), (2, 2)])
    ]
    feeds = [
        {"x": rows_of(n, EDGES, np.float32), "d": rows_of(n, EDGES, np.float64)}
        for n in (200, 3, 0)
    ]
    model = graph_of(*(f.ensemble(x) for f in forests for x in "xd"), version=5, **feeds[0])
    expected = [[f.predict(feed[x]) for f in forests for x in "xd"] for feed in feeds]
    check(model, *feeds, expected=expected, error=0)


def test_every_schedule_gives_the_same_bits():
    """The second forest has leaves of equal weight, and the last has a row of weights in each."""
    ranges = {"modes": MODES, "thresholds": EDGES, "shares": True, "trees": 11, "depth": 4}
    forests = [
        Forest(1, **ranges),
        Forest(2, weights=(1, 1 + 3e-7), **ranges),
        Forest(3, targets=3, **ranges),
    ]
    wide = Forest(4, targets=3, trees=5, depth=5)
    feed = {"x": rows_of(150, EDGES, np.float32), "d": rows_of(150, EDGES, np.float64)}
    pairs = [*zip(forests, "dxx", strict=True)]
    artifact = Artifact(
        graph_of(*(f.ensemble(x) for f, x in pairs), wide.regressor("x"), version=5, **feed)
    )
    wanted = [f.predict(feed[x]) for f, x in [*pairs, (wide, "x")]]
    text, path = (
        cairn("compile", artifact.folder / "model.onnx", "--emit=graph", "-o", "-"),
        artifact.folder / "given.cairn",
    )
    for schedule in (
        "branches",
        "walk, tile_rows = 1, ways = 3, steps = 1, task_walks = 1, lines = 2",
        "walk, in_place = 1, ways = 4, few_rows = 7, task_walks = 1",
        "walk, tile_rows = 16, ways = 4, walk_level = 1, steps = 2, tree_block = 4, row_block = 48",
        "walk, tile_rows = 32, walk_level = 3, task_rows = 1",
        "walk, tile_rows = 32, walk_level = 65",
    ):
        given, count = re.subn(
            r"(graph.forest .*?{)", rf"\1schedule = {{kind = {schedule}}}, ", text
        )
        assert count == len(wanted)
        path.write_text(given)
        cairn("compile", path, "-o", artifact.path, "--poison-memory")
        for pair in zip(artifact.run(feed, "--threads=3"), wanted, strict=True):
            compare(schedule, *pair, 0)


def test_aggregates_and_transforms():
    forest, x = Forest(1, targets=3), noise(70, 4)
    shy = Forest(2, targets=5, trees=2, votes=1)
    likely = Forest(3, targets=2, weights=(0.6, 0.99))  # near 0.5, probit cancels its digits
    agree(
        *(
            f.regressor("x", aggregate_function=a, **base)
            for f, base in ((forest, {"base_values": [0.5, 1.0, -2.0]}), (shy, {}))
            for a in ("SUM", "AVERAGE", "MIN", "MAX")
        ),
        *(forest.regressor("x", post_transform=t) for t in ("SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO")),
        likely.regressor("x", aggregate_function="AVERAGE", post_transform="PROBIT"),
        Forest(4, modes=MODES[:6], thresholds=[-1, 0, 1], shares=True).regressor("x"),
        Forest(5, depth=0).regressor("x"),
        Forest(6, targets=4).regressor("x"),
        x=np.round(x * 2) / 2,
    )


def test_a_target_without_votes_has_its_base_value():
    """As the specification says. ONNX Runtime gives it 0."""
    shy, x = Forest(2, targets=5, trees=2, votes=1), noise(9, 4)
    artifact = Artifact(graph_of(shy.regressor("x", base_values=[0.5] * 5), x=x))
    compare("y", *artifact.run({"x": x}), shy.predict(x) + 0.5, 0)


def test_a_lone_target_counts_a_leafs_first_weight():
    lists, x = Forest(1, targets=3, trees=2).lists("target"), noise(9, 4)
    lists["target_ids"] = [0] * len(lists["target_ids"])
    model = graph_of(node("TreeEnsembleRegressor", "x", n_targets=1, **lists), x=x)
    compare("y", *Artifact(model).run({"x": x}), *peer(model).run(None, {"x": x}), 1e-6)


def test_classifiers():
    margins, votes = Forest(1), Forest(2, weights=(0, 0.11))
    two = {"classlabels_int64s": [7, 3]}
    agree(
        *(
            forest.classifier("x", **two, post_transform=transform, **base)
            for forest, transform in ((margins, "NONE"), (margins, "LOGISTIC"), (votes, "NONE"))
            for base in ({}, {"base_values": [0.05]}, {"base_values": [0.05, 0.0]})
        ),
        Forest(3, targets=3).classifier("i", classlabels_strings=["a", "b", "c"]),
        Forest(4, targets=3).classifier(
            "d", classlabels_int64s=[1, 2, 3], post_transform="SOFTMAX", base_values=[1.0, 0.0, 2.0]
        ),
        x=noise(30, 4),
        d=noise(30, 4).astype(np.float64),
        i=(noise(30, 4) * 2).astype(np.int64),
    )


def test_bits_depend_on_neither_threads_nor_rows():
    forest, x = Forest(1, trees=1500, depth=4), noise(700, 4)
    artifact = Artifact(graph_of(forest.regressor("x"), x=x))
    (wanted,) = artifact.run({"x": x}, "--threads=1")
    for rows in 1, 9, 700:
        compare(f"{rows} rows", *artifact.run({"x": x[:rows]}, "--threads=3"), wanted[:rows], 0)


def test_a_tree_as_deep_as_it_is_large():
    count = 40000
    ids = np.arange(count)
    model = graph_of(
        node(
            "TreeEnsemble",
            "x",
            n_targets=1,
            tree_roots=[0],
            nodes_modes=numpy_helper.from_array(np.zeros(count, np.uint8)),
            nodes_splits=numpy_helper.from_array(np.float32(ids)),
            nodes_featureids=ids * 0,
            nodes_truenodeids=ids,
            nodes_trueleafs=ids * 0 + 1,
            nodes_falsenodeids=ids + 1,
            nodes_falseleafs=(ids == count - 1).astype(int),
            leaf_targetids=[0] * (count + 1),
            leaf_weights=numpy_helper.from_array(np.arange(count + 1, dtype=np.float32)),
        ),
        version=5,
        x=(x := np.linspace(-1, count + 1, 100, dtype=np.float32)[:, None]),
    )
    compare("y", *Artifact(model).run({"x": x}), np.ceil(x).clip(0, count), 0)


def test_broken_trees():
    def stump(**changes):
        lists = {
            "nodes_treeids": [0, 0, 0, 0],
            "nodes_nodeids": [0, 1, 2, 3],
            "nodes_modes": ["BRANCH_LEQ", "BRANCH_LT", "LEAF", "LEAF"],
            "nodes_featureids": [0, 1, 0, 0],
            "nodes_values": [0.0] * 4,
            "nodes_truenodeids": [1, 2, 0, 0],
            "nodes_falsenodeids": [3, 3, 0, 0],
            "target_treeids": [0],
            "target_nodeids": [2],
            "target_ids": [0],
            "target_weights": [1.0],
        }
        return graph_of(node("TreeEnsembleRegressor", "x", n_targets=1, **lists | changes), x=x)

    x = noise(2, 3)
    for changes, words in (
        ({"nodes_truenodeids": [1, 1, 0, 0]}, "cycle, through the node at position 1"),
        ({"nodes_truenodeids": [1, 0, 0, 0], "nodes_falsenodeids": [2, 3, 0, 0]}, "has a cycle"),
        ({"nodes_truenodeids": [1, 0, 0, 0]}, "cycle, through the node at position 0"),
        ({"nodes_falsenodeids": [3, 9, 0, 0]}, "tree 0 has no node 9"),
        ({"nodes_featureids": [0, 3, 0, 0]}, "read feature 3, but there are only 3"),
        ({"nodes_featureids": [-1, 0, 0, 0]}, "reads feature -1"),
        ({"nodes_nodeids": [0, 1, 2, 2]}, "node 2 twice"),
        ({"nodes_values": [0.0]}, "'nodes_values' has 1 entries, but must have 4"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF", "LEAF"]}, "unknown mode 'BRANCH'"),
        ({"target_ids": [1]}, "'target_ids' is 1"),
        ({"target_nodeids": [7]}, "no node 7"),
    ):
        refused(lambda changes=changes: Artifact(stump(**changes)), "TreeEnsembleRegressor", words)
    narrow = Artifact(stump(), "--shape=x=?x?")
    refused(lambda: narrow.run({"x": x[:, :1]}), "read feature 1, but there are only 1")
