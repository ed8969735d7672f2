"""A converted checkpoint follows its source, and stands where a folder does."""

import hashlib
import http.server
import json
import shutil
import subprocess
import sys
import tarfile
import threading

import numpy as np
import pytest

from gguf_support import load_weights, make_checkpoint, values_of, write_gguf
from scons_mlir.frontends.checkpoint import read_location
from support import Executable, refusal, stages_run

COMMIT = "2" * 40
NORM = "model.norm.weight"


def converted(project):
    return read_location(project.root / "build/net/.checkpoint-location").folder


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.glob("[!.]*")}


def test_the_folder_follows_the_file(project, tiny, tmp_path):
    write_gguf(tiny, file := project.root / "A.GGUF", "Q4_0")
    project.scons(name := "checkpoint=A.GGUF")
    first = contents(folder := converted(project))
    assert stages_run(project.scons(name)) == []

    (folder / "tokenizer.json").unlink()
    (folder / "model.safetensors").unlink()
    project.scons(name)
    assert contents(folder) == first
    (folder / "config.json").write_text("{}")
    project.scons(name)
    assert contents(folder) == first

    other = make_checkpoint(tmp_path / "other", seed=1)
    expected = write_gguf(other, file, "Q4_0", metadata={"tokenizer.chat_template": None})
    project.scons(name)
    np.testing.assert_array_equal(load_weights(folder)[NORM], expected[NORM])
    assert first.keys() - contents(folder).keys() == {"chat_template.jinja"}
    assert stages_run(project.scons(name)) == []

    project.scons("-c", f"checkpoint={tiny}")
    assert not (project.root / "build").exists()


def test_another_file_leaves_the_weights_of_the_first_alone(project, tiny, tmp_path):
    write_gguf(tiny, project.root / "a.gguf", "Q4_0")
    write_gguf(make_checkpoint(tmp_path / "other", seed=1), project.root / "b.gguf", "Q4_0")
    project.scons("checkpoint=a.gguf")
    first = contents(folder := converted(project))
    project.scons("checkpoint=b.gguf")
    assert contents(folder) == first != contents(converted(project))
    project.scons("checkpoint=a.gguf")
    assert converted(project) == folder


def test_quantising_is_cached_by_content(project, tiny, tmp_path):
    def build(folder, kind="q4_0"):
        cache = f"cache={tmp_path / 'cache'}"
        return stages_run(project.scons(f"checkpoint={folder}", f"quantize={kind}", cache))

    assert "quantize" in build(tiny)
    first = contents(converted(project))
    assert first["tokenizer.json"] == (tiny / "tokenizer.json").read_bytes()
    assert build(tiny, "Q4_0") == []

    shutil.rmtree(project.root / "build")
    moved = tiny.rename(tmp_path / "moved")
    assert "quantize" not in build(moved)
    assert contents(folder := converted(project)) == first

    make_checkpoint(moved, seed=1)
    assert "quantize" in build(moved)
    assert contents(folder)["model.safetensors"] != first["model.safetensors"]
    build(moved, "q8_0")
    described = json.loads((project.root / "build/net/checkpoint.json").read_bytes())
    assert "model.layers.0.mlp.up_proj.weight.quants" in described["tensors"]
    assert "not one of none, q8_0" in refusal(project.try_scons("checkpoint=.", "quantize=q4_k"))


def test_a_file_of_floats_is_quantised_as_its_checkpoint_is(project, tiny):
    write_gguf(tiny, project.root / "sha256-1234")
    results = []
    for name in ("sha256-1234", tiny):
        project.scons(f"checkpoint={name}", "quantize=q8_0", "cache=off")
        results.append(contents(converted(project))["model.safetensors"])
    assert results[0] == results[1]
    write_gguf(tiny, project.root / "a.gguf", "Q8_0")
    done = project.try_scons("checkpoint=a.gguf", "quantize=q4_0")
    assert "a.gguf is quantised already" in refusal(done)


def test_a_split_file(project, tiny):
    expected = write_gguf(tiny, project.root / "a.gguf", "Q5_0", split_max_tensors=8)
    project.scons("checkpoint=a-00002-of-00003.gguf")
    arrays = load_weights(converted(project))
    for name, values in expected.items():
        np.testing.assert_array_equal(values_of(arrays, name), values)
    (project.root / "a-00003-of-00003.gguf").unlink()
    assert "a-00003-of" in refusal(project.try_scons("checkpoint=a-00001-of-00003.gguf"))


