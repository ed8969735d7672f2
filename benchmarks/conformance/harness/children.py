"""Work that may crash or hang."""

import io
import multiprocessing
from collections.abc import Callable
from typing import Any

import torch

_MOST_SECONDS = 600


class Failed(Exception):
    pass


def in_child(work: Callable[[], Any]) -> Any:
    """The fork has PyTorch loaded already."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def answer() -> None:
        buffer = io.BytesIO()
        torch.save(work(), buffer)
        sender.send_bytes(buffer.getvalue())

    child = multiprocessing.get_context("fork").Process(target=answer)
    child.start()
    sender.close()
    try:
        if not receiver.poll(_MOST_SECONDS):
            raise Failed("the export did not finish")
        return torch.load(io.BytesIO(receiver.recv_bytes()), weights_only=False)
    except EOFError:
        raise Failed("the export crashed") from None
    finally:
        child.kill()
        child.join()
