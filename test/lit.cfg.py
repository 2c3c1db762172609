"""How lit runs the tests. `build/bin/cairn-lit test/FOLDER` gives it the parameters."""

import os
from pathlib import Path

import lit.formats

params = lit_config.params
suite = config

suite.name = "cairn"
suite.test_format = lit.formats.ShTest(execute_external=True)
suite.suffixes = [".cairn", ".onnxtxt", ".py", ".test"]
suite.excludes = ["Inputs", "bench", "lit.cfg.py", "models"]
suite.test_source_root = str(Path(__file__).parent)
suite.test_exec_root = f"{params['build']}/test"

suite.substitutions.append(("%python", params["python"]))
suite.substitutions.append(("%root", str(Path(__file__).parent.parent)))
suite.substitutions.append(("%build", params["build"]))

# Programs that link with the build must share its sanitizers.
cxx = "clang++-19" if "clang" in params["cc"] else "g++"
suite.substitutions.append(("%cc", f"{params['cc']} {params['cflags']}"))
suite.substitutions.append(("%cxx", f"{cxx} {params['cflags']}"))

suite.environment["PATH"] = os.pathsep.join(
    [params["programs"], params["llvm"], os.environ["PATH"]]
)
suite.environment["PROCESSOR"] = params["processor"]  # the build's, which may be emulated
suite.environment["ORT_DISABLE_TELEMETRY"] = "1"
suite.environment["PYTHONDONTWRITEBYTECODE"] = "1"
suite.environment["PYTHONPATH"] = str(Path(__file__).parent / "e2e" / "Inputs")
suite.environment["CAIRN_CACHE_LIMIT"] = "0"  # a test of the cache sets up one of its own
suite.environment["BUILD"] = params["build"]
for name in (
    "HOME",
    "PIP_INDEX_URL",
    "PIP_CONFIG_FILE",
    "PIP_TRUSTED_HOST",
    "SSL_CERT_FILE",
    "http_proxy",
):
    if name in os.environ:
        suite.environment[name] = os.environ[name]
if "-fsanitize" in params["cflags"]:
    suite.available_features.add("sanitized")
    suite.environment["SANITIZED"] = "1"
if os.geteuid() == 0:
    suite.available_features.add("root")
if "slow" in params:
    suite.available_features.add("slow")
