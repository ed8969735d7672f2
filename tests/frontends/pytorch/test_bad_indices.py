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
