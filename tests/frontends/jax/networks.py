"""Small networks in plain JAX, with random weights that they close over."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import export, lax


def normal(*shape, scale=1.0):
    return jnp.asarray(np.random.randn(*shape) * scale, jnp.float32)


def dense(inputs, outputs):
    return {"w": normal(inputs, outputs, scale=inputs**-0.5), "b": normal(outputs, scale=0.1)}


def linear(layer, x):
    return x @ layer["w"] + layer["b"]


def mlp():
    layers = [dense(24, 32), dense(32, 10)]

    def predict(x):
        return jax.nn.log_softmax(linear(layers[1], jax.nn.relu(linear(layers[0], x))))

    return predict, normal(5, 24)


def convolutional_parameters():
    filters = [normal(3, 3, 3, 8, scale=0.2), normal(3, 3, 8, 8, scale=0.1)]
    return {"filters": filters, "head": dense(8, 10)}


def classify(parameters, x):
    first, second = parameters["filters"]
    layout = "NHWC", "HWIO", "NHWC"
    x = jax.nn.relu(lax.conv_general_dilated(x, first, (1, 1), "SAME", dimension_numbers=layout))
    x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
    x = jnp.tanh(lax.conv_general_dilated(x, second, (2, 2), "SAME", dimension_numbers=layout))
    return linear(parameters["head"], x.mean((1, 2)))


def convolutional():
    parameters = convolutional_parameters()
    return lambda x: classify(parameters, x), normal(2, 12, 12, 3)


def block_parameters(width=32):
    sizes = {"qkv": (1, 3), "out": (1, 1), "up": (1, 2), "down": (2, 1)}
    layers = {name: dense(a * width, b * width) for name, (a, b) in sizes.items()}
    return layers | {"embedding": normal(50, width)}


def block(parameters, tokens):
    x = parameters["embedding"][tokens]
    parts = jnp.split(linear(parameters["qkv"], jax.nn.standardize(x)), 3, axis=-1)
    heads = (part.reshape(*tokens.shape, 2, -1) for part in parts)
    mixed = jax.nn.dot_product_attention(*heads, is_causal=True)
    x += linear(parameters["out"], mixed.reshape(x.shape))
    hidden = jax.nn.gelu(linear(parameters["up"], jax.nn.standardize(x)), approximate=False)
    return x + linear(parameters["down"], hidden)


def transformer():
    """Its batch and its length are open."""
    parameters, tokens = block_parameters(), np.random.randint(0, 50, (2, 16), np.int32)
    shapes = export.symbolic_args_specs(tokens, "batch, length")
    return lambda tokens: block(parameters, tokens), tokens, shapes


def gradient():
    def loss(parameters, images, labels):
        scores = jax.nn.log_softmax(classify(parameters, images))
        return -jnp.take_along_axis(scores, labels[:, None], 1).mean()

    example = convolutional_parameters(), normal(2, 12, 12, 3), np.array([3, 7], np.int32)
    return jax.value_and_grad(loss), example


def transformer_gradient():
    tokens = np.random.randint(0, 50, (2, 16), np.int32)
    return jax.grad(lambda p, tokens: (block(p, tokens) ** 2).mean()), (block_parameters(), tokens)
