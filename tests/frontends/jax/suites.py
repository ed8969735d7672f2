"""Several models as one, so that they share an export and a build."""

import jax
import networks
import operators


def together(*models):
    functions, examples, shapes = [], [], []
    for model in models:
        function, example, *open_sizes = model()
        functions.append(function)
        examples.append(example if isinstance(example, tuple) else (example,))
        fixed = jax.eval_shape(lambda x: x, example)
        shapes.append(open_sizes[0] if open_sizes else fixed)

    def compute(*given):
        return [function(*each) for function, each in zip(functions, given, strict=True)]

    return compute, tuple(examples), shapes


def all_networks():
    return together(networks.mlp, networks.convolutional, networks.transformer, networks.gradient)


def all_operators():
    names = "elements", "indexing", "ordering", "windows", "control", "open_sizes"
    return together(*(getattr(operators, name) for name in names))
