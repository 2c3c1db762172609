# UNSUPPORTED: sanitized
# RUN: env CAIRN_PREFIX=%build PYTHONPATH=%root/tools/python:%root/test/e2e/Inputs \
# RUN:   %python -m harness %s
"""What a call takes, whose memory it gives back, and how it is stopped."""

import array
import faulthandler
import os
import pickle
import signal
import tempfile
import threading
import unittest
from pathlib import Path

import numpy as np
from harness import model_of, noise

import cairn

faulthandler.dump_traceback_later(120, exit=True)  # a call that is not stopped never ends
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
raises = unittest.TestCase().assertRaisesRegex
COUNTER = """(int64 n, float x) => (float y) {
    y = Loop(n, "", x) <body = g(int64 i, bool go, float a) => (bool again, float b) {
        again = Identity(go)  b = Cos(a) }> }"""


def identity(element):
    model = cairn.compile(model_of(f"({element}[n] x) => ({element}[n] y) {{ y = Identity(x) }}"))
    return lambda x: model.run(None, {"x": x})[0]


def refuses(function, cases):
    for given, words in cases:
        with raises(cairn.RunError, f"input 'x' .*{words}"):
            function(given)


def soon(action):
    threading.Timer(0.2, action).start()


def interrupt():
    os.kill(os.getpid(), signal.SIGINT)


def test_only_pythons_own_numbers_are_converted():
    floats = identity("float")
    assert floats([1, 0.1, np.inf]).tolist() == [1, np.float32(0.1), np.inf]
    assert floats(array.array("f", [2])).tolist() == [2]
    assert floats([]).shape == (0,)
    masked = np.ma.masked_equal(np.float32([1, 2]), 2)
    refuses(floats, [(None, "None"), ([None], "None"), (["1.5"], "'1.5'"), ([1j], "1j")])
    refuses(floats, [(array.array("d", [2]), "float64"), ([1e300], "1e.300"), (masked, "masked")])
    refuses(floats, [([[1], [1, 2]], "not an array"), (np.ones(1, ">f4"), ">f4")])


def test_arrays_that_cannot_be_passed_as_they_are():
    floats, x = identity("float"), noise(8)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1)
    for given in x[::2], x[::-1], unaligned, pickle.loads(pickle.dumps(x)):
        assert floats(given).tolist() == given.tolist()
    refuses(floats, [(x.view(np.int32), "int32"), (np.float64(x), "float64")])


def test_integers_keep_their_values():
    integers = identity("int64")
    assert integers([2.0, 2**62 + 1, True]).tolist() == [2, 2**62 + 1, 1]
    refuses(integers, [([1.5], "1.5"), ([np.nan], "no int64"), ([2**63], "no int64")])
    refuses(identity("uint8"), [([256], "256"), ([-1], "-1")])
    refuses(identity("bool"), [([2], "2")])


def test_strings_stay_whole():
    strings = identity("string")
    assert strings(["é", b"b", ""]).tolist() == ["é", "b", ""]
    refuses(strings, [(["a\0b"], "NUL"), (["a\0"], "NUL"), ([1], "int"), (None, "None")])
    with raises(cairn.CompileError, "NUL"):
        cairn.compile(model_of(COUNTER), output=["y\0z"])


def test_an_output_is_reused_only_once_nothing_looks_at_it():
    copy, x = identity("float"), noise(2 << 20)
    view = copy(x)[5:]
    first = view.ctypes.data - 20
    other = copy(-x)
    assert other.ctypes.data != first and (view == x[5:]).all()
    del view
    small = copy(x[:3])  # it must not take the large block along
    again = copy(2 * x)
    assert again.ctypes.data == first and (again == 2 * x).all()
    assert (small == x[:3]).all() and (other == -x).all()


def test_ctrl_c_stops_a_run():
    model = cairn.compile(model_of(COUNTER))
    soon(interrupt)
    with raises(KeyboardInterrupt, ""):
        model.run(None, {"n": 2**60, "x": 0.0})
    assert model.run(None, {"n": 1, "x": 0.0}) == [1]


def test_ctrl_c_passes_through_a_handler_that_came_later():
    """That one calls ours, which it found in place."""
    model = cairn.compile(model_of(COUNTER))
    model.run(None, {"n": 1, "x": 0.0})
    with tempfile.TemporaryFile() as dump:
        # Python reads the frames of other threads with no lock, and the timer is about to end.
        faulthandler.register(signal.SIGINT, dump, all_threads=False, chain=True)
        soon(interrupt)
        with raises(KeyboardInterrupt, ""):
            model.run(None, {"n": 2**60, "x": 0.0})
        faulthandler.unregister(signal.SIGINT)
        assert os.fstat(dump.fileno()).st_size


def test_a_handler_that_returns_lets_the_run_finish():
    model, steps = cairn.compile(model_of(COUNTER)), np.array(2**60)
    before = signal.signal(signal.SIGINT, lambda *_: steps.fill(1))
    soon(interrupt)
    assert model.run(None, {"n": steps, "x": 0.0}) == [1]
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_a_compile():
    with tempfile.TemporaryDirectory() as folder:
        os.mkfifo(endless := Path(folder, "model.onnx"))
        soon(interrupt)
        with raises(KeyboardInterrupt, ""):
            cairn.compile(endless)
        with raises(OSError, "No such device"):  # nothing is left to read it
            os.open(endless, os.O_WRONLY | os.O_NONBLOCK)
