"""models/whisper against transformers' generate(), with a tiny random checkpoint."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

from pytorch_support import run_in_torch
from support import Executable, Project, refusal

PCM, FLOAT, EXTENSIBLE = 1, 3, 0xFFFE
#: Each file, and the language that is asked for.
CASES = [("short.wav", None), ("short.wav", "en"), ("short.wav", "de"), ("long.wav", None)]


def sound(rate=16000, seconds=0.8):
    """Gliding tones that fade in and out, so that every rate gives the same sound."""
    t = np.arange(round(rate * seconds)) / rate
    tones = (np.sin(2 * np.pi * (f * t + 20 * np.sin(f * t / 90))) for f in range(200, 2700, 130))
    return sum(tones) / 22 * np.sin(np.pi * t / seconds) ** 2


def chunk(name, content):
    return name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


def wav(channels, rate=16000, bits=16, tag=PCM, extensible=False):
    samples, width = np.stack(channels, 1), bits // 8
    if tag == FLOAT:
        data = samples.astype(f"<f{width}").tobytes()
    else:
        whole = np.round(samples * 2.0 ** (bits - 1)).astype("<i4") + 128 * (bits == 8)
        data = whole.reshape(-1, 1).view(np.uint8)[:, :width].tobytes()
    block = width * len(channels)
    outer = EXTENSIBLE if extensible else tag
    form = struct.pack("<HHIIHH", outer, len(channels), rate, rate * block, block, bits)
    if extensible:
        form += struct.pack("<HHIH", 22, bits, 0, tag) + bytes.fromhex(
            "000000001000800000aa00389b71"
        )
    parts = chunk(b"JUNK", b"odd"), chunk(b"fmt ", form), chunk(b"data", data), chunk(b"id3 ", b"x")
    return chunk(b"RIFF", b"WAVE" + b"".join(parts))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("whisper"))
    (project.root / "short.wav").write_bytes(wav([sound()]))
    (project.root / "long.wav").write_bytes(wav([sound(seconds=2.7)]))
    shutil.copy(Path(__file__).with_name("whisper_reference.py"), project.root)
    script = f"""
        import json, whisper_reference as reference
        reference.save_tiny("tiny")
        print(json.dumps([reference.transcript("tiny", *case) for case in {CASES}]))
    """
    transcripts = json.loads(run_in_torch(project.root, script))
    project.scons("model=whisper", "checkpoint=./tiny", "target=sm_80", "emulate=yes")
    return Executable(project.root / "build/whisper/sm_80/whisper"), project.root, transcripts


def test_it_gives_transformers_transcripts(built):
    whisper, root, transcripts = built
    assert all(transcripts) and len(set(transcripts)) == 3
    for (file, language), expected in zip(CASES, transcripts, strict=True):
        done = whisper.run(root / file, *(["--language", language] if language else []))
        assert done.stdout.strip() == expected


def test_one_window_is_encoded_once(built):
    whisper, root, _ = built
    assert "calls: 1 of encode" in whisper.run(root / "short.wav", "--language=en").stderr


@pytest.mark.parametrize(
    ("rate", "form"),
    [
        (16000, {"bits": 8}),
        (44100, {"bits": 24, "extensible": True}),
        (48000, {"bits": 32, "tag": FLOAT, "extensible": True}),
        (8000, {"bits": 32}),
        (22051, {"bits": 64, "tag": FLOAT}),
    ],
)
def test_any_form_of_a_file_gives_the_same_samples(built, tmp_path, rate, form):
    middle = sound(rate)
    side = np.random.default_rng(0).uniform(-0.05, 0.05, len(middle))
    if rate > 40000:  # too high for 16 kHz, so it must not show
        middle += 0.05 * np.hanning(len(middle)) * np.sin(np.arange(len(middle)) * 2.0)
    (tmp_path / "other.wav").write_bytes(wav([middle + side, middle - side], rate, **form))
    built[0].run(tmp_path / "other.wav", "--samples", tmp_path / "heard.npy")
    heard = np.load(tmp_path / "heard.npy")[:12800]
    np.testing.assert_allclose(heard, sound(), rtol=0, atol=max(2.0 ** -form["bits"], 1e-4))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a WAV file"),
        (b"ID3" + bytes(99), "not a WAV file"),
        (wav([sound()])[:40], "header is damaged"),
        (wav([sound()], tag=0x55), "format 85"),
        (wav([sound()], tag=FLOAT), "16-bit samples"),
        (wav([np.zeros(0)]), "no samples"),
        (wav([np.array([np.nan])], bits=32, tag=FLOAT), "NaN"),
    ],
    ids=range(7),
)
def test_other_files_are_refused(built, tmp_path, content, cause):
    (tmp_path / "bad.wav").write_bytes(content)
    assert cause in refusal(built[0].try_run(tmp_path / "bad.wav"))


def test_a_truncated_file_is_pointed_out(built, tmp_path):
    (tmp_path / "cut.wav").write_bytes(wav([sound()])[:9000])
    assert "may be truncated" in built[0].run(tmp_path / "cut.wav").stderr


def test_an_unknown_language_is_refused(built):
    whisper, root, _ = built
    assert "Choose from: en de" in refusal(whisper.try_run(root / "short.wav", "--language=xx"))
