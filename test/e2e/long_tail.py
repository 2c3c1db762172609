# RUN: %python -m harness %s
"""What ONNX's backend tests leave out of the rarer operators."""

import numpy as np
from harness import Artifact, check, f32, model_of, noise, refused


def test_fourier_transforms_of_any_length():
    model = model_of(
        """(float[2,n,1] x) => (float[2,n,2] y, float[2,n,2] back) {
        y = DFT(x)  back = DFT<inverse=1>(y) }""",
        opset=17,
    )
    signals = [noise(2, n, 1) for n in (1, 2, 64, 97, 50021)]
    spectra = [np.fft.fft(x.astype(np.float64), axis=1) for x in signals]
    wanted = [
        [f32(np.dstack([s.real, s.imag])), np.dstack([x, 0 * x])]
        for x, s in zip(signals, spectra, strict=True)
    ]
    check(model, *({"x": x} for x in signals), expected=wanted)


def test_regions_of_interest():
    model = model_of(
        """(float[2,3,h,w] x, float[n,5] rois) => (float[n,3,2,3] y) {
        y = MaxRoiPool<pooled_shape=[2,3], spatial_scale=0.5>(x, rois) }"""
    )
    rois = f32([[0, 0, 0, 15, 13], [1, 3, 5, 9, 6], [1, 40, 40, 50, 50]])
    check(model, {"x": noise(2, 3, 8, 9), "rois": rois})


def test_samples_far_outside_the_image():
    for padding in ("zeros", "border", "reflection"):
        model = model_of(
            f"""(float[1,2,h,w] x, float[1,5,7,2] grid) => (float[1,2,5,7] y) {{
            y = GridSample<padding_mode="{padding}">(x, grid) }}""",
            opset=20,
        )
        check(model, {"x": noise(1, 2, 4, 6), "grid": 3 * noise(1, 5, 7, 2)})


def test_random_numbers_have_their_distribution():
    model = model_of(
        """(float[n] x, float[1,3] logs)
            => (float[n] u, float[n] g, float[n] other, int32[1,?] classes, float[n] dropped) {
        u = RandomUniformLike<low=2.0, high=4.0, seed=1.0>(x)
        g = RandomNormalLike<mean=1.0, scale=3.0>(x)
        other = RandomNormalLike<mean=1.0, scale=3.0>(x)
        classes = Multinomial<sample_size=40000>(logs)
        dropped = Dropout(x, ratio, yes) }""",
        ratio=f32(0.25),
        yes=np.True_,
    )
    feed = {"x": np.ones(40000, np.float32), "logs": np.log(f32([[0.2, 0.5, 0.3]]))}
    u, g, other, classes, dropped = Artifact(model).run(feed)
    assert 2 <= u.min() < 2.01 and 3.99 < u.max() <= 4 and abs(u.mean() - 3) < 0.02
    assert (
        abs(g.mean() - 1) < 0.06
        and abs(g.std() - 3) < 0.06
        and abs(np.corrcoef(g, other)[0, 1]) < 0.03
    )
    assert np.allclose(np.bincount(classes[0]) / 40000, [0.2, 0.5, 0.3], atol=0.01)
    assert abs((dropped == 0).mean() - 0.25) < 0.01 and abs(dropped.mean() - 1) < 0.02
    assert np.array_equal(u, Artifact(model, "-O0").run(feed)[0])


def test_strings_beyond_ascii():
    model = model_of(
        """(string[n] x) => (string[?] upper, bool[n] hit, string[n,?] words, int64[n] counts) {
        upper = StringNormalizer<case_change_action="UPPER", stopwords=["ÉTÉ"]>(x)
        hit = RegexFullMatch<pattern="é.é">(x)  words, counts = StringSplit(x) }""",
        opset=20,
    )
    wanted = [
        ["Ø  ЖУК ", ""],
        [True, False, False],
        [["été", ""], ["ø", "жук"], ["", ""]],
        [1, 2, 0],
    ]
    types = [object, bool, object, np.int64]
    check(
        model,
        {"x": np.array(["été", "ø  жук ", ""])},
        expected=[list(map(np.array, wanted, types))],
    )


def test_casts_between_strings_and_numbers():
    model = model_of(
        """(string[n] x) => (float[n] y, string[n] back, int64[1] whole) {
        y = Cast<to=1>(x)  back = Cast<to=8>(y)  whole = Cast<to=7>(big) }""",
        big=np.array(["9007199254740993"], object),
    )
    wanted = [
        f32([0.1, -np.inf, 100]),
        np.array(["0.1", "-INF", "100"], object),
        np.array([2**53 + 1]),
    ]
    check(model, {"x": np.array(["0.1", "-inf", "1e2"])}, expected=[wanted])
    refused(lambda: Artifact(model).run({"x": np.array(["one"])}), "Cast", "not a number")
