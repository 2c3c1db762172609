"""What a spawned process finds under this name. The stand-in then takes this module's place."""

import cairn.onnxruntime

cairn.onnxruntime.install()