def test_a_build_with_nothing_to_do_imports_no_numpy(project, tiny):
    write_gguf(tiny, project.root / "a.gguf")
    arguments = "checkpoint=a.gguf", "quantize=q8_0", "cache=off"
    listing = {"PYTHONPROFILEIMPORTTIME": "1"}
    assert " numpy\n" in project.scons(*arguments, environment=listing).stderr
    assert " numpy\n" not in project.scons(*arguments, environment=listing).stderr


def test_new_weights_reach_the_program_and_its_package_without_compiling(project, tiny, tmp_path):
    project.write_sconstruct(
        'env.MlirProgram("net", "net.mlir", checkpoint=env.MlirCheckpoint("net", "a.gguf"))'
    )
    project.write(
        "net.mlir",
        f"""
        func.func @forward(%w: tensor<64xf32> {{scons_mlir.weight = "{NORM}"}}) -> tensor<64xf32> {{
          %sum = arith.addf %w, %w : tensor<64xf32>
          return %sum : tensor<64xf32>
        }}
        """,
    )
    for seed in (0, 1):
        expected = write_gguf(make_checkpoint(tiny, seed=seed), project.root / "a.gguf", "Q8_0")
        steps = stages_run(project.scons("build", "package"))
        (result,) = Executable(project.root / "build/net/cpu/net")()
        np.testing.assert_array_equal(result, 2 * expected[NORM])
        with tarfile.open(next(project.root.glob("build/**/*.tar*"))) as archive:
            (name,) = (each for each in archive.getnames() if each.endswith(".safetensors"))
            assert expected[NORM].tobytes() in archive.extractfile(name).read()
    assert set(steps) <= {"locate", "gguf", "checkpoint", "weights", "record", "package"}


@pytest.fixture
def hub(tiny, tmp_path):
    """Serves lab/tiny, which has two GGUF files."""
    write_gguf(tiny, tmp_path / "served.gguf", "Q8_0")
    data, fetched = (tmp_path / "served.gguf").read_bytes(), []
    names, digest = ["small/a.gguf", "b.gguf"], hashlib.sha1(data).hexdigest()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            body = data
            if "/tree/" in self.path:
                files = [
                    {"type": "file", "path": n, "size": len(data), "oid": digest} for n in names
                ]
                body = json.dumps(files).encode()
            elif self.path.startswith("/api/"):
                files = [{"rfilename": name} for name in names]
                body = json.dumps({"id": "lab/tiny", "sha": COMMIT, "siblings": files}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", digest)
            self.end_headers()
            return body

        def do_GET(self):
            if "/resolve/" in self.path:
                fetched.append(self.path.partition(f"{COMMIT}/")[2])
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        address = f"http://127.0.0.1:{server.server_port}"
        yield (
            {
                "HF_ENDPOINT": address,
                "HF_HUB_CACHE": str(tmp_path / "hub"),
                "HF_HUB_OFFLINE": "0",
                "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
            },
            fetched,
        )
        server.shutdown()


def test_a_file_on_the_hub(project, hub, tmp_path, monkeypatch):
    environment, fetched = hub
    for key, value in environment.items():
        monkeypatch.setenv(key, value)
    name = f"lab/tiny/small/a.gguf@{COMMIT}"
    project.scons(f"checkpoint={name}")
    assert fetched == ["small/a.gguf"]
    first = contents(converted(project))
    assert stages_run(project.scons(f"checkpoint={name}")) == []
    assert "has no file c.gguf" in refusal(project.try_scons("checkpoint=lab/tiny/c.gguf"))

    script = (
        "import pathlib, sys; from scons_mlir.frontends.checkpoint import vendor_checkpoint;"
        "vendor_checkpoint(sys.argv[1], pathlib.Path(sys.argv[2]))"
    )
    subprocess.run([sys.executable, "-c", script, name, tmp_path / "stick"], check=True)
    shutil.rmtree(project.root / "build")
    shutil.rmtree(tmp_path / "hub")
    offline = {"SCONS_MLIR_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "stick/checkpoints")}
    project.scons(f"checkpoint={name}", environment=offline)
    assert contents(converted(project)) == first
