# UNSUPPORTED: sanitized
# RUN: rm -rf %t && mkdir %t && cd %t && env CAIRN_PREFIX=%build CAIRN_STRICT=1 \
# RUN:   CAIRN_CACHE_DIR=%t CAIRN_CACHE_LIMIT=1G \
# RUN:   PYTHONPATH=%root/tools/python:%root/test/e2e/Inputs %python -m harness %s
"""cairn.onnxruntime, held to the real package by doing the same with both."""

import queue
import warnings
from functools import wraps
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as real
from harness import f32, model_of

import cairn
import cairn.onnxruntime as ours

real.set_default_logger_severity(4)
SUM = model_of(
    """(float[n,2] x, float[n,2] w, float[2] c) => (float[rows,?] y, float[n,2] z) {
    y = Add(x, w)  z = Mul(y, c) }""",
    c=f32([2, 3]),
)
SUM.producer_name, SUM.doc_string, SUM.graph.doc_string = "tests", "adds", "and multiplies"
SUM.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
onnx.helper.set_model_props(SUM, {"labels": "a\nb", "größe": "2"})
X = f32([[1, 2], [3, 4], [5, 6]])
FEED = {"x": X, "w": X}


def plain(value):
    if isinstance(value, np.ndarray):
        return str(value.dtype), value.shape, value.tolist()
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def alike(test):
    """The test yields what it sees, and that must not depend on the package."""

    @wraps(test)
    def compare():
        for k, (got, wanted) in enumerate(zip(test(ours), test(real), strict=True)):
            assert plain(got) == plain(wanted), f"item {k}: {got} should be {wanted}"

    return compare


def session_of(ort, model=SUM, options=None):
    return ort.InferenceSession(model.SerializeToString(), options)


def failure(ort, call, *arguments):
    try:
        call(*arguments)
    except Exception as error:
        name = type(error).__name__
        if not str(error).startswith("[ONNXRuntimeError]"):
            return name
        assert type(error) is getattr(ort.capi.onnxruntime_pybind11_state, name)
        return name, str(error).split(" : ")[:3]
    raise AssertionError(f"{arguments} did not fail")


def attributes(thing, like):
    names = (name for name in dir(like) if name[0] != "_" and not callable(getattr(like, name)))
    found = {name: getattr(thing, name) for name in names}
    return {name: getattr(value, "name", value) for name, value in found.items()}


@alike
def test_a_session_describes_its_model(ort):
    session = session_of(ort)
    for values in session.get_inputs, session.get_outputs, session.get_overridable_initializers:
        yield [(str(value), value.name, value.type, value.shape) for value in values()]
    yield attributes(session.get_modelmeta(), session_of(real).get_modelmeta())
    yield session.get_providers(), session.get_provider_options(), ort.get_device()
    yield session.end_profiling()


@alike
def test_other_kinds_of_value(ort):
    model = model_of(
        """(seq(int32[]) s, optional(float16[2]) o, string[n] t)
            => (seq(int32[]) r, bool b, string[n] u) {
        r = Identity(s)  b = OptionalHasElement(o)  u = Identity(t) }"""
    )
    session = session_of(ort, model)
    yield list(map(str, session.get_inputs() + session.get_outputs()))
    yield session.run(None, {"s": [np.int32([1, 2]), np.int32([3])], "t": np.array(["é", ""])})


@alike
def test_maps_pass_through(ort):
    model = model_of(
        """(float[n,2] x) => (seq(map(string, float[])) y) {
        y = ai.onnx.ml.ZipMap<classlabels_strings=["a", "b"]>(x) }"""
    )
    session = session_of(ort, model)
    yield str(session.get_outputs()[0]), session.run(None, {"x": X})
    model = model_of(
        """(map(string, float[]) x) => (float[1,2] y) {
        y = ai.onnx.ml.DictVectorizer<string_vocabulary=["a", "b"]>(x) }"""
    )
    session = session_of(ort, model)
    yield str(session.get_inputs()[0]), session.run(None, {"x": {"b": 2.0}})


