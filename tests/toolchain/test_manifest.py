from pathlib import Path

import pytest

from scons_mlir.errors import UserError
from scons_mlir.toolchain.manifest import read_manifest
from scons_mlir.toolchain.patterns import compile_patterns

GOOD = 'format = 1\n[toolchain.a]\nversion = "==1"\npackages = ["tool"]\n'
ARCHIVE = GOOD.replace('packages = ["tool"]', f'archive = "a.tar"\nsha256 = "{"0" * 64}"')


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
        (GOOD.replace("format = 1", "format = true"), "a whole number"),
        (GOOD.replace(".a]", ".New]"), "to replace the toolchain 'new'"),
        (GOOD.replace('packages = ["tool"]', "").replace(".a]", ".nwe]"), "Did you mean 'new'?"),
        (GOOD + 'path = "llvm"', "both 'packages' and 'path'"),
        (GOOD + 'sha256 = "0"', "'sha256' does not go with 'packages'"),
        (ARCHIVE.replace("0" * 64, "0" * 63), "64 hexadecimal digits"),
        (ARCHIVE.replace("==1", ">=1"), "not the one version"),
        (ARCHIVE.replace("a.tar", "ftp://host/a.tar"), "start with https://"),
        (ARCHIVE.replace("a.tar", "https://[host]/a.tar"), "is not an address"),
        (ARCHIVE + 'build.options.A = "\\u0000"', "must be a string"),
        (ARCHIVE + 'build.options.CMAKE_INSTALL_PREFIX = "/opt"', "remove the option"),
        (ARCHIVE + "build.option = {}", "Did you mean 'options'?"),
        (ARCHIVE + 'build.preset = "LLVM"', "Did you mean 'llvm'?"),
        (ARCHIVE + "build.cuda_runner = true", 'needs preset = "llvm"'),
        (ARCHIVE + 'build.cuda_runner = "no"', "must be true or false"),
        (ARCHIVE + "build.options.A = 1.10", "must be a string, a whole number"),
        (ARCHIVE + 'build.options."-DA" = 1', "variable's name alone"),
        (ARCHIVE + 'build.folder = "../x"', "outside the source"),
        (GOOD.replace('packages = ["tool"]', 'git = "r"\ncommit = "main"\nbuild = {}'), "may move"),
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


def test_a_manifest_saved_on_windows(tmp_path: Path) -> None:
    (tmp_path / "clean").write_text(ARCHIVE.replace("0" * 64, "a" * 64))
    (tmp_path / "saved").write_text(
        ARCHIVE.replace("0" * 64, "A" * 64), "utf-8-sig", newline="\r\n"
    )
    assert read_manifest(tmp_path / "saved") == read_manifest(tmp_path / "clean")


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
