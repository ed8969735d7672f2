"""mlir-opt's flags, as people type them. Every stage is signed with this file."""

import re
import shlex
from collections.abc import Iterable
from typing import Any

PIPELINE = "pass-pipeline"

#: These say how to write the output, so only a stage's last run of mlir-opt gets them.
_PRINTING = re.compile(
    r"emit-bytecode.*|elide-.*|mlir-(elide-.*|pretty-debuginfo|output-format|use-nameloc-.*)"
    r"|mlir-print-(?!ir-|op-on-|stacktrace-).*"
)
#: With those, all the flags that are not passes.
_SETTINGS = re.compile(
    r"(mlir|load)-.*|allow-unregistered-dialect|no-implicit-module|split-input-file|irdl-file"
    r"|verify-(each|roundtrip|diagnostics)|debug|debug-only|dump-pass-pipeline|color"
)
#: What these have to say goes to standard error.
_REPORTING = re.compile(
    r"mlir-(print-ir-.*|timing|pass-statistics)|dump-pass-pipeline|print-(ir|op-stats)|view-op-graph"
)
#: mlir-opt answers these in place of its output, and succeeds.
_QUERY = re.compile(r"--?(h|help[\w-]*|version|show-dialects|list-passes)")
#: Their value may be the next word.
_VALUED = re.compile(
    rf"--({PIPELINE}|load-[\w-]+|irdl-file|debug-only|mlir-print-ir-(after|before)|[\w-]+-larger)"
)
_FLAG = re.compile(r"--?(\w[\w.-]*)(?:=(.*)|\{(.*)\})?", re.DOTALL)
#: One flag as the shell would hand it over. Any quotes in it are for MLIR.
_UNQUOTED = re.compile(r"--?[\w-]+[={](?![\"'])(?!.*\s--?[a-z]).*", re.DOTALL)
_NOT_WORDS = re.compile(r"\\[ \t]*(\r?\n|\Z)|^[ \t]*#.*|[ \t]#(?![\w.]+<).*", re.MULTILINE)


def words_of(text: str) -> list[str]:
    """As a shell would split it. Raises ValueError for a quote that is left open."""
    try:
        return shlex.split(_NOT_WORDS.sub(" ", text))
    except ValueError:
        raise ValueError(f"has a quote that is never closed in: {text.strip()}") from None


def with_flags_apart(passes: Iterable[Any]) -> list[Any]:
    """Gives each flag a string of its own, as `--name` or as `--name=value`, quoted for a shell."""
    steps: list[Any] = []
    for step in passes:
        if not isinstance(step, str):
            steps.append(step)
            continue
        text = _NOT_WORDS.sub(" ", step).strip()
        if steps and is_flag(steps[-1]) and _VALUED.fullmatch(steps[-1]):
            quoted = text.startswith(("'", '"'))
            steps[-1] += "=" + shlex.quote(" ".join(words_of(text)) if quoted else text)
        elif is_flag(text) or re.match(r"[^\s({]+\s+(\S+\s+)?--?[a-z]", text):
            steps += from_words([text] if _UNQUOTED.fullmatch(text) else words_of(text))
        elif text:
            steps.append(text)
    return steps


def from_words(words: Iterable[str]) -> list[str]:
    """The same for the words that a shell would give mlir-opt."""
    joined: list[str] = []
    for word in words:
        word = _in_full(word)
        if joined and _VALUED.fullmatch(joined[-1]):
            joined[-1] += f"={word}"
        elif joined and _is_option(word) and re.search("[={]", joined[-1]):
            joined[-1] += f" {word}"  # more options of that pass, left without quotes
        else:
            joined.append(word)
    return list(map(_flag, joined))


def _is_option(word: str) -> bool:
    return not is_flag(word) and not re.fullmatch(r"[|<>&;].*|[^=]*\.mlir", word)


def _in_full(word: str) -> str:
    return re.sub(r"^--?(?=\w)", "--", re.sub(r"^--?p(?==|$)", f"--{PIPELINE}", word))


def takes_value(word: str) -> bool:
    """Whether the next word is this flag's value."""
    return bool(_VALUED.fullmatch(_in_full(word)))


def _flag(word: str) -> str:
    found = _FLAG.fullmatch(word)
    if is_query(word):
        raise ValueError(
            f"has {word} in passes=, which would take the output's place. Run "
            f"`scons-mlir toolchain run new -- mlir-opt {word}`."
        )
    if not found and re.match(r"\w[\w-]*=", word):
        raise ValueError(f"has '{word}' apart from its pass. Write -<pass>=\"{word}\".")
    if not found or found[1] == "o":
        raise ValueError(
            f"has '{word}' among the flags in passes=. Give only flags: the build names "
            "mlir-opt, its input and its output."
        )
    value = found[2] or found[3]
    return f"--{found[1]}={shlex.quote(value)}" if value else f"--{found[1]}"


def is_flag(step: object) -> bool:
    return isinstance(step, str) and step.startswith("-")


def has_a_report(word: str) -> bool:
    """For a flag, or the text of a pipeline."""
    return any(map(_REPORTING.fullmatch, re.findall(r"\w[\w-]*", word)))


def is_query(word: str) -> bool:
    return bool(_QUERY.fullmatch(word))


def name_of(flag: str) -> str:
    return flag.lstrip("-").partition("=")[0]


def is_printing(step: object) -> bool:
    return is_flag(step) and bool(_PRINTING.fullmatch(name_of(str(step))))


def is_setting(step: object) -> bool:
    """Whether it is a flag and no pass. Such a flag holds for the whole stage."""
    return is_printing(step) or (is_flag(step) and bool(_SETTINGS.fullmatch(name_of(str(step)))))
