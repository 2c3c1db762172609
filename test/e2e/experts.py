# RUN: %python -m harness %s
"""Mixtures of experts give what ONNX Runtime gives."""

import numpy as np
from harness import Artifact, check, codes, model_of, noise, peer, refused

FEEDS = [{"x": noise(b, s, 64), "r": noise(b * s, 3)} for b, s in [(1, 1), (2, 9)]]
GATED = 'activation_type="swiglu", activation_alpha=1.7, activation_beta=1.0, swiglu_limit=1.5'


def mixture(node, **constants):
    return model_of(
        f"(float[b,s,64] x, float[t,3] r) => (float[] y) {{ y = com.microsoft.{node} }}",
        **constants,
    )


def test_experts_of_floats():
    weights = {"up": noise(3, 16, 64) / 8, "down": noise(3, 64, 16), "u": noise(3, 16)}
    check(mixture('MoE<k=2, activation_type="gelu">(x, r, up, u, down)', **weights), *FEEDS)


def test_each_layout_of_the_gate():
    up, rest = noise(3, 32, 64) / 8, {"down": noise(3, 64, 16), "u": noise(3, 64)}
    gate, linear = up[:, ::2], up[:, 1::2]
    node = f"MoE<k=2, normalize_routing_weights=1, {GATED}, swiglu_fusion="
    interleaved = mixture(node + '1>(x, r, up, "", down, u)', up=up, **rest)
    [wanted] = peer(interleaved).run(None, FEEDS[1])
    for model in [
        interleaved,
        mixture(node + '2>(x, r, up, "", down, u)', up=np.hstack([gate, linear]), **rest),
        mixture(node + '0>(x, r, up, "", down, u, linear)', up=gate, linear=linear, **rest),
    ]:
        assert np.allclose(Artifact(model).run(FEEDS[1])[0], wanted, atol=1e-4)


def test_experts_in_blocks_of_four_bits():
    model = mixture(
        f"""QMoE<k=2, {GATED}, swiglu_fusion=1, block_size=32>(x, r, up, s1, u, down, s2,
            "", "", "", "", z1, z2)""",
        up=codes(np.uint8, 3, 128, 32),
        down=codes(np.uint8, 3, 64, 32),
        s1=noise(3, 128, 2) / 30,
        s2=noise(3, 64, 2),
        z1=codes(np.uint8, 3, 128, 1),
        z2=codes(np.uint8, 3, 64, 1),
        u=noise(3, 128),
    )
    check(model, *FEEDS)


def test_experts_of_bytes_with_weights_of_their_own():
    model = mixture(
        'QMoE<k=1, expert_weight_bits=8>(x, r, up, s1, "", down, s2' + ', ""' * 7 + ", r)",
        up=codes(np.uint8, 3, 16, 64),
        down=codes(np.uint8, 3, 64, 16),
        s1=noise(3, 16),
        s2=noise(3, 64),
    )
    check(model, {**FEEDS[1], "r": np.abs(FEEDS[1]["r"])})


def test_an_expert_that_is_not_chosen_does_not_count():
    weights = {"up": noise(3, 16, 64), "down": noise(3, 64, 16)}
    feed = {"x": noise(1, 4, 64), "r": noise(4, 3) - np.float32([0, 9, 0])}
    node = 'MoE<k=2>(x, r, up, "", down)'
    [wanted] = peer(mixture(node, **weights)).run(None, feed)
    weights["down"][1] = np.nan
    assert np.allclose(Artifact(mixture(node, **weights)).run(feed)[0], wanted, atol=1e-4)


def test_what_is_left_out_is_refused():
    weights = {"up": noise(3, 16, 64), "down": noise(3, 64, 16)}
    for option, words in [("use_sparse_mixer=1", "use_sparse_mixer"), ("k=4", "its k")]:
        model = mixture(f'MoE<{option}>(x, r, up, "", down)', **weights)
        refused(lambda model=model: Artifact(model), words)
