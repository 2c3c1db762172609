"""Times `torch.compile(backend="cairn")` beside eager PyTorch and Inductor, with random weights.

Arguments select the models whose names hold them.
"""

import os
import statistics
import sys
import time

import torch
import torch._inductor.config
import transformers

from cairn.torch import backend

os.environ["CAIRN_STRICT"] = "1"
torch._inductor.config.freezing = True  # Inductor too may take the weights for constants


def resnet():
    sizes = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "layer_type": "basic"}
    return transformers.ResNetModel(transformers.ResNetConfig(**sizes)), torch.randn(1, 3, 224, 224)


def minilm():
    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
    return transformers.BertModel(transformers.BertConfig(**sizes)), torch.randint(999, (1, 128))


def median_ms(call, x):
    time.sleep(0.1)  # the last runtime's workers spin for a while
    times = []
    while sum(times) < 0.5:
        start = time.perf_counter()
        call(x)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


@torch.no_grad()
def measure(name, model, x):
    calls = {"eager": model.eval()}
    for title, chosen in ("inductor", "inductor"), ("cairn", backend):
        calls[title] = torch.compile(model, backend=chosen)
        wanted = model(x).pooler_output
        torch.testing.assert_close(calls[title](x).pooler_output, wanted, atol=1e-3, rtol=1e-3)
    rounds = [{title: median_ms(call, x) for title, call in calls.items()} for _ in range(3)]
    print(name, *(f"{title} {min(r[title] for r in rounds):.1f} ms" for title in calls), sep="  ")


if __name__ == "__main__":
    for name, make in {"resnet-18": resnet, "minilm": minilm}.items():
        if any(part in name for part in sys.argv[1:] or [""]):
            torch.manual_seed(0)
            measure(name, *make())
