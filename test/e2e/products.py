# RUN: %python -m harness %s
"""The schedules of matmul, convolution and attention, at sizes around those of their tiles."""

import numpy as np
from harness import check, f32, model_of, noise


def test_matmul_with_an_epilogue():
    for depth, columns in [(7, 5), (64, 100), (4200, 48)]:
        model = model_of(
            f"""(float[m,{depth}] x) => (float[m,?] y) {{ p = MatMul(x, w)  s = Add(p, b)
            y = Relu(s) }}""",
            w=noise(depth, columns),
            b=noise(columns),
        )
        check(model, *({"x": noise(m, depth)} for m in (1, 13, 300)))


def test_matmul_of_two_inputs():
    model = model_of("(float[b,m,k] x, float[b,k,n] w) => (float[b,m,n] y) { y = MatMul(x, w) }")
    sizes = [(1, 1, 9, 40), (3, 17, 33, 1), (2, 50, 70, 67)]
    check(model, *({"x": noise(b, m, k), "w": noise(b, k, n, seed=1)} for b, m, k, n in sizes))


def test_a_few_vectors_and_a_matrix():
    for left, right in ("m,k", "k,n"), ("m,k", "n,k"), ("m,k", "k,3"), ("k,m", "k,1"):
        turned = f"transA={int(left == 'k,m')}, transB={int(right == 'n,k')}"
        model = model_of(
            f"""(float[{left}] x, float[{right}] w) => (float[m,?] y) {{
            p = Gemm<{turned}>(x, w)  y = Relu(p) }}"""
        )
        feeds = []
        for m, k, n in (1, 77, 4200), (3, 0, 5), (8, 19, 70), (1100, 70, 9), (9, 4500, 3):
            sizes = {"m": m, "k": k, "n": n, "3": 3, "1": 1}
            x, w = ([sizes[axis] for axis in axes.split(",")] for axes in (left, right))
            feeds.append({"x": noise(*x), "w": noise(*w, seed=1)})
        check(model, *feeds)


def test_weights_of_few_columns():
    model = model_of("(float[m,100] x) => (float[m,3] y) { y = MatMul(x, w) }", w=noise(100, 3))
    check(model, *({"x": noise(m, 100)} for m in (0, 1, 1301)))


def test_weights_chosen_by_index():
    model = model_of(
        """(float[n,s,70] x, int64[n] e) => (float[n,s,90] y) {
        w = Cast<to=1>(h)  g = Gather(w, e)  y = MatMul(x, g) }""",
        h=noise(5, 70, 90).astype(np.float16),
    )
    check(model, *({"x": noise(3, s, 70), "e": np.array([4, -5, 4])} for s in (1, 20)))


def test_a_cell_in_a_loop():
    model = model_of(
        """(float[b,t,12] x, float[b,12] h0, int64 n) => (float[b,12] y) {
        last, y, same = Loop(n, go, first, h0, w) <body = step (int64 i, bool c, int64 at,
            float[b,12] h, float[12,12] v) => (bool d, int64 before, float[b,12] u,
            float[12,12] z) {
            d = Identity(c)  z = Identity(v)  before = Sub(at, one)  e = Gather<axis=1>(x, at)
            p = MatMul(e, v)  q = MatMul(h, v)  s = Add(p, q)  u = Tanh(s) }> }""",
        w=noise(12, 12) / 4,
        go=True,
        first=np.int64(-1),
        one=np.int64(1),
    )
    feeds = ({"x": noise(3, 7, 12), "h0": noise(3, 12), "n": np.array(n)} for n in (0, 4, 7))
    check(model, *feeds)


