"""What main.cpp needs beside the model: image decoders, and the checkpoint's settings as C++."""

import json
import math
import shutil
from pathlib import Path
from typing import Any

from scons_mlir import Job, UserError

IMAGE_FILES = [
    *(f"include/{name}.h" for name in ("turbojpeg", "png", "pngconf", "pnglibconf")),
    *(f"lib/lib{name}.a" for name in ("turbojpeg", "png16", "z")),
]


def copy_from_toolchain(name: str, job: Job) -> None:
    shutil.copyfile(job.toolchains["images"].install() / name, job.output)


def write_settings(job: Job) -> None:
    config = json.loads(job.source.read_bytes())["files"]["config.json"]
    if "pretrained_cfg" not in config:
        raise UserError("this is not a timm checkpoint. Try it with model=transformers.")
    wanted = config["pretrained_cfg"]
    channels, height, width = map(int, wanted["input_size"])
    crop, filter = wanted.get("crop_mode", "center"), wanted["interpolation"]
    is_inner_square = (channels, width, crop) == (3, height, "center") and wanted["crop_pct"] <= 1
    if not is_inner_square or filter not in ("bilinear", "bicubic"):
        raise UserError(
            "image.cpp makes square RGB crops from the centre, bilinear or bicubic. "
            "This checkpoint wants others: add them there."
        )
    job.output.write_text(f"""\
extern const int cropSize = {height}, shortSide = {math.floor(height / wanted["crop_pct"])};
extern const bool isBicubic = {int(filter == "bicubic")};
extern const float channelMean[] = {{{_per_channel(wanted["mean"])}}};
extern const float channelDeviation[] = {{{_per_channel(wanted["std"])}}};
extern const char *const labels[] = {{{", ".join(map(_literal, _labels(config, job)))}}};
""")


def _per_channel(numbers: list[Any]) -> str:
    """As floats, so that no text of a downloaded file becomes code. One may stand for all three."""
    return ", ".join(str(float(number)) for number in (numbers * 3)[:3])


def _labels(config: dict[str, Any], job: Job) -> list[str]:
    count = config["num_classes"]
    if not count:
        raise UserError("this checkpoint gives features, not classes. Use one with a classifier.")
    if isinstance(names := config.get("label_names"), list) and len(names) == count:
        return list(map(str, names))
    if count != 1000:
        return [f"class {number}" for number in range(count)]
    info = next(job.toolchains["torch"].install().glob("lib/*/site-packages/timm/data/_info"))
    lemmas = dict(line.split("\t") for line in _lines(info / "imagenet_synset_to_lemma.txt"))
    return [lemmas[synset] for synset in _lines(info / "imagenet_synsets.txt")]


def _lines(file: Path) -> list[str]:
    return file.read_text(encoding="utf-8").splitlines()


def _literal(text: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in text.encode()) + '"'
