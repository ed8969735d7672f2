"""A model of the cases in which a plain formula or lowering does not give PyTorch's result."""

import math

import torch
import torch.nn.functional as F

INF, NAN = math.inf, math.nan


def unsigned(pixels, odd):
    return {
        "sum": pixels.sum(),
        "times a float": pixels * odd[:4].nan_to_num(1, 2, 3),
        "order": torch.stack([pixels.argmax(), pixels.argsort()[0], (pixels > 127).sum()]),
        "arithmetic": torch.stack([pixels // 3, pixels >> 1, pixels.clamp(9, 200), pixels.abs()]),
        "joined with floats": torch.cat([pixels, odd]),
        "wider": torch.stack(
            [
                given.to(dtype).view(2, 2).t().double()
                for dtype, top in ((torch.uint16, 8), (torch.uint32, 24), (torch.uint64, 56))
                for given in (pixels.long() << top, pixels * 2.0**top)
            ]
        ),
        "wider itself": (pixels.long() << 24).to(torch.uint32),
        "wider in order": torch.stack(
            [
                (pixels.long() << top).to(dtype).argsort()
                for dtype, top in ((torch.uint16, 8), (torch.uint32, 24), (torch.uint64, 56))
            ]
        ),
        "widest sorted": (pixels.long() << 56).to(torch.uint64).sort().values,
    }


def not_finite(odd):
    column, row = odd[:, None], odd[None]
    rows = torch.stack([odd, odd.flip(0), odd.clamp_max(-INF).nan_to_num(-INF, 0, -INF)])
    return {
        "activations": torch.stack([F.relu6(odd), odd.relu(), F.hardtanh(odd), odd.sign(), -odd]),
        "bounds": torch.stack([column.clamp(min=row), column.maximum(row), column.fmin(row)]) + 1,
        "close": torch.isclose(column, row),
        "places": torch.stack([rows.argmax(1), rows.min(1).indices, rows.cummax(1).indices[:, -1]]),
        "extremes": torch.stack([rows.amax(1), (-rows).amin(1), rows.logsumexp(1)]),
        "pooled": F.max_pool1d(rows, 2, padding=1),
    }


def narrow(many):
    half, brain = many.half(), many.bfloat16()
    sums = [brain.mean(), brain.sum(), half.sum(), brain.cumsum(0)[-1], brain @ brain]
    sums += [F.avg_pool1d(brain[None], 4096), brain[None] @ brain[:, None]]
    sums += [F.conv1d(brain.view(1, 64, 64), brain.view(1, 64, 64))]
    return {"sums": torch.stack([each.float().view(()) for each in sums])}


def formulas(large, whole):
    divisors = torch.stack([large * 0 + 7, large * 0 - 0.1])
    return {
        "fmod": torch.stack([large.fmod(divisors), large % divisors, large // divisors]),
        "whole": torch.stack([whole // 7, whole % -7, whole.div(-7, rounding_mode="trunc")]),
        "logcumsumexp": large.logcumsumexp(0),
        "tails": torch.stack([large.hypot(large * 1e20), (large / 12).erfc()]),
    }


def moves(x, at):
    return {
        "put": x.index_put((at, at.flip(0)), x[0, :2]),
        "added": x.index_put((at,), x[:2], accumulate=True),
        "filled": x.index_fill(1, at, -1.0),
        "read": x[at],
        "rolled": x.roll((7, -23), (0, 1)),
        "strided": x.T[1:].as_strided((2, 2), (3, 1)) + x.T.diagonal(1)[:2],
    }


def windows(x, weight):
    planes = torch.stack([x, -x])
    most, places = F.adaptive_max_pool2d(planes[None], 3, return_indices=True)
    return {
        "uneven": most + F.adaptive_avg_pool2d(planes, 3),
        "uneven places": places,
        "unbatched": F.avg_pool1d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        "depthwise transposed": F.conv_transpose2d(planes[None], weight, stride=2, groups=2),
    }


def beside_infinities(odd, x):
    """A weight of exactly zero gives NaN, and the least other weight an infinity."""
    plane = x[:3, :3].where(x[:3, :3] != x[1, 1], odd[2])[None, None]
    weight = odd[2:4]
    return {
        "linear": F.interpolate(plane[0], 9, mode="linear"),
        "linear in f16": F.interpolate(plane[0].half(), 9, mode="linear").isnan(),
        "bilinear": F.interpolate(plane, (9, 1), mode="bilinear"),
        "bicubic": F.interpolate(plane, (9, 3), mode="bicubic").isnan(),
        "antialiased": F.interpolate(plane, (9, 2), mode="bilinear", antialias=True).isinf(),
        "group norm": F.group_norm(x[None, :2], 2, weight, weight.sign()),
        "instance norm": F.instance_norm(x[None, :2], weight=weight),
    }


def nearest(x, has_strides):
    """Small and channels-last results come from another kernel than the rest."""
    plane, long = x[None, None], x.flatten()[None, None, None].repeat(1, 1, 1, 4)
    by_channel = x.view(1, 1, 10, 4).repeat(1, 1, 14, 1).permute(0, 3, 1, 2)
    cases = [
        *((plane, factor) for factor in (1.1, 2.1, (1.1, 3), 0.7)),
        (plane.abs().byte(), 1.1),
        (plane[0], 1.1),
        (plane[None], 2.1),
        (long, (1, 1.006)),
        (long.double(), (1, 1.7)),
    ]
    if has_strides:
        cases += [(by_channel, (1, 1.006)), (by_channel.transpose(2, 3)[:, :, None], (1, 1.006, 1))]
    return {
        f"{mode} {n}": F.interpolate(given, scale_factor=factor, mode=mode)
        for mode in ("nearest", "nearest-exact")
        for n, (given, factor) in enumerate(cases)
    }


def powers(odd, x):
    half = odd.half()
    return {
        "roots": torch.stack([half**0.5, half**-0.5]),
        "rounded base": 1.0004 ** x.half() - 1,
        "rounded exponent": (-x.abs() - 1).clamp_min(-4).bfloat16().pow(3.001).float(),
    }


class EdgeCases(torch.nn.Module):
    has_strides = True

    def forward(self, pixels, odd, many, large, whole, x, at, weight):
        return {
            **unsigned(pixels, odd),
            **not_finite(odd),
            **narrow(many),
            **formulas(large, whole),
            **moves(x, at),
            **windows(x, weight),
            **beside_infinities(odd, x),
            **nearest(x, self.has_strides),
            **powers(odd, x),
        }


def model():
    torch.manual_seed(0)
    return EdgeCases(), (
        torch.tensor([250, 3, 128, 127], dtype=torch.uint8),
        torch.tensor([2.0, NAN, INF, -INF, -0.0, 0.0, 9.0]),
        torch.ones(4096),
        torch.tensor([1.0, 95.0, -14.0, 1e8, 1e10]),
        torch.tensor([2**60 + 12345, -(2**62) - 1, 5]),
        torch.randint(-99, 99, (5, 8)).float(),
        torch.tensor([-1, 2]),
        torch.randint(9, (2, 1, 3, 2)).float(),
    )