def test_convolutions():
    kinds = [
        ("pads=[1,1,1,1]", (40, 16, 3, 3)),
        ("pads=[0,1,2,0], strides=[2,1], dilations=[1,2]", (9, 16, 3, 2)),
        ("group=16, pads=[2,2,2,2], strides=[2,2]", (16, 1, 5, 5)),
        ("group=16, pads=[1,1,1,1]", (16, 1, 3, 3)),
        ("group=4", (8, 4, 1, 1)),
        ("group=8, pads=[1,1,1,1], strides=[1,2]", (16, 2, 3, 3)),
        ("group=4, pads=[1,1,1,1]", (16, 4, 3, 3)),
        ("group=16, pads=[1,0,1,2]", (32, 1, 3, 3)),
    ]
    for attributes, shape in kinds:
        model = model_of(
            f"""(float[n,16,h,w] x) => (float[n,?,?,?] y) {{
            c = Conv<{attributes}>(x, k, b)  y = LeakyRelu(c) }}""",
            k=noise(*shape),
            b=noise(shape[0]),
        )
        check(model, {"x": noise(1, 16, 3, 4)}, {"x": noise(2, 16, 29, 18)})


def test_an_inverted_residual_block():
    for stride in (1, 2):
        model = model_of(
            f"""(float[n,8,h,w] x) => (float[n,8,?,?] y) {{
            e = Conv(x, up)  r = Relu(e)  d = Conv<group=48, pads=[1,1,1,1],
                strides=[{stride},{stride}]>(r, k)
            s = Relu(d)  y = Conv(s, down) }}""",
            up=noise(48, 8, 1, 1),
            k=noise(48, 1, 3, 3),
            down=noise(8, 48, 1, 1),
        )
        check(model, {"x": noise(1, 8, 1, 2)}, {"x": noise(3, 8, 61, 45)})


def test_transposed_convolution():
    model = model_of(
        """(float[n,6,t] x) => (float[n,10,?] y) {
        y = ConvTranspose<strides=[4], pads=[2,1], group=2>(x, k) }""",
        k=noise(6, 5, 7),
    )
    check(model, {"x": noise(1, 6, 1)}, {"x": noise(2, 6, 33)})


def test_transposed_convolutions_of_images():
    for attributes, shape in [
        ("strides=[2,2], pads=[1,0,2,1], output_padding=[1,1]", (6, 16, 4, 2)),
        ("strides=[2,3], pads=[1,1,1,0], output_padding=[1,0]", (6, 3, 3, 4)),
    ]:
        model = model_of(
            f"""(float[n,6,h,w] x) => (float[n,?,?,?] y) {{
            c = ConvTranspose<{attributes}>(x, k, b)  y = Relu(c) }}""",
            k=noise(*shape),
            b=noise(shape[1]),
        )
        check(model, {"x": noise(1, 6, 1, 1)}, {"x": noise(2, 6, 9, 37)})


def test_a_shallow_convolution_that_is_returned():
    model = model_of(
        """(float[n,2,h,w] x) => (float[n,20,?,?] y) {
        c = Conv<pads=[1,2,0,1], strides=[1,3], dilations=[2,1]>(x, k, b)  y = Relu(c) }""",
        k=noise(20, 2, 2, 3),
        b=noise(20),
    )
    check(model, {"x": noise(1, 2, 2, 1)}, {"x": noise(2, 2, 5, 3301)})


def test_attention_with_a_mask_and_a_cache():
    model = model_of(
        """(float[b,3,s,16] q, float[b,3,p,16] past, float[b,1,s,t] mask)
            => (float[b,3,s,16] y, float[b,3,?,16] k) {
        k = Concat<axis=2>(past, q)  kt = Transpose<perm=[0,1,3,2]>(k)  scores = MatMul(q, kt)
        m = Add(scores, mask)  w = Softmax(m)  y = MatMul(w, k) }"""
    )

    def feed(b, s, p):
        mask = f32(np.triu(np.full((b, 1, s, p + s), -np.inf), p + 1))
        return {"q": noise(b, 3, s, 16), "past": noise(b, 3, p, 16, seed=1), "mask": mask}

    check(model, feed(1, 70, 0), feed(2, 1, 40), feed(1, 5, 3))


def test_half_precision_weights():
    model = model_of(
        "(float[m,96] x) => (float[m,70] y) { w = Cast<to=1>(h)  y = MatMul(x, w) }",
        h=noise(96, 70).astype(np.float16),
    )
    check(model, *({"x": noise(m, 96)} for m in (1, 50)))


def test_a_left_side_that_folds_to_a_constant():
    model = model_of(
        """(float[2,1,2,1] x, float[5,1,1,1] w) => (float[2,5,1,2] y) {
        y = Conv<pads=[1,1,0,0], strides=[3,1]>(x, w, b) }""",
        b=noise(5),
    )
    check(model, {"x": noise(2, 1, 2, 1), "w": noise(5, 1, 1, 1)})


