# UNSUPPORTED: sanitized
# RUN: env CAIRN_PREFIX=%build PYTHONPATH=%root/tools/python:%root/test/e2e/Inputs \
# RUN:   %python -m harness %s
"""Dicts and their strings, as inputs and as outputs, beside ONNX Runtime."""

import os
import pickle
import unittest

import numpy as np
from harness import compare, model_of, noise, peer

import cairn
import cairn.onnxruntime as ort

raises = unittest.TestCase().assertRaisesRegex


def types(model):
    return [(value.name, value.type) for value in (*model.get_inputs(), *model.get_outputs())]


def test_a_classifier_ends_in_a_list_of_dicts():
    source = model_of(
        """(float[n,3] x) => (seq(map(string, float)) a, float[n,3] y, seq(map(int64, float)) b) {
        a = ai.onnx.ml.ZipMap <classlabels_strings = ["no", "é", ""]> (x)
        y = Neg(x)
        b = ai.onnx.ml.ZipMap <classlabels_int64s = [7, -1, 3]> (y) }"""
    )
    model, theirs = cairn.compile(source), peer(source)
    assert types(model) == types(theirs)
    for rows in 5, 0, 1:
        feed = {"x": noise(rows, 3)}
        assert model.run(["b", "a", "b"], feed) == theirs.run(["b", "a", "b"], feed)
    a, y, b = pickle.loads(pickle.dumps(model)).run(None, feed, buffers={"y": noise(1, 3)})
    assert [*a[0].values()] == (-y[0]).tolist() and [*b[0].values()] == y[0].tolist()
    with raises(cairn.RunError, "takes no buffer"):
        model.run(None, feed, buffers={"a": noise(1, 3)})
    with raises(cairn.RunError, "no output 'a.keys'"):
        model.run(["a.keys"], feed)


def test_dicts_become_rows():
    source = model_of(
        """(map(string, float) s, float[1] z, map(int64, float) n) =>
        (float[1,4] a, float[1,?] b, int64[1,6] c, float[1] y) {
        a = ai.onnx.ml.DictVectorizer <string_vocabulary = ["c", "a", "b", "a"]> (s)
        b = ai.onnx.ml.CastMap (n)
        c = ai.onnx.ml.CastMap <cast_to = "TO_INT64", map_form = "SPARSE", max_map = 6> (n)
        y = Neg(z) }"""
    )
    model, theirs = cairn.compile(source), peer(source)
    assert types(model) == types(theirs)
    feed = {"s": {"a": 1.5, "x": 9.0, "c": -2.0}, "n": {4: 2.5, 9: 1.0, 0: -7.0}}
    feed["z"] = noise(1)
    for pair in zip("abcy", model.run(None, feed), theirs.run(None, feed), strict=True):
        compare(*pair, 0)
    a, b = model.run(["a", "b"], feed | {"s": {}, "n": {}})
    assert a.tolist() == [[0] * 4] and b.shape == (1, 0)
    for wrong, words in (
        ({"s": np.ones(3, np.float32)}, "input 's' is a ndarray, but the model takes one dict"),
        ({"s": {1: 1.0}}, "holds a int, but the model takes strings"),
        ({"n": {1: "one"}}, "input 'n' holds 'one'"),
        ({"n": {-1: 1.0}}, "a key of its map is negative"),
    ):
        with raises(cairn.RunError, words):
            model.run(None, feed | wrong)


def test_no_call_sees_the_strings_of_another():
    source = model_of(
        """(string[n] x) => (int64[n] y, string[n] z) {
        y = ai.onnx.ml.LabelEncoder <keys_strings = ["w5", "w70"], values_int64s = [1, 2]> (x)
        z = Identity(x) }"""
    )
    model = cairn.compile(source)
    for count in 6, 500, 0, 70000, 80, 3:
        words = [f"w{k}" for k in reversed(range(count))]
        y, z = model.run(None, {"x": np.array(words, object)})
        assert z.tolist() == words
        assert y.tolist() == [{"w5": 1, "w70": 2}.get(word, -1) for word in words]


def test_dicts_of_strings():
    source = model_of(
        """(map(int64, string) t) => (float[1,?] a, string[1,4] b, map(int64, string) same) {
        a = ai.onnx.ml.CastMap (t)
        b = ai.onnx.ml.CastMap <cast_to = "TO_STRING", map_form = "SPARSE", max_map = 4> (t)
        same = Identity(t) }"""
    )
    a, b, same = cairn.compile(source).run(None, {"t": (given := {3: "0.25", 1: "12"})})
    assert (a.tolist(), b.tolist(), same) == ([[12, 0.25]], [["", "12", "", "0.25"]], given)


def test_dicts_pass_through_the_stand_in():
    source = model_of(
        """(map(string, float) s) => (seq(map(int64, float)) y) {
        x = ai.onnx.ml.DictVectorizer <string_vocabulary = ["a", "b"]> (s)
        y = ai.onnx.ml.ZipMap <classlabels_int64s = [7, 3]> (x) }"""
    )
    os.environ["CAIRN_STRICT"] = "1"
    session, theirs = ort.InferenceSession(source.SerializeToString()), peer(source)
    for given in {"b": 2.0}, {"b": 1.0, "c": 5.0, "a": -1.0}:
        assert session.run(["y"], {"s": given}) == theirs.run(["y"], {"s": given})
    assert types(session) == types(theirs)
    assert [value.shape for value in session.get_outputs()] == [theirs.get_outputs()[0].shape]
    assert session.get_modelmeta().custom_metadata_map == {}
