# RUN: %python -m harness %s
"""Corners of the operators' specifications, where a wrong answer would be easy to miss."""

import numpy as np
from harness import OTHER_CPU, Artifact, check, compare, f32, model_of, noise, peer, refused
from onnx import helper, parser


def test_no_two_draws_are_the_same():
    model = parser.parse_model("""<ir_version: 10, opset_import: ["": 18, "local": 1]>
    main (float[8] x, bool c) => (float[?] y) {
      a = local.Noise(x)
      b = local.Noise(x)
      d = If(c) <then_branch = t () => (float[8] r) { r = RandomUniformLike(x) },
                 else_branch = e () => (float[8] r) { r = Identity(x) }>
      e = If(c) <then_branch = t () => (float[8] r) { r = RandomUniformLike(x) },
                 else_branch = e () => (float[8] r) { r = Identity(x) }>
      s = SequenceConstruct(x, x)
      m = SequenceMap(s) <body = g (float[8] v) => (float[8] r) { r = RandomUniformLike(v) }>
      f = ConcatFromSequence<axis=0>(m)
      two = Constant<value_int=2>()
      rows = Loop(two, c) <body = l (int64 i, bool go) => (bool on, float[8] r) {
        on = Identity(go)  r = local.Noise(x) }>
      all = Constant<value_ints=[-1]>()
      g = Reshape(rows, all)
      y = Concat<axis=0>(a, b, d, e, f, g)
    }
    <domain: "local", opset_import: ["": 18]> Noise (x) => (y) { y = RandomUniformLike(x) }""")
    (y,) = Artifact(model).run({"x": noise(8), "c": np.array(True)})
    assert len(set(y)) == 64, y


def test_a_nan_reaches_only_what_its_taps_do():
    model = model_of(
        """(float[1,2,h,w] x) => (float[1,?,?,?] y, float[1,?,?,?] z) {
        y = ConvTranspose<strides=[2,2], pads=[1,0,0,1], output_padding=[1,1]>(x, a)
        z = ConvTranspose<strides=[3,4], dilations=[2,2], group=2>(x, b) }""",
        a=noise(2, 3, 3, 3),
        b=noise(2, 2, 4, 3),
    )
    x = noise(1, 2, 5, 6)
    x[0, 0, 2, 3] = np.nan
    check(model, {"x": x})


def test_weights_belong_to_the_pool():
    vectorizer = """TfIdfVectorizer<mode="{}", min_gram_length=1, max_gram_length=2,
        max_skip_count=0, ngram_counts=[0,3], ngram_indexes=[5,0,1,3], pool_int64s=[7,8,9,7,8],
        weights=[1.0,10.0,100.0,0.5]>(x)"""
    model = model_of(
        f"""(int64[6] x) => (float[6] y, float[6] z) {{
        y = {vectorizer.format("TFIDF")}  z = {vectorizer.format("IDF")} }}"""
    )
    y, z = Artifact(model).run({"x": np.int64([7, 7, 8, 9, 7, 8])})
    assert y.tolist() == [20, 100, 0, 1, 0, 3] and z.tolist() == [10, 100, 0, 0.5, 0, 1], (y, z)


def test_resizing_and_unpooling_go_by_the_result():
    model = model_of(
        """(float[1,1,h,w] x) => (float[1,1,?,?] a, float[1,1,?,?] b, float[1,1,?,?] c,
                                  float[1,1,?,?] d) {
        a = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, , scales)
        b = Resize<nearest_mode="round_prefer_ceil">(x, , , sizes)
        c = Resize<nearest_mode="round_prefer_floor">(x, , , sizes)
        p, at = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)
        shape = Shape(x)
        d = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(p, at, shape) }""",
        scales=f32([1, 1, 1.5, 0.7]),
        sizes=[1, 1, 6, 9],
    )
    check(model, {"x": noise(1, 1, 20, 7)}, {"x": noise(1, 1, 5, 14)})


def test_stash_types():
    model = model_of(
        """(float[n,8] x) => (float[n,8] y, float[n,1] mean, float[n,8] z) {
        y, mean = LayerNormalization<stash_type=0>(x, g)
        z = RMSNormalization<stash_type=0>(x, g) }""",
        opset=23,
        g=np.ones(8, np.float32),
    )
    x = noise(3, 8)
    mean = x.mean(1, keepdims=True)
    y = (x - mean) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    z = x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5)
    check(model, {"x": x}, expected=[[y, mean, z]])


