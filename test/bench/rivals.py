"""The other runtimes and compilers, at their documented settings. Each gives a call to time."""

import subprocess
import sys
import tempfile
from functools import partial
from importlib.metadata import version
from pathlib import Path

import onnx

COMPILE_SECONDS = 300


def openvino_default(path, feed, threads, **settings):
    """It computes in bf16 where the processor has that."""
    import openvino

    settings |= {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return partial(request.infer, feed, share_inputs=True, share_outputs=True)


# Without the second, it rounds f32 activations to 8 bits.
openvino = partial(
    openvino_default, INFERENCE_PRECISION_HINT="f32", DYNAMIC_QUANTIZATION_GROUP_SIZE=0
)


def with_fixed_sizes(path, feed):
    """The compilers are given the sizes, which is their best case."""
    model = onnx.load(path)
    for value in model.graph.input:
        for dim, size in zip(value.type.tensor_type.shape.dim, feed[value.name].shape, strict=True):
            dim.dim_value = size
    del model.graph.value_info[:]
    return model, [feed[value.name] for value in model.graph.input]


def iree(path, feed, _):
    import iree.runtime

    def tool(name, *words):
        command = [Path(sys.executable).parent / name, *words]
        subprocess.run(
            command, check=True, capture_output=True, cwd=folder, timeout=COMPILE_SECONDS
        )

    model, inputs = with_fixed_sizes(path, feed)
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder) / "model.onnx")
        upgrade = ["--opset-version=17"] if model.opset_import[0].version < 17 else []
        tool("iree-import-onnx", "model.onnx", *upgrade, "-o", "model.mlir")
        target = [
            "--iree-hal-target-device=local",
            "--iree-hal-local-target-device-backends=llvm-cpu",
        ]
        tuning = ["--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O2", "--iree-opt-data-tiling"]
        tool("iree-compile", "model.mlir", *target, *tuning, "-o", "model.vmfb")
        module = iree.runtime.load_vm_flatbuffer(
            (Path(folder) / "model.vmfb").read_bytes(), driver="local-task"
        )
    entry = next(
        name for name in module.vm_module.function_names if "$" not in name and name != "__init"
    )
    return partial(module[entry], *inputs)


def tvm(path, feed, _):
    import tvm
    from tvm import relax
    from tvm.relax.frontend.onnx import from_onnx

    model, inputs = with_fixed_sizes(path, feed)
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    module = relax.get_pipeline("zero")(
        relax.transform.DecomposeOpsForInference()(from_onnx(model))
    )
    machine = relax.VirtualMachine(tvm.compile(module, target), tvm.cpu())
    return partial(machine["main"], *map(tvm.runtime.tensor, inputs))


ROUNDING = "OpenVINO, default"  # no part of the speed-up, which is between equals
RIVALS = {"OpenVINO": openvino, ROUNDING: openvino_default, "IREE": iree, "TVM": tvm}
COMPILERS = ["IREE", "TVM"]
PACKAGES = {
    "ONNX Runtime": "onnxruntime",
    "OpenVINO": "openvino",
    "IREE": "iree-base-compiler",
    "TVM": "apache-tvm",
}


def versions(names):
    return ", ".join(f"{name} {version(PACKAGES[name])}" for name in ["ONNX Runtime", *names])