@alike
def test_options(ort):
    yield attributes(ort.SessionOptions(), real.SessionOptions())
    yield attributes(ort.RunOptions(), real.RunOptions())
    for kind in "GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder", "OrtMemType":
        yield {name: int(member) for name, member in getattr(ort, kind).__members__.items()}
    memory = ort.OrtMemoryInfo(
        "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    yield ort.create_and_register_allocator(memory, ort.OrtArenaCfg(0, -1, -1, -1))
    options = ort.SessionOptions()
    yield failure(ort, options.get_session_config_entry, "session.disable_prepacking")
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.execution_mode, options.enable_cpu_mem_arena = ort.ExecutionMode.ORT_PARALLEL, False
    options.optimized_model_filepath = f"{ort.__name__}.onnx"
    yield session_of(ort, SUM, options).get_session_options().enable_cpu_mem_arena
    yield options.get_session_config_entry("session.disable_prepacking")
    yield ort.InferenceSession(Path(options.optimized_model_filepath)).run(None, FEED)
    with warnings.catch_warnings(record=True) as seen:
        providers = [("CUDAExecutionProvider", {"device_id": 0}), "CPUExecutionProvider"]
        yield ort.InferenceSession(SUM.SerializeToString(), providers=providers).get_providers()
    yield [warning.category for warning in seen]


@alike
def test_free_dimensions_can_be_fixed(ort):
    for by, key in ("name", "n"), ("denotation", "DATA_BATCH"):
        options = ort.SessionOptions()
        getattr(options, f"add_free_dimension_override_by_{by}")(key, 3)
        options.add_free_dimension_override_by_name("absent", 5)
        session = session_of(ort, SUM, options)
        yield session.get_inputs()[0].shape, session.run(None, FEED)
        yield failure(ort, session.run, None, {"x": X[:2], "w": X[:2]})


def test_a_thread_count_takes_effect():
    options = ours.SessionOptions()
    options.intra_op_num_threads = 7
    session, before = session_of(ours, SUM, options), set(Path("/proc/self/task").iterdir())
    session.run(None, FEED)
    assert len(set(Path("/proc/self/task").iterdir()) - before) == 6


@alike
def test_it_takes_more_than_the_model_declares(ort):
    onnx.save(SUM, "sum.onnx")
    session = ort.InferenceSession("sum.onnx")
    Path("sum.onnx").unlink()
    for more in {}, {"c": f32([5, 7])}, {"w": X[:1]}, {"w": X[:1], "c": f32([0, 1])}, {}:
        yield session.run(["z", "y"], FEED | more)
    yield session.run([], {"x": X.tolist(), "w": ort.OrtValue.ortvalue_from_numpy(X)})

    unranked = model_of("(int64[] x) => (int64[] y) { y = Neg(x) }")
    session = session_of(ort, unranked)
    yield str(session.get_inputs()[0])
    for x in np.array(3), np.ones((2, 1), np.int64), [1.5, 2]:
        yield session.run(None, {"x": x})


@alike
def test_failures(ort):
    session = session_of(ort)
    for wrong in {"x": X.astype(float)}, {"x": X[0]}, {"x": X.T}, {"q": X}, {"w": X[:2]}:
        yield failure(ort, session.run, None, FEED | wrong)
    yield failure(ort, session.run, None, {"x": X})
    yield failure(ort, session.run, ["q"], FEED)
    options = ort.RunOptions()
    options.terminate = True
    yield failure(ort, session.run, None, FEED, options)
    options.terminate = False
    yield session.run(None, FEED, options)
    for model in "absent.onnx", b"junk", SUM.SerializeToString()[:-3], 3:
        yield failure(ort, ort.InferenceSession, model)


@alike
def test_asynchronous_calls(ort):
    options, answers = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = session_of(ort, SUM, options)
    session.run_async(None, FEED, lambda *answer: answers.put(answer), "mine")
    yield answers.get(timeout=60)


@alike
def test_ort_values(ort):
    array = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array)
    yield value.shape(), value.data_type(), value.element_type(), value.tensor_size_in_bytes()
    yield value.is_tensor(), value.has_value(), value.is_tensor_sequence(), value.device_name()
    value.update_inplace(2 * X)
    yield value.data_ptr() == array.ctypes.data, array
    yield [x.numpy() for x in session_of(ort).run_with_ort_values(None, {"x": value, "w": value})]
    for element in np.int32, onnx.TensorProto.BFLOAT16:
        yield ort.OrtValue.ortvalue_from_shape_and_type([2], element).data_type()
    yield failure(ort, ort.OrtValue.ortvalue_from_numpy, X, "cuda")


@alike
def test_bindings(ort):
    session, w, z = session_of(ort), X.copy(), np.zeros_like(X)
    binding = session.io_binding()
    yield failure(ort, binding.bind_cpu_input, "q", X)
    binding.bind_cpu_input("x", X)
    binding.bind_input("w", "cpu", 0, np.float32, w.shape, w.ctypes.data)
    yield failure(ort, session.run_with_iobinding, binding)
    binding.bind_output("z", "cpu", 0, np.float32, z.shape, z.ctypes.data)
    binding.bind_output("y")
    for _ in range(2):
        w += 1
        session.run_with_iobinding(binding)
        yield z, binding.copy_outputs_to_cpu(), [x.shape() for x in binding.get_outputs()]
    binding.clear_binding_outputs()
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(w))  # in place
    session.run_with_iobinding(binding)
    yield w
    for shape in [2, 2], [4, 2], [3, 3]:
        binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_shape_and_type(shape, 1))
        yield failure(ort, session.run_with_iobinding, binding)


NOISE = model_of(
    """(float[n] x) => (float[n] free, float[4] seeded) {
    free = RandomNormalLike(x)  seeded = RandomUniform<shape=[4], seed=1.0>() }"""
)


@alike
def test_random_operators_draw_afresh(ort):
    session, feed = session_of(ort, NOISE), {"x": X[0]}
    first, second = session.run(None, feed), session.run(None, feed)
    yield [(a == b).any() for a, b in zip(first, second, strict=True)]
    yield (session_of(ort, NOISE).run(None, feed)[1] == first[1]).all()


def test_seeds_repeat():
    def draw():
        return session_of(ours, NOISE).run(None, {"x": X[0]})[0].tolist()

    assert draw() != draw()
    ours.set_seed(5)
    assert draw() == draw()
    model = cairn.compile(NOISE)
    zero, same, other = (model.run(None, {"x": X[0]}, seed=seed)[0] for seed in (0, 0, 1))
    assert (zero == same).all() and (zero != other).all()


def test_metadata_and_version():
    assert cairn.compile(SUM).metadata == {"labels": "a\nb", "größe": "2"}
    assert cairn.__version__.count(".") == 2