def matcher(*patterns):
    outputs = ", ".join(f"bool[n] y{k}" for k in range(len(patterns)))
    model = model_of(f"(string[n] x) => ({outputs}) {{}}", opset=20)
    for k, pattern in enumerate(patterns):
        model.graph.node.append(
            helper.make_node("RegexFullMatch", ["x"], [f"y{k}"], pattern=pattern)
        )
    return model


def test_patterns_are_those_of_re2():
    patterns = r"""\s \S [\s] [^\s] [a\S] \v [\v] a$\n (?m)a$\n^ a{,2} a{2} \12 [\d-x] [:a:] []a]
        [[:alpha:]-] [[.a.]] \Q(?=\E \x{b} (?P<n>a)+? (?i:A) \pL (a+)+b?c"""
    patterns = patterns.split()
    texts = [*"\v\n a-:]x5é", "a\n", "a{,2}", "aa", "a]", "(?=", "", "a" * 60 + "!c"]
    model = matcher(*patterns)
    wanted = peer(model).run(None, {"x": np.array(texts, object)})
    got = Artifact(model).run({"x": np.array(texts)})
    for pattern, *pair in zip(patterns, got, wanted, strict=True):
        compare(pattern, *pair, 0)
    for pattern, part in [(r"(a)\1", r"\1"), ("(?=a)a", "(?="), ("a++", "++"), (r"a\Z", r"\Z")]:
        refused(lambda pattern=pattern: Artifact(matcher(pattern)), f"'{part}'", "RE2")


def test_what_nothing_reads_is_refused_by_name():
    def compiled(node, opset=18):
        return Artifact(model_of(f"(float[2] x) => (float[2] y) {{ y = {node} }}", opset))

    refused(lambda: compiled("Relu<slope=3>(x)"), "Relu", "attribute 'slope' = 3")
    refused(lambda: compiled("Relu(x, x)"), "input 1, 'x'")
    refused(lambda: compiled("TopK<k=1>(x, x)", 1), "input 1, 'x'")
    refused(lambda: compiled("Relu(x)", 30), "opset 30", "convert_version")
    branch = "g () => (float[2] r) { r = Abs<new=1>(x) }"
    text = f"(bool c, float[2] x) => (float[2] y) {{ y = If(c) <then_branch = {branch},"
    text += "else_branch = h () => (float[2] r) { r = Abs(x) }> }"
    refused(lambda: Artifact(model_of(text)), "attribute 'new'")

    artifact = compiled('Relu<consumed_inputs=[0], __note="a">(x, "", "")', 1)
    assert artifact.run({"x": f32([-1, 2])})[0].tolist() == [0, 2]


def test_the_remainder_of_floats_is_exact():
    rng = np.random.default_rng(0)
    for name, kind in ("float", np.float32), ("double", np.float64):
        info = np.finfo(kind)
        odd = [0, -0.0, 1, -3, np.inf, np.nan, info.max, info.max / 3, info.smallest_subnormal * 7]
        y = (rng.normal(size=30000) * 2.0 ** rng.integers(-140, 90, 30000)).astype(kind)
        x = y * np.round(2 ** rng.uniform(-2, 28, y.size)).astype(kind)
        x = np.concatenate([x, np.nextafter(x, 0), x * kind(-0.7), np.repeat(odd, 9).astype(kind)])
        y = np.concatenate([y, y, y, np.tile(odd, 9).astype(kind)])
        model = model_of(f"({name}[n] x, {name}[n] y) => ({name}[n] z) {{ z = Mod<fmod=1>(x, y) }}")
        with np.errstate(invalid="ignore"):
            wanted = np.fmod(x, y)
        for flags in ["--verify-each"], OTHER_CPU:
            (got,) = Artifact(model, *flags).run({"x": x, "y": y})
            compare(name, got, wanted, 0)
            assert (np.signbit(got) == np.signbit(wanted))[wanted == 0].all()


def test_lanes_that_take_turns_between_distant_elements():
    """The grid's last axis reads one element from each row of theta, under the tail's mask."""
    model = model_of(
        "(float[a,b,c] theta, int64[4] size) => (float[] y) { y = AffineGrid(theta, size) }", 20
    )
    check(model, {"theta": noise(2, 2, 3), "size": np.int64([2, 1, 5, 11])})
