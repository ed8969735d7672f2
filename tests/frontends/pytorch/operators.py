"""A model of the operators that we lower ourselves, or break down in our own way."""

import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F


class Operators(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = torch.nn.BatchNorm1d(8)
        self.norm.running_mean.normal_()
        self.norm.running_var.uniform_(0.5, 2)
        self.linear = torch.nn.Linear(8, 8)
        self.twin = torch.nn.Linear(8, 8)
        self.twin.weight = self.linear.weight
        self.register_buffer("columns", torch.tensor([5, 1]), persistent=False)

    def forward(self, x, ids, pixels):
        batch, length, _ = x.shape
        heads = x.view(batch, length, 4, 2).transpose(1, 2)
        pair = heads[:, :2]
        replaced = x.clone()
        replaced[:, :, self.columns] = x[:, :, :2]
        quantized, limits = torch.ops.quantized_decomposed, (0.01, 3, -127, 127, torch.int8)
        return {
            "rounded": quantized.dequantize_per_tensor(
                quantized.quantize_per_tensor(x, *limits), *limits
            ),
            "sums": x.cumsum(1),
            "counts": (ids > 2).cumsum(-1),
            "top": x.topk(3).values,
            "order_with_ties": ids.argsort(dim=1, descending=True, stable=True),
            "order_with_nans": x.log().argsort(dim=2, stable=True),
            "replaced": replaced,
            "added": x.new_zeros(7, 8).index_add(0, ids[0], x[0]),
            "tied": self.twin(self.linear(x)),
            "regrouped": x.transpose(0, 1).reshape(length, -1),
            "normed": F.layer_norm(self.norm(x.mT).mT, [8]) + x.std(2, keepdim=True),
            "grouped": F.group_norm(x.mT, 2, self.norm.running_var, self.linear.bias),
            "causal": F.scaled_dot_product_attention(
                heads, pair, pair, is_causal=True, enable_gqa=True
            ),
            "masked_rows": F.scaled_dot_product_attention(x, x, x, (ids > 3)[:, :, None]),
            "functions": x.erfc() + x.fmod(0.6) + x**3 + (1 / ids[..., None]).clamp_max(9),
            "at_the_threshold": torch.where(ids > 3, 0.1, 0.0) > 0.1,
            "brighter": pixels // 2 + 100,
            "cut_and_padded": F.pad(x, (1, -2)) / length**0.5,
            "padded_or_cut": F.pad(x, (0, 0, 1, 4 - length), value=2),
            "resized_to_five": F.interpolate(x.log().mT, 5, mode="linear").nan_to_num(7),
            "rolled": x.roll(-45, 1),
            "pooled": F.avg_pool1d(x.mT, 3, 2, 1, ceil_mode=True),
            "size": torch.sym_max(length, 3) * 2,
        }


def inputs(batch, length):
    torch.manual_seed(length)
    pixels = torch.randint(256, (2 * length,), dtype=torch.uint8)
    return torch.randn(batch, length, 8), torch.randint(7, (batch, length)), pixels


def model():
    torch.manual_seed(0)
    batch, length = torch.export.Dim("batch"), torch.export.Dim("length", min=1, max=40)
    return Operators(), inputs(2, 5), ({0: batch, 1: length}, [batch, length], [2 * length])
