"""The rows of the table. Each prepares both sides, and returns a function that times one round."""

import functools
import json
from collections.abc import Callable
from pathlib import Path

from contestants import Ours, Peer, Setup, checkpoint_of, output_of
from figures import Figure, Round
from huggingface_hub import hf_hub_download
from llama import llama, quantized
from speech import whisper

RESNET50 = "microsoft/resnet-50@34c2154c194f829b11125337b98c8f5f9965ff19"
GPT2 = "openai-community/gpt2@607a30d783dfa663caf39e06633721c8d4cfcd7e"
ONNX_MINILM = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"
TOKENS = 128
PRIMES = (1021, 1031, 1033)
REDUCTION = (123, 45678)
#: By their functions in networks.py. The list was fixed before any work on their speed.
NETWORKS = {
    "encoder": "A BERT of MiniLM's shape, 4 by 512 tokens",
    "whisper_encoder": "Whisper tiny's encoder",
    "vit": "ViT-S/16",
    "convnext": "ConvNeXt Nano",
    "mobilenet": "MobileNetV2",
    "efficientnet": "EfficientNet-B0, 4 images",
    "resnext": "ResNeXt-50",
    "densenet": "DenseNet-121",
    "unet": "A U-Net with group norm, 128 by 128",
    "generator": "DCGAN's generator, 8 images",
    "graph": "GraphSAGE, 100,000 edges",
    "retrieval": "The top 10 of 20,000 documents, 16 queries",
    "lstm": "An LSTM of 2 layers, 8 by 64 steps",
    "recommender": "A recommender with embedding bags, 512 rows",
}
#: Added when that work was over, to show how well it carries over. Do not tune for them.
HELD_OUT = {
    "shufflenet": "ShuffleNet V2",
    "swin": "Swin-T",
    "t5": "T5 small's encoder, 2 by 256 tokens",
    "wav2vec2": "wav2vec 2.0 base, 3 seconds",
    "gru": "A bidirectional GRU, 4 by 50 steps",
}


def _duel(setup: Setup, what: str, executable: Path, peer: Peer, tolerance: float = 1e-3) -> Round:
    ours = Ours(setup, executable, peer, tolerance)
    return lambda: [Figure(what, ours.seconds() * 1e3, peer.name, peer.seconds() * 1e3, "ms")]


def resnet18(setup: Setup) -> Round:
    built = setup.build("resnet18")
    return _duel(setup, "ResNet-18", built, setup.peer("onnx", "resnet18", checkpoint_of(built)))


def minilm(setup: Setup) -> Round:
    built = setup.build("minilm")
    peer = setup.peer("onnx", "minilm", checkpoint_of(built), TOKENS)
    return _duel(setup, f"MiniLM, {TOKENS} tokens", built, peer)


def onnx(setup: Setup) -> Round:
    """Both sides run the published files, with their open sizes."""
    (name, revision), duels = ONNX_MINILM, []
    # Roundings that go the other way move the quantised model's results by several per cent.
    for stem, tolerance in (("model", 1e-3), ("model_quantized", 0.1)):
        file = hf_hub_download(name, f"onnx/{stem}.onnx", revision=revision)
        setup.scons(f"model={file}")
        built = setup.folder / "build" / f"{stem}.onnx" / "cpu" / stem
        peer = setup.peer("onnx", "onnx_file", file, TOKENS)
        duels.append(_duel(setup, f"MiniLM's {stem}.onnx, {TOKENS} tokens", built, peer, tolerance))
    return lambda: [figure for duel in duels for figure in duel()]


def resnet50(setup: Setup) -> Round:
    built = setup.build("transformers", f"checkpoint={RESNET50}")
    return _duel(
        setup, "ResNet-50", built, setup.peer("torch", "transformers", checkpoint_of(built), 0)
    )


def gpt2(setup: Setup) -> Round:
    built = setup.build("transformers", f"checkpoint={GPT2}", f"length={TOKENS}")
    peer = setup.peer("torch", "transformers", checkpoint_of(built), TOKENS)
    return _duel(setup, f"GPT-2, {TOKENS} tokens", built, peer)


def network(name: str, setup: Setup) -> Round:
    built = setup.export(Path(__file__).with_name("networks.py"), name)
    peers = [setup.peer(runtime, "network", name) for runtime in ("onnx", "torch")]
    return _duel(setup, (NETWORKS | HELD_OUT)[name], built, min(peers, key=Peer.seconds))


def matmul(setup: Setup) -> Round:
    built = setup.problem("primes", "matmul", "matmul", "f32", *PRIMES)
    what = f"matmul {'x'.join(map(str, PRIMES))}"
    return _duel(setup, what, built, setup.peer("torch", "matmul", *PRIMES))


def reduction(setup: Setup) -> Round:
    stub, (rows, columns) = ("reductions", "reduction_2d_static", "f32"), REDUCTION
    small = setup.problem("small", *stub, rows, columns)
    duel = _duel(
        setup, f"sums of {rows}x{columns}", small, setup.peer("torch", "row_sums", *REDUCTION)
    )
    many = -(-8 * _last_level_cache() // (4 * columns))
    large = setup.problem("large", *stub, many, columns)

    def one_round() -> list[Figure]:
        measured = setup.bench(large)
        ours, peak = measured["entries"][0]["gb_per_s"], measured["peak"]["gb_per_s"]
        what = f"sums of {many}x{columns}, 8 times the cache"
        return [*duel(), Figure(what, ours, "measured bandwidth", peak, "GB/s", 0.9)]

    return one_round


def _last_level_cache() -> int:
    """The bytes of all its instances."""
    caches = json.loads(output_of("lscpu", "--caches", "--bytes", "--json"))["caches"]
    return int(max(caches, key=lambda cache: int(cache["level"]))["all-size"])


_WHOLE = llama, quantized, resnet18, minilm, onnx, reduction, resnet50, gpt2, whisper, matmul
ROWS: dict[str, Callable[[Setup], Round]] = {row.__name__: row for row in _WHOLE} | {
    name: functools.partial(network, name) for name in NETWORKS | HELD_OUT
}
