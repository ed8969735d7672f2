"""Writes net.mlir with torch-mlir's own importer, and for each function what PyTorch computes."""

from pathlib import Path

import edge_cases
import numpy as np
import torch
import torch.nn.functional as F
from torch_mlir import fx, ir
from torch_mlir.dialects import torch as torch_dialect
from torch_mlir.extras import fx_importer

ASSERT = torch.ops.aten._assert_scalar.default


class Dynamic(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(7, 8)
        self.linear = torch.nn.Linear(8, 8)
        self.convolution = torch.nn.Conv1d(8, 4, 3, padding=1)

    def forward(self, x, ids, pixels):
        batch, length, _ = x.shape
        y = self.linear(x + self.table(ids))
        heads = y.view(batch, length, 4, 2).transpose(1, 2)
        return (
            F.scaled_dot_product_attention(heads, heads, heads, is_causal=True),
            F.layer_norm(y, [8]).softmax(1)[:, -1],
            F.max_pool2d(self.convolution(y.mT), 3, 2, 1),
            F.interpolate(x.mT, 5, mode="linear"),
            x.log().argmax(1),
            x.log().clamp(-1, 0).cumsum(1),
            x.roll(-45, 1),
            torch.cat(x.split(4, 2)[::-1], 1).mean(1),
            (pixels // 3).maximum(pixels.flip(0)),
            pixels.sum() + torch.arange(length) * batch,
            (x.double() * 1e9).div(0.7, rounding_mode="floor") % 64,
        )


class Leftovers(torch.nn.Module):
    """torch-mlir lowers these to tm_tensor's ops."""

    def forward(self, x, at):
        mixed = F.scaled_dot_product_attention(x, x, x.cumsum(2))
        return mixed, x.flatten().index_put((at,), x.flatten()[:2])


def dynamic_inputs(batch, length):
    pixels = torch.randint(256, (length,), dtype=torch.uint8)
    return torch.randn(batch, length, 8), torch.randint(7, (batch, length)), pixels


def record(name, module, inputs):
    outputs = torch.utils._pytree.tree_leaves(module(*inputs))
    np.savez(f"{name}.in", *inputs)
    np.savez(f"{name}.out", *outputs)


def main():
    for dtype, bits, number in ((torch.uint16, 16, 27), (torch.uint64, 64, 29)):  # as ONNX's has
        fx_importer.TORCH_DTYPE_TO_MLIR_TYPE_ASM[dtype] = f"ui{bits}"
        fx_importer.TORCH_DTYPE_TO_INT[dtype] = number
    context = ir.Context()
    torch_dialect.register_dialect(context)
    importer = fx_importer.FxImporter(context=context)

    def add(name, module, inputs, shapes=None):
        options = {"dynamic_shapes": shapes, "prefer_deferred_runtime_asserts_over_guards": True}
        program = torch.export.export(module, inputs, **options).run_decompositions({})
        for node in program.graph.find_nodes(op="call_function", target=ASSERT):
            program.graph.erase_node(node)  # the importer lacks some of their conditions
        program.graph.eliminate_dead_code()
        fx.export_and_import(program, fx_importer=importer, func_name=name, decomposition_table={})
        record(name, module, inputs)

    edge_cases.EdgeCases.has_strides = False  # the dialect does not say how a tensor is stored
    add("edge_cases", *edge_cases.model())
    batch, length = torch.export.Dim("batch"), torch.export.Dim("length")
    dynamic, both = Dynamic().requires_grad_(False), {0: batch, 1: length}
    add("dynamic", dynamic, dynamic_inputs(2, 6), (both, both, [length]))
    record("dynamic.short", dynamic, dynamic_inputs(1, 1))
    record("dynamic.long", dynamic, dynamic_inputs(3, 33))

    inputs = torch.randn(1, 2, 7, 4), torch.tensor([-1, 3])
    text = ""
    for name, kind, whole in [
        ("decomposed", "torch", []),
        ("leftovers", "linalg-on-tensors", ["aten.scaled_dot_product_attention"]),
    ]:
        options = {"func_name": name, "output_type": kind, "backend_legal_ops": whole}
        lowered = fx.export_and_import(Leftovers(), *inputs, decomposition_table={}, **options)
        text += lowered.body.operations[0].get_asm(use_local_scope=True) + "\n"
        record(name, Leftovers(), inputs)
    Path("net.mlir").write_text(str(importer.module).replace("module {", "module {\n" + text, 1))
