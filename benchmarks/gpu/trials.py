"""For each kind of program: random inputs, PyTorch's answer, and the peers to time."""

import copy

import torch
from architectures import NETWORKS
from checkpoints import write_safetensors
from llama_trial import try_llama
from programs import COMPILED, CUBLAS, EAGER
from trial import Trial, Wrong

from cases import try_cases


def try_numeric_cases(trial: Trial) -> None:
    if bad := try_cases(trial.folder.parent, has_gpu=not trial.emulated):
        raise Wrong(", ".join(bad))


def try_reduction(trial: Trial) -> None:
    matrix = torch.randn(trial.program["sizes"], device=trial.device)
    ours = trial.check_and_time([matrix], matrix.sum(1, dtype=torch.float64), 1e-5)
    trial.against(EAGER, ours, lambda: torch.sum(matrix, 1))
    with trial.compiler() as compile:
        # It closes over its input, which a graph would otherwise copy in every run.
        torch._dynamo.mark_static_address(matrix)
        trial.against(COMPILED, ours, compile(lambda: torch.sum(matrix, 1)))
    trial.against_bandwidth(ours, 4 * matrix.numel())


def try_matmul(trial: Trial) -> None:
    m, n, k = trial.program["sizes"]
    a, b = (torch.randn(shape, device=trial.device).half() for shape in [(m, k), (k, n)])
    ours = trial.check_and_time([a, b], a.double() @ b.double(), 1e-4)
    if trial.emulated:  # many processors have no f16 arithmetic
        a, b = a.float(), b.float()
    trial.against(CUBLAS, ours, lambda: a @ b)


def try_network(trial: Trial) -> None:
    program = trial.program
    dtype = {"f32": torch.float32, "bf16": torch.bfloat16}[program["dtype"]]
    net = NETWORKS[program["network"]](*program["arguments"]).to(trial.device, dtype)
    weights = {name: each for name, each in net.state_dict().items() if each.is_floating_point()}
    write_safetensors(
        trial.scratch,
        {name: each.shape for name, each in weights.items()},
        program["dtype"].upper(),
        lambda name: weights[name].cpu().view(torch.uint8).numpy().tobytes(),
    )
    x = torch.randn(program["shape"], device=trial.device).to(dtype)
    exact = copy.deepcopy(net).double()(x.double())  # in f32, cuDNN would use tf32
    options = ["--checkpoint", trial.scratch] if weights else []
    ours = trial.check_and_time([x.float()], exact, program["tolerance"], *options)
    trial.against(program["peer"], ours, lambda: net(x))
    with trial.compiler() as compile:
        compiled = compile(net)
        trial.against(COMPILED, ours, lambda: compiled(x))


TRIALS = {
    "cases": try_numeric_cases,
    "reduction": try_reduction,
    "matmul": try_matmul,
    "network": try_network,
    "llama": try_llama,
}
