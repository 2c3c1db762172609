# RUN: %python -m harness %s
"""Gradients, against finite differences of the reference evaluator in f64."""

import numpy as np
from harness import Artifact, check, compare, model_of, noise, refused
from onnx import helper
from onnx.reference import ReferenceEvaluator

GRADIENT = "ai.onnx.preview.training.Gradient"


def training(text, **constants):
    model = model_of(text, **constants)
    model.opset_import.append(helper.make_opsetid("ai.onnx.preview.training", 1))
    return model


def reals(*shape, seed=0):
    return np.float64(noise(*shape, seed=seed))


def slopes(model, feed, name, step=1e-6):
    judge, found = ReferenceEvaluator(model), np.zeros_like(feed[name])
    for at in np.ndindex(found.shape):
        for sign in 1, -1:
            x = feed[name].copy()
            x[at] += sign * step
            found[at] += sign * judge.run(None, feed | {name: x})[0].sum() / (2 * step)
    return found


def differentiate(inputs, body, feed, **constants):
    forward = model_of(f"({inputs}) => (double[] y) {{ {body} }}", **constants)
    outputs, names = [f"d{name}" for name in feed], str(list(feed)).replace("'", '"')
    model = training(
        f"""({inputs}) => ({", ".join(f"double[] {name}" for name in outputs)}) {{
        {", ".join(outputs)} = {GRADIENT}<xs={names}, y="y">({", ".join(feed)})  {body} }}""",
        **constants,
    )
    check(model, feed, expected=[[slopes(forward, feed, name) for name in feed]], error=1e-6)


def test_functions():
    names = "Neg Abs Floor Sqrt Exp Log Tanh Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Atanh"
    names = [*names.split(), "Sigmoid", "Softplus", "Reciprocal"]
    body = "  ".join(f"{name} = {name}(x)" for name in names)
    body += "  e = Acosh(Exp)  p = Pow(x, z)  q = Div(x, z)  m = Min(x, z)  s = Sub(m, z)"
    body += f"  y = Sum({', '.join(names)}, e, p, q, s)"
    feed = {"x": np.linspace(0.1, 0.9, 5), "z": np.linspace(0.8, 0.25, 5)}
    differentiate("double[n] x, double[n] z", body, feed)


def test_a_small_network():
    differentiate(
        "double[n,4,h,h] x, double[6,2,3,3] w, double[6] b, double[6,3] v",
        """c = Conv<group=2, pads=[1,0,1,2], strides=[1,2]>(x, w, b)  r = Relu(c)
        p = MaxPool<kernel_shape=[2,2]>(r)  m = ReduceMean<keepdims=0>(p, axes)
        g = Gemm(m, v)  s = Softmax(g)  j = Concat<axis=1>(s, g)
        t = Gather<axis=1>(j, picks)  y = Mul(t, t)""",
        {"x": reals(2, 4, 4, 4), "w": reals(6, 2, 3, 3) / 4, "b": reals(6), "v": reals(6, 3) / 4},
        axes=[2, 3],
        picks=[0, 4, 0, -5],
    )


def test_at_other_values_and_of_a_gradient():
    model = training(
        f"""(float[3] x) => (float[3] first, float[3] second, float[3] inner, float[3] erf) {{
        h = Mul(x, x)  y = Mul(h, x)  e = Erf(x)
        first = {GRADIENT}<xs=["x"], y="y">(twos)
        own = {GRADIENT}<xs=["x"], y="y">(x)
        second = {GRADIENT}<xs=["x"], y="own">(x)
        inner = {GRADIENT}<xs=["h"], zs=["x"], y="y">(h, x)
        erf = {GRADIENT}<xs=["x"], y="e">(x) }}""",
        twos=np.full(3, 2, np.float32),
    )
    x = noise(3)
    bell = np.float32(2 / np.sqrt(np.pi)) * np.exp(-x * x)
    check(model, {"x": x}, expected=[[np.full(3, 12, np.float32), 6 * x, x, bell]])


def test_half_floats():
    model = training(
        f"""(float16[3] x) => (float16[3] d) {{
        y = Mul(x, x)  d = {GRADIENT}<xs=["x"], y="y">(x) }}"""
    )
    x = np.float16(noise(3))
    compare("d", *Artifact(model).run({"x": x}), 2 * x, 0)


def test_what_has_no_rule_is_refused():
    for y, words in ("sums", "cannot differentiate CumSum"), ("absent", "nothing gives 'absent'"):
        model = training(
            f"""(float[n] x) => (float[n] d) {{
            sums = CumSum(x, axis)  d = {GRADIENT}<xs=["x"], y="{y}">(x) }}""",
            axis=np.int64(0),
        )
        refused(lambda model=model: Artifact(model), words)
