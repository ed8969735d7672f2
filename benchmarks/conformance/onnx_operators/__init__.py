"""The sweep of ONNX's node tests. It runs in the pinned PyTorch, with the pinned ONNX."""

import os
import runpy
import site

site.addsitedir(os.environ["ONNX_PACKAGES"])
load = runpy.run_path(f"{os.environ['ONNX_IMPORTER']}/launch.py")["load"]
