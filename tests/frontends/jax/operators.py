"""JAX's operators, on values at the edges of their definitions. Each function is one model."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import export, lax

NAN, INF = float("nan"), float("inf")
FLOATS = np.array([NAN, INF, -INF, 0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -1, 3e9, -3e9, 300, 1e-3], "f4")


def normal(*shape):
    return np.random.randn(*shape).astype("f4")


def pairs(values):
    return tuple(each.ravel() for each in np.meshgrid(values, values))


def elements():
    def compute(a, b, i, j, u, v):
        unary = [lax.sign, lax.round, jnp.round, lax.floor, lax.is_finite, lax.rsqrt, lax.cbrt]
        unary += [lax.expm1, lax.log1p, lax.logistic, lax.erf, lax.erf_inv, lax.erfc, lax.asinh]
        binary = [lax.max, lax.min, lax.rem, lax.pow, lax.atan2, lax.ne, lax.le, lax.nextafter]
        whole = [lax.div, lax.rem, lax.max, lax.lt, lax.shift_left, lax.shift_right_logical]
        whole += [lax.shift_right_arithmetic, jnp.floor_divide]
        return {
            "unary": jnp.stack([f(a[:14]).astype("f4") for f in unary]),
            "binary": jnp.stack([f(a, b).astype("f4") for f in binary]),
            "clamp": lax.clamp(-1.0, a, b),
            "narrowed": lax.reduce_precision(a, 5, 3),
            "signed": jnp.stack([f(i, j).astype("i4") for f in whole]),
            "unsigned": jnp.stack([f(u, v).astype("u1") for f in whole]),
            "bits": [lax.clz(i), lax.population_count(u), lax.sign(u), abs(i), ~u],
            "to_integers": [a[:14].astype(type) for type in ("i4", "u4", "i1", "u1", "bool")],
            "from_integers": [u.astype("f4"), u.astype("i4"), i.astype("u1"), (i > 0).astype("f2")],
            "split": (split := lax.bitcast_convert_type(a[1:14], jnp.uint8)),
            "joined": lax.bitcast_convert_type(split[:, 2:], jnp.int16),
        }

    signed = np.array([0, 1, -1, 7, -7, 31, 32, -(2**31), 2**31 - 1], "i4")
    return compute, (*pairs(FLOATS), *pairs(signed), *pairs(np.array([0, 1, 7, 8, 200, 255], "u1")))


def indexing():
    def compute(x, rows, columns, start, large):
        spans = lax.ScatterDimensionNumbers((1,), (0,), (0, 1))
        corners = jnp.stack([rows, columns], 1)
        return {
            "clamped": x[rows],
            "filled": x.at[rows, columns].get(mode="fill"),
            "unsigned": x.at[large].get(mode="clip"),
            "batched": jax.vmap(lambda row, at: row[at])(x[:, :, 0], columns[:5]),
            "added": x.at[rows].add(x[0] * rows[:, None, None]),
            "set": x.at[:, columns].set(x[:, :1] + columns[:, None]),
            "greatest": x.at[rows, :, columns].max(0.5),
            "batched_product": jax.vmap(lambda row, at: row.at[at].mul(3))(x, columns[:5]),
            "partly_outside": lax.scatter_add(x[..., 0], corners, jnp.ones((7, 2)), spans),
            "counts": jnp.bincount(rows, length=5),
            "slice": lax.dynamic_slice(x, (start, -start, 1), (2, 2, 2)),
            "updated": lax.dynamic_update_slice(x, x[:2, :2], (start, 1, start)),
            "padded": lax.pad(x, x[0, 0, 0], [(-1, 2, 1), (0, 0, 0), (2, -1, 0)]),
            "moved": jnp.concatenate([x[::-2].T.reshape(6, 6), jnp.eye(6)]),
        }

    rows, columns = np.array([[0, 4, 9, -1, 4, -8, 2], [3, 0, 1, 7, 0, 2, -2]], "i4")
    return compute, (normal(5, 4, 3), rows, columns, np.int32(4), np.array([1, 2**32 - 1], "u4"))


def ordering():
    def compute(x, keys, small):
        return {
            "sorted": jnp.sort(x),
            "order": jnp.argsort(x, axis=0, descending=True),
            "two_keys": lax.sort((keys, small, x), num_keys=2),
            "top": [lax.top_k(x, 5), lax.approx_min_k(x[2], 3)[0]],
            "greatest": [jnp.argmax(x, 1), jnp.argmin(small, 0), x.max(0), (keys > 1).any(1)],
            "running": [jnp.cumsum(keys, 1), lax.cummax(x, 1, reverse=True), lax.cummin(small, 0)],
        }

    x = np.stack([FLOATS, FLOATS[::-1], np.nan_to_num(FLOATS)])
    return compute, (x, *(np.random.choice([0, 2, 255], x.shape).astype(t) for t in ("i4", "u1")))


def windows():
    short, long = (jnp.asarray(x, jnp.bfloat16) for x in ([0.3, -INF, 1e-9], normal(120)))

    def compute(x, kernel, small):
        def pool(x):
            return lax.reduce_window(x, -INF, lax.max, (1, 1, 3, 2), (1, 1, 2, 1), "SAME")

        def convolve(x, kernel):
            steps = {"lhs_dilation": (2, 1), "rhs_dilation": (1, 2), "feature_group_count": 2}
            return lax.conv_general_dilated(x, kernel, (2, 1), [(1, 2), (-1, 1)], **steps)

        wide = [(0, 0), (0, 0), (2, 0), (0, 1)]
        ones, halves = (1, 1, 1, 1), x.astype(jnp.bfloat16).reshape(2, -1)
        return {
            "ties": jax.grad(lambda x: (pool(x) ** 2).sum())(jnp.round(x)),
            "sums": lax.reduce_window(x, 0.0, lax.add, (1, 2, 2, 2), ones, wide, (1, 1, 2, 1)),
            "convolved": convolve(x, kernel),
            "gradients": jax.grad(lambda *given: convolve(*given).var(), (0, 1))(x, kernel),
            "batched": jnp.einsum("bchw,bdhw->cbd", x, x),
            "halves": lax.dot(halves, halves.T, preferred_element_type="f4"),
            "halved_weights": [halves[:, :3].astype("f4") * short, halves.astype("f4") * long],
            "bytes": lax.dot(small, small.T, preferred_element_type="i4"),
        }

    small = np.random.randint(0, 256, (3, 9)).astype("u1")
    return compute, (normal(2, 4, 5, 6), normal(6, 2, 3, 2), small)


def control():
    table = np.random.rand(200) > 0.5

    def compute(x, choice, seed):
        branches = [jnp.sin, jnp.negative, lambda x: x @ x]

        def step(state, row):
            state = jnp.tanh(state @ x + row)
            return state, state.sum()

        def recur(x):
            return lax.scan(step, x[0], x)[1].sum()

        key = jax.random.wrap_key_data(seed)
        return {
            "chosen": [lax.switch(choice + n, branches, x) for n in (0, 5)],
            "either": lax.cond(x.sum() > 0, lambda: x, lambda: x.T),
            "doubled": lax.while_loop(
                lambda s: abs(s[1]).max() < 50, lambda s: (s[0] + 1, s[1] * 2), (0, x)
            ),
            "scanned": lax.scan(step, x[0], x, reverse=True),
            "gradient": jax.grad(recur)(x),
            "random": jax.random.uniform(key, (7,)),
            "table": table ^ (choice > 0),
        }

    return compute, (normal(4, 4), np.int32(1), np.array([1, 2], "u4"))


def open_sizes():
    def compute(x, rows):
        count, image = x.shape[0], x[None, None]
        pooled = lambda x: lax.reduce_window(x, -INF, lax.max, (2, 2), (2, 2), "SAME")  # noqa: E731
        return {
            "moved": [x.reshape(2, -1), jnp.concatenate([x, x[::-1]]), jnp.pad(x, 1), x[1::2]],
            "sized": [x.mean(0), jnp.arange(count), jnp.eye(count) @ x, jnp.tile(x, (1, 2))],
            "ordered": [jnp.sort(x, 0), jnp.argmax(x, 0), lax.top_k(x.T, 2), jnp.cumsum(x, 0)],
            "indexed": [x[rows], x.at[rows].add(1), jnp.arcsin(x)],
            "windows": [pooled(x), lax.conv(image, jnp.ones((1, 1, 3, 3)), (2, 1), "SAME")],
            "gradient": jax.grad(lambda x: pooled(x).sum())(x),
            "scanned": lax.scan(lambda total, row: (total + row, total), x[0], x)[1],
        }

    example = normal(5, 4), np.array([4, 0, 4], "i4")
    return compute, example, export.symbolic_args_specs(example, ("n, 4", "m"), ["n >= 2"])
