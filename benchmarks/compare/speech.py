"""The row `whisper`: a spoken sentence, from its samples to its text, against generate()."""

import re
import shutil
import sys

import numpy as np
from contestants import Setup, checkpoint_of, output_of
from figures import Figure, Round

_SENTENCE = "The train to the coast leaves at noon, so we should have lunch at the station."
_RUNS = 5


def whisper(setup: Setup) -> Round:
    if not shutil.which("flite"):
        sys.exit("error: the row whisper needs flite to speak its sentence. Install that package.")
    sound = setup.folder / "sentence.wav"
    output_of("flite", "-voice", "slt", "-t", _SENTENCE, "-o", sound)  # that voice has 16 kHz
    built = setup.build("whisper")
    peer = setup.peer("torch", "whisper", checkpoint_of(built), sound)
    command = [built, sound, "--threads", setup.threads]
    ours, theirs = output_of(*command).strip(), np.load(peer.result).astype(np.uint8).tobytes()
    if ours.encode() != theirs:
        sys.exit(f"error: {built} heard {ours!r}, and {peer.name} {theirs.decode()!r}")

    def one_round() -> list[Figure]:
        (median,) = re.findall(r"P50 ([\d.]+) ms", output_of(*command, "--benchmark", _RUNS))
        what = "Whisper tiny, a spoken sentence"
        return [Figure(what, float(median), peer.name, peer.seconds() * 1e3, "ms")]

    return one_round