def test_three_products_of_one_input():
    model = model_of(
        """(float[b,n,8] x) => (float[b,n,12] q, float[b,4,n] k, float[b,n,5] v, float[b,n,5] r) {
        mq = MatMul(x, wq)  aq = Add(bq, mq)  q = Mul(aq, half)
        mk = MatMul(x, wk)  tk = Transpose<perm=[0,2,1]>(mk)  sk = Mul(tk, half)  k = Add(sk, half)
        r = MatMul(x, wv)  v = Add(r, bv) }""",
        wq=noise(8, 12),
        wk=noise(8, 4),
        wv=noise(8, 5),
        bq=noise(12),
        bv=noise(5),
        half=f32(0.5),
    )
    check(model, {"x": noise(2, 7, 8)}, {"x": noise(1, 0, 8)})


def test_dilated_convolutions_that_mostly_read_padding():
    kinds = [
        ("pads=[6,6,6,6], dilations=[6,6]", (20, 192, 3, 3)),
        ("pads=[12,9,12,7], dilations=[12,7], strides=[2,3]", (9, 192, 3, 3)),
        ("pads=[20,0,20,0], dilations=[40,1], group=2", (8, 96, 2, 1)),
    ]
    for attributes, shape in kinds:
        for sizes in "8,9", "h,w":
            model = model_of(
                f"""(float[n,192,{sizes}] x) => (float[n,?,?,?] y) {{
                c = Conv<{attributes}>(x, k, b)  y = Elu(c) }}""",
                k=noise(*shape),
                b=noise(shape[0]),
            )
            feeds, flags = [{"x": noise(2, 192, 8, 9)}], []
            if sizes == "h,w":
                feeds += [{"x": noise(1, 192, 1, 2)}, {"x": noise(1, 192, 27, 19)}]
                flags = ["--typical=h=8", "--typical=w=9"]
            check(model, *feeds, flags=flags)


def test_convolutions_with_few_filters():
    kinds = [
        ("pads=[1,1,1,1]", (3, 10, 3, 3)),
        ("pads=[0,5,1,2], strides=[2,1], dilations=[2,1]", (1, 10, 2, 7)),
        ("", (2, 10, 1, 4)),
    ]
    for attributes, shape in kinds:
        model = model_of(
            f"""(float[n,10,h,w] x) => (float[n,?,?,?] y) {{
            c = Conv{attributes and f"<{attributes}>"}(x, k, b)  y = Tanh(c) }}""",
            k=noise(*shape) / 8,
            b=noise(shape[0]),
        )
        check(model, {"x": noise(1, 10, 3, 4)}, {"x": noise(2, 10, 9, 163)})


def test_group_norm_spelled_as_instance_norm():
    for groups in 1, 4, 24:
        model = model_of(
            """(float[n,3,h,w] x) => (float[n,24,h,w] y, float[n,24,1,1] top) {
            c = Conv(x, k, far)  g = Reshape(c, grouped)  i = InstanceNormalization(g, scale, bias)
            s = Shape(c)  y = Reshape(i, s)  top = GlobalMaxPool(y) }""",
            k=noise(24, 3, 1, 1),
            far=noise(24) + 20,
            grouped=[0, groups, -1],
            scale=noise(groups),
            bias=noise(groups, seed=1),
        )
        check(model, {"x": noise(1, 3, 2, 3)}, {"x": noise(2, 3, 37, 41)})


def test_denormal_weights():
    decayed = noise(24, 16, 3, 3)
    decayed[::3] *= np.float32(1e-40)
    model = model_of(
        """(float[1,16,h,9] x, float[m,40] a) => (float[1,24,h,9] y, float[m,24] z) {
        y = Conv<pads=[1,1,1,1]>(x, decayed)  z = MatMul(a, tiny) }""",
        decayed=decayed,
        tiny=noise(40, 24) * np.float32(1e-39),
    )
    check(model, {"x": noise(1, 16, 10, 9), "a": noise(7, 40) * np.float32(1e37)})
