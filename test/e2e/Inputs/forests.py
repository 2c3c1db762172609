"""Random forests, in the forms of ONNX's three operators, and what they should predict."""

import operator
from dataclasses import dataclass

import numpy as np
from onnx import numpy_helper
from operators_ml import node

MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER"]
TESTS = [operator.le, operator.lt, operator.ge, operator.gt, operator.eq, operator.ne]
FEATURES = 4
EDGES = [0.0, -0.0, 0.1, -0.1, 1.0, 1e-42, -1e-320, 3e38, -1e300, 1e300, np.inf, -np.inf, np.nan]


def rows_of(count, values, dtype):
    """Each element is one of the values, or the number next to it."""
    random = np.random.default_rng(count)
    with np.errstate(over="ignore"):
        x = random.choice(values, (count, FEATURES)).astype(dtype)
        beside = np.nextafter(x, random.choice([-np.inf, np.inf], x.shape).astype(dtype))
    return np.where(random.random(x.shape) < 0.6, x, beside)


@dataclass(eq=False)
class Branch:
    mode: int
    feature: int
    values: list
    tracks: bool
    children: list  # if false, and if true. A leaf is a dict of weights by target


class Forest:
    """With `shares`, branches have children in common. A leaf speaks of `votes` targets."""

    def __init__(self, seed, trees=9, depth=6, targets=1, votes=None, shares=False, **ranges):
        random = np.random.default_rng(seed)
        modes, thresholds = ranges.get("modes", ["LEQ"]), ranges.get("thresholds")
        self.targets = targets
        votes = votes or (1 if "MEMBER" in modes else targets)

        def grow(left, known):
            if not left or (left < depth and random.random() < 0.15):
                chosen = random.permutation(targets)[:votes]
                weights = np.float32(random.uniform(*ranges.get("weights", (-1, 1)), votes))
                known.append(dict(zip(chosen.tolist(), weights.tolist(), strict=True)))
                return known[-1]
            mode = MODES.index(random.choice(modes))
            values = random.choice(thresholds, 4) if thresholds else random.normal(size=4)
            values = [v for v in values if v == v] if MODES[mode] == "MEMBER" else values[:1]
            low = grow(left - 1, known)
            is_shared = shares and random.random() < 0.3
            high = known[random.integers(len(known))] if is_shared else grow(left - 1, known)
            feature, tracks = int(random.integers(FEATURES)), bool(random.integers(2))
            if is_shared and isinstance(low, Branch) and MODES[low.mode] == "EQ":
                mode, feature, high = low.mode, low.feature, low.children[1]
                values = [random.choice(thresholds)]
            known.append(Branch(mode, feature, values, tracks, [low, high]))
            return known[-1]

        self.trees = [[] for _ in range(trees)]
        for nodes in self.trees:
            grow(depth, nodes)
            nodes.reverse()

    def predict(self, rows):
        """Sums in the rows' own type, in the order of the trees."""
        y = np.zeros((len(rows), self.targets), rows.dtype)
        for row, sums in zip(rows.tolist(), y, strict=True):
            for at, *_ in self.trees:
                while isinstance(at, Branch):
                    x = row[at.feature]
                    test = [*TESTS, operator.eq][at.mode]
                    holds = any(test(x, value) for value in at.values)
                    at = at.children[holds or (at.tracks and x != x)]
                for target, weight in at.items():
                    sums[target] += rows.dtype.type(weight)
        return y

    def ensemble(self, x):
        nodes = [each for tree in self.trees for each in tree]
        branches = [each for each in nodes if isinstance(each, Branch)]
        leaves = [each for each in nodes if isinstance(each, dict)]
        ids = {id(each): k for kind in (branches, leaves) for k, each in enumerate(kind)}
        sets = [v for b in branches if MODES[b.mode] == "MEMBER" for v in [*b.values, np.nan]]
        lists = {}
        for k, side in enumerate(("false", "true")):
            lists[f"nodes_{side}nodeids"] = [ids[id(b.children[k])] for b in branches]
            lists[f"nodes_{side}leafs"] = [int(isinstance(b.children[k], dict)) for b in branches]
        tensors = {
            "nodes_modes": np.uint8([b.mode for b in branches]),
            "nodes_splits": np.float64([[*b.values, 0][0] for b in branches]),
            "membership_values": np.float64(sets),
            "leaf_weights": np.float64([weight for leaf in leaves for weight in leaf.values()]),
        }
        return node(
            "TreeEnsemble",
            x,
            n_targets=self.targets,
            tree_roots=[ids[id(tree[0])] for tree in self.trees],
            nodes_featureids=[b.feature for b in branches],
            nodes_missing_value_tracks_true=[int(b.tracks) for b in branches],
            leaf_targetids=[target for leaf in leaves for target in leaf],
            **lists,
            **{name: numpy_helper.from_array(tensor) for name, tensor in tensors.items()},
        )

    def lists(self, stem):
        nodes, votes = [], []
        for t, tree in enumerate(self.trees):
            ids = {id(each): k for k, each in enumerate(tree)}
            for k, b in enumerate(tree):
                if isinstance(b, dict):
                    nodes.append((t, k, "LEAF", 0, 0.0, 0, 0, 0))
                    votes += [(t, k, *vote) for vote in sorted(b.items())]
                    continue
                test = f"BRANCH_{MODES[b.mode]}", b.feature, float(b.values[0]), int(b.tracks)
                nodes.append((t, k, *test, *(ids[id(child)] for child in b.children)))
        own = "modes featureids values missing_value_tracks_true falsenodeids truenodeids"
        names = [f"nodes_{name}" for name in f"treeids nodeids {own}".split()]
        names += [f"{stem}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
        columns = *zip(*nodes, strict=True), *zip(*votes, strict=True)
        return dict(zip(names, columns, strict=True))

    def regressor(self, x, **more):
        lists = self.lists("target")
        return node("TreeEnsembleRegressor", x, n_targets=self.targets, **lists, **more)

    def classifier(self, x, **more):
        return node("TreeEnsembleClassifier", x, 2, **self.lists("class"), **more)
