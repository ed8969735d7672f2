import re
from pathlib import Path

import numpy as np

from support import refusal


def test_each_index_error_names_the_operator_that_the_model_called(project):
    source = Path(__file__).with_name("bad_indices.py").read_text()
    program = project.build_file(project.write("net.py", source), "cpu", "check")
    names = re.findall(r'"(\w+)": lambda', source)
    for position, name in enumerate(names):
        at = np.ones(len(names), "i8")
        at[position] = 99
        said = refusal(program.try_run(*program.input_options([np.ones((3, 3), "f4"), at])))
        assert f"index out of range in {name} for a dimension of size" in said


def test_offsets_and_sizes_that_pytorch_rejects(project):
    source = """
        import torch
        import torch.nn.functional as F

        class Net(torch.nn.Module):
            def forward(self, x, offsets, y):
                bags = F.embedding_bag(torch.arange(3), x, offsets)
                return bags, y * 2 if y.shape[0] > 1 else y, F.pad(x, (1, 1), mode="reflect")

        def model():
            Dim = torch.export.Dim
            shapes = {"x": {1: Dim("n")}, "offsets": None, "y": [Dim("m", min=2)]}
            return Net(), (torch.rand(3, 4), torch.tensor([0, 1, 1]), torch.rand(3)), shapes
        """
    program = project.build_file(project.write("net.py", source), "cpu", "check")
    for width, offsets, length, words in [
        (2, [1, 1, 2], 2, "offsets must start at 0"),
        (2, [0, 2, 1], 2, "must not decrease"),
        (1, [0, 1, 2], 2, "dimension 1 of x must be at least 2"),
        (2, [0, 1, 2], 1, "dimension 0 of y must be at least 2"),
    ]:
        inputs = np.ones((3, width), "f4"), np.array(offsets), np.ones(length, "f4")
        assert words in refusal(program.try_run(*program.input_options(inputs)))
