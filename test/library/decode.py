# RUN: %cc -Wall -Wextra -Werror -I%root/include %root/docs/examples/decode/decode.c \
# RUN:   %build/lib/libcairn_runtime.a -o %t
# RUN: env PYTHONPATH=%root/test/e2e/Inputs:%root/test/python/Inputs %python %s %t
"""The example in C picks the tokens that ONNX Runtime's logits favour."""

import subprocess
import sys

from harness import Artifact
from language import all_logits, grouped

model, prompt = grouped(), [5, 80, 31, 7, 7, 64, 2, 90]
artifact = Artifact(model, "--dim=batch_size=1", "--last-position=logits")
printed = subprocess.check_output([sys.argv[1], artifact.path, "12", *map(str, prompt)])
tokens = list(map(int, printed.split()))
assert len(tokens) == 12 and len(set(tokens)) > 1, tokens
assert tokens == all_logits(model, prompt + tokens)[len(prompt) - 1 : -1].argmax(1).tolist()
