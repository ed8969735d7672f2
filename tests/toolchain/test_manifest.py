from pathlib import Path

import pytest

from scons_mlir.errors import UserError
from scons_mlir.toolchain.manifest import read_manifest
from scons_mlir.toolchain.patterns import compile_patterns

GOOD = 'format = 1\n[toolchain.a]\nversion = "==1"\npackages = ["tool"]\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD + "kep = []", "toolchain 'a': unknown key 'kep'. Did you mean 'keep'?"),
        (GOOD.replace("toolchain", "toolchains"), "Did you mean 'toolchain'?"),
        (GOOD.replace("format = 1", "format = 2\nnews = 1"), "has format 2"),
        (GOOD.replace("format = 1", ""), "the key 'format' is missing"),
        (GOOD.replace('version = "==1"', ""), "the key 'version' is missing"),
        (GOOD.replace('"==1"', "21"), "'version' must be a string"),
        (GOOD + 'keep = "bin/*"', "'keep' must be a list of strings"),
        (GOOD + "dependencies = {python = 3.11}", "'dependencies' must be a table of strings"),
        (GOOD.replace('["tool"]', "[]"), "'packages' is empty"),
        (GOOD.replace('"tool"', '"tool>=2"'), "'tool>=2' is not a plain name"),
        (GOOD.replace(".a]", '."../a"]'), "'../a' is not a plain name"),
        (GOOD + 'links = {"../x" = "y"}', "the link '../x' is outside"),
        (GOOD.replace(".a]", "]"), "[toolchain.NAME]"),
        (GOOD + "keep = [", "is not valid TOML"),
    ],
)
def test_a_mistake_is_named(tmp_path: Path, text: str, message: str) -> None:
    path = tmp_path / "toolchains.toml"
    path.write_text(text)
    with pytest.raises(UserError) as error:
        read_manifest(path)
    assert message in str(error.value)
    assert str(path) in str(error.value)


@pytest.mark.parametrize(
    ("pattern", "accepted", "refused"),
    [
        ("lib/*.so", "lib/a.so", "lib/deep/a.so"),
        ("lib/**", "lib/deep/a.so", "lib64/a.so"),
        ("bin/clang++-??", "bin/clang++-21", "bin/clang-21"),
        ("bin/{llc,opt}{,-??}", "bin/opt", "bin/opt-viewer"),
        ("{a,b/{c,d}}", "b/d", "b/a"),
        ("a,b.h", "a,b.h", "a,bxh"),
    ],
)
def test_patterns(pattern: str, accepted: str, refused: str) -> None:
    expression = compile_patterns([pattern])
    assert expression.fullmatch(accepted)
    assert not expression.fullmatch(refused)


@pytest.mark.parametrize("pattern", ["bin/{a,b", "bin/}a{"])
def test_unpaired_braces(pattern: str) -> None:
    with pytest.raises(UserError, match="do not pair up"):
        compile_patterns([pattern])
