"""onnxruntime's exceptions, whose texts start as they do there."""

from cairn._native import Error


class StatusError(Error):
    status = ""

    @classmethod
    def saying(cls, text: object) -> "StatusError":
        return cls(f"[ONNXRuntimeError] : {cls.status} : {text}")


def status_error(name: str, status: str) -> type[StatusError]:
    return type(name, (StatusError,), {"status": status, "__module__": "cairn.onnxruntime.capi"})


ERRORS = {
    name: status_error(name, f"{code} : {word}")
    for code, (name, word) in enumerate(
        [
            ("Fail", "FAIL"),
            ("InvalidArgument", "INVALID_ARGUMENT"),
            ("NoSuchFile", "NO_SUCHFILE"),
            ("NoModel", "NO_MODEL"),
            ("EngineError", "ENGINE_ERROR"),
            ("RuntimeException", "RUNTIME_EXCEPTION"),
            ("InvalidProtobuf", "INVALID_PROTOBUF"),
            ("ModelLoaded", "MODEL_LOADED"),
            ("NotImplemented", "NOT_IMPLEMENTED"),
            ("InvalidGraph", "INVALID_GRAPH"),
            ("EPFail", "EP_FAIL"),
            ("ModelLoadCanceled", "MODEL_LOAD_CANCELED"),
            ("ModelRequiresCompilation", "MODEL_REQUIRES_COMPILATION"),
            ("NotFound", "NOT_FOUND"),
            ("DeviceReset", "DEVICE_RESET"),
        ],
        start=1,
    )
}
Fail, InvalidArgument = ERRORS["Fail"], ERRORS["InvalidArgument"]
NoSuchFile, InvalidProtobuf = ERRORS["NoSuchFile"], ERRORS["InvalidProtobuf"]
