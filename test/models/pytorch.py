"""`torch.compile(backend="cairn")` beside eager PyTorch. Run it with `python -m harness`."""

import os
import tomllib
import unittest
from importlib.metadata import EntryPoint
from unittest import mock

import torch
import transformers
from machines import ROOT
from torch import nn

import cairn

os.environ["CAIRN_STRICT"] = "1"
checks = unittest.TestCase()
torch.manual_seed(0)

# The package is not installed here, so this does what its entry point would.
points = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
for name, value in points["torch_dynamo_backends"].items():
    torch._dynamo.register_backend(EntryPoint(name, value, "").load(), name)


def check(function, *calls, compiles=1, **tolerance):
    torch.compiler.reset()
    fast = torch.compile(function, backend="cairn", dynamic=True)
    with mock.patch("cairn.compile", wraps=cairn.compile) as spy, torch.no_grad():
        for arguments in calls:
            tolerance = {"atol": 1e-4, "rtol": 1e-4} | tolerance
            torch.testing.assert_close(fast(*arguments), function(*arguments), **tolerance)
    assert spy.call_count == compiles, spy.call_count


def test_one_compile_serves_all_image_sizes():
    layers = nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1)
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 5)).eval()
    check(model, [torch.randn(2, 3, 20, 31)], [torch.randn(5, 3, 17, 12)])


def test_one_compile_serves_all_lengths():
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64}
    bert = transformers.BertModel(transformers.BertConfig(num_hidden_layers=2, **sizes)).eval()
    batches = [[torch.randint(99, shape)] for shape in [(2, 7), (3, 19)]]
    check(lambda ids: bert(ids).last_hidden_state, *batches)


def test_numbers_among_the_arguments_and_results():
    def function(x, y, shift):
        return (x + y).sum(1) * 0.5 + shift, x.shape[0] * 2, x.argmax()

    calls = (([torch.randn(b, a).T, torch.randn(a, b), n]) for a, b, n in [(4, 3, 7), (2, 6, -5)])
    check(function, *calls)


def test_narrow_floats():
    check(lambda x: x * x, [torch.randn(5).bfloat16()], [torch.randn(5).half()], compiles=2)


def test_tensors_are_not_copied():
    torch.compiler.reset()
    fast, x, run, seen = (
        torch.compile(lambda x: x + 1, backend="cairn"),
        torch.ones(9),
        cairn.Model.run,
        [],
    )

    def spy(model, names, feed, **more):
        seen.extend([*feed.values(), *run(model, names, feed, **more)])
        return seen[1:]

    with mock.patch.object(cairn.Model, "run", spy):
        y = fast(x)
    assert [array.ctypes.data for array in seen] == [x.data_ptr(), y.data_ptr()]


def test_changed_weights_are_followed():
    torch.compiler.reset()
    first, second, x = nn.Linear(3, 2), nn.Linear(3, 2), torch.randn(4, 3)
    fast = torch.compile(lambda layer, x: layer(x), backend="cairn")
    with (
        torch.no_grad(),
        mock.patch("cairn.torch.MOST_FREEZES", 2),
        checks.assertWarnsRegex(UserWarning, "keep changing"),
    ):
        for layer in first, second, first, first:
            torch.testing.assert_close(fast(layer, x), layer(x))
            layer.bias += 1


def test_random_numbers_follow_pytorchs_seed():
    fast, x = torch.compile(lambda x: torch.rand_like(x), backend="cairn"), torch.ones(9)
    first = fast(x)
    assert (fast(x) != first).any()
    draws = [(torch.manual_seed(1), fast(x))[1] for _ in range(2)]
    assert torch.equal(*draws)


def test_there_are_no_gradients():
    torch.compiler.reset()
    y = torch.compile(nn.Sequential(nn.Linear(3, 2)), backend="cairn")(torch.ones(3))
    with checks.assertRaisesRegex(RuntimeError, "no gradients"):
        y.sum().backward()


def test_what_cairn_cannot_take_is_left_to_pytorch():
    def count(x, total):
        total += x
        return total * 2

    total, fast = torch.zeros(3), torch.compile(count, backend="cairn")
    with checks.assertRaisesRegex(cairn.CompileError, "in place"):
        fast(torch.ones(3), total)
    with mock.patch.dict(os.environ, CAIRN_STRICT="0"):
        with checks.assertWarnsRegex(UserWarning, "left to PyTorch"):
            assert fast(torch.ones(3), total).tolist() == [2, 2, 2]
        assert total.tolist() == [1, 1, 1]
