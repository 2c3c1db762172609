"""Compares Cairn with ONNX Runtime on random graphs, and shrinks each one on which they differ.

A graph follows from its seed alone. `cairn` must be on the path, or be named by $CAIRN.
"""

import argparse
import sys
from pathlib import Path
from random import Random

sys.path.append(str(Path(__file__).parent.parent / "e2e" / "Inputs"))

import numpy as np
import onnx
from graph import FEEDS, Graph, Unfit, reads
from harness import Failure, compare
from machines import MACHINES
from recipes import chance, extend, first_input, pick


def generate(seed):
    """A graph, and the names of its outputs."""
    g = Graph(Random(seed))
    g.symbolic = pick(g, 0, 0.3, 0.6)
    while True:
        g.nodes, g.values = [], {}
        try:
            made = [first_input(g)]
            for _ in range(g.random.randint(2, 14)):
                made.append(extend(g, made[-1] if chance(g, 0.75) else pick(g, *made)))
        except Unfit:
            continue
        used = {name for node in g.nodes for name in reads(node)}
        return g, [v.name for v in made[1:] if v.name not in used or chance(g, 0.1)]


def needed(nodes, outputs):
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if wanted.intersection(node.output):
            wanted.update(reads(node))
            kept.append(node)
    return kept[::-1]


def assemble(g, nodes, outputs):
    model, inputs = g.model(nodes, [g.values[name].declared(sizes=False) for name in outputs])
    return model, [{v.name: v.arrays[feed] for v in inputs} for feed in range(FEEDS)]


def find_failure(g, nodes, outputs, flags):
    """The first of the flags names a machine."""
    model, feeds = assemble(g, nodes, outputs)
    try:
        artifact = MACHINES[flags[0]](model, "--poison-memory", "--verify-each", *flags[1:])
        for k, feed in enumerate(feeds):
            for name, got in zip(
                outputs, artifact.run(feed, f"--threads={1 + 2 * k}"), strict=True
            ):
                value = g.values[name]
                compare(f"feed {k}: {name}", got, value.arrays[k], value.tolerance(k))
    except Failure as failure:
        return failure
    return None


def smaller(nodes, outputs):
    """Graphs with fewer outputs, that end earlier, or in which a node's results are inputs."""
    for name in outputs if len(outputs) > 1 else ():
        yield nodes, [name]
    for name in outputs if len(outputs) > 2 else ():
        yield nodes, [other for other in outputs if other != name]
    for node in nodes[:-1]:
        yield nodes, list(node.output)
    for node in reversed(nodes):
        # As an input, a shape would hide too much.
        if not set(outputs).intersection(node.output) and node.op_type != "Shape":
            yield [other for other in nodes if other is not node], outputs


def shrink(g, nodes, outputs, flags, failure):
    for fewer, ends in smaller(nodes, outputs):
        fewer = needed(fewer, ends)
        found = find_failure(g, fewer, ends, flags)
        if found and found.status == failure.status:
            return shrink(g, fewer, ends, flags, found)
    return nodes, outputs, failure


def report(folder, model, feeds):
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    for k, feed in enumerate(feeds):
        np.savez(folder / f"feed{k}.npz", **feed)
    for weight in [w for w in model.graph.initializer if np.prod(w.dims) > 8]:
        model.graph.initializer.remove(weight)
        model.graph.value_info.append(
            onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
        )
    print(onnx.printer.to_text(model.graph), f"saved in {folder}\n", sep="\n", flush=True)


def try_seed(seed, options):
    g, outputs = generate(seed)
    nodes = needed(g.nodes, outputs)
    others = [["native", level] for level in ("-O0", "-O1", "-O3")] + [["c"], ["wide"]]
    others += [["guarded", f"--cpu={cpu}"] for cpu in options.cpu]
    ways = [["guarded"], others[seed % len(others)]]
    for flags in [[options.only[seed % len(options.only)]]] if options.only else ways:
        failure = find_failure(g, nodes, outputs, flags)
        if failure:
            nodes, outputs, failure = shrink(g, nodes, outputs, flags, failure)
            print(f"seed {seed}, {' '.join(flags)}: {failure}")
            report(options.save / str(seed), *assemble(g, nodes, outputs))
            return False
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="how many graphs to try")
    parser.add_argument("--cpu", action="append", default=[], help="also compile for this one")
    parser.add_argument("--only", action="append", choices=MACHINES, help="run there, in turn")
    parser.add_argument("--save", type=Path, default=Path("failures"), help="where failures go")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    failed = [seed for seed in seeds if not try_seed(seed, options)]
    print(f"{len(failed)} of {options.count} graphs failed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
