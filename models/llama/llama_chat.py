"""Writes what the executable must know of the checkpoint that it was built for, as C++ data."""

import json
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any, NoReturn

from llama_config import read_settings

from scons_mlir import Job, UserError

_MARK = "\ue000prompt\ue000"  # private-use characters, which no template has
#: Encloses a format for strftime, which the runtime fills in when it runs.
_DATE = "\ue001"
#: What the class LlamaTokenizer takes where the checkpoint names none.
_LLAMAS_TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}


def write_settings(context: int, job: Job) -> None:
    files = json.loads(job.source.read_bytes())["files"]
    tokenizer = files.get("tokenizer_config.json", {})
    template = files.get("chat_template.jinja") or _default(tokenizer.get("chat_template"))
    settings = {
        "context": context,
        "config": read_settings(files["config.json"]),
        "chat": _split_chat(template, _special_tokens(files)) if template else None,
    }
    data = ",".join(map(str, json.dumps(settings).encode()))
    job.output.write_text(f'extern "C" const char llamaSettings[] = {{{data},0}};\n')


def _default(template: Any) -> str | None:
    """A checkpoint may have several templates, each with a name."""
    if isinstance(template, list):
        return next((t["template"] for t in template if t["name"] == "default"), None)
    return template if isinstance(template, str) else None


def _special_tokens(files: dict[str, Any]) -> dict[str, str]:
    """By role. The older map wins over the configuration, unless that lists the added tokens."""
    config = files.get("tokenizer_config.json", {})
    is_llamas = str(config.get("tokenizer_class")).startswith("LlamaTokenizer")
    older = {} if "added_tokens_decoder" in config else files.get("special_tokens_map.json", {})
    tokens: dict[str, Any] = dict(_LLAMAS_TOKENS if is_llamas else {})
    for file in (config, older):
        tokens |= {role: token for role, token in file.items() if role.endswith("_token")}
        if isinstance(named := file.get("extra_special_tokens"), dict):
            tokens |= named
    texts = {role: t.get("content") if isinstance(t, dict) else t for role, t in tokens.items()}
    return {role: text for role, text in texts.items() if isinstance(text, str)}


def _split_chat(template: str, tokens: dict[str, str]) -> dict[str, Any]:
    before, mark, after = _render(template, tokens, _MARK).partition(_MARK)
    awkward = ' \n <a "b"> & {c}\n\td \n'
    rendered = _render(template, tokens, awkward)
    some_day = datetime(2001, 2, 3, 4, 5, 6).strftime
    dated = re.sub(f"{_DATE}(.*?){_DATE}", lambda marked: some_day(marked[1]), rendered, flags=re.S)
    if dated != _render(template, tokens, awkward, some_day):
        raise UserError(
            "the checkpoint's chat template computes with today's date, which is not covered: it "
            "must put the date in as strftime_now gives it. Edit or remove the template."
        )
    if not mark or rendered not in (before + text + after for text in (awkward, awkward.strip())):
        raise UserError(
            "the checkpoint's chat template changes the prompt in a way that is not covered: it "
            "must put the prompt in once, as it is or trimmed. Edit or remove the template."
        )
    trims = rendered != before + awkward + after
    return {
        "template": template,
        "before": before,
        "after": after,
        "trims": trims,
        "tokens": tokens,
    }


def _marked_date(format: str) -> str:
    return f"{_DATE}{format}{_DATE}"


def _render(
    template: str,
    special_tokens: dict[str, str],
    prompt: str,
    strftime_now: Callable[[str], str] = _marked_date,
) -> str:
    """As transformers does."""
    import jinja2  # first, to wait for another stage that is importing it
    import jinja2.sandbox

    def raise_exception(message: str) -> NoReturn:
        raise jinja2.TemplateError(message)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, **options: json.dumps(
        value, **{"ensure_ascii": False} | options
    )
    # These tags only mark the answers for training.
    for tag, inert in (("endgeneration", "endif"), ("generation", "if true")):
        template = re.sub(rf"(\{{%-?\s*){tag}(\s*-?%\}})", rf"\1{inert}\2", template)
    try:
        return environment.from_string(template).render(
            messages=[{"role": "user", "content": prompt}],
            add_generation_prompt=True,
            tools=None,
            documents=None,
            raise_exception=raise_exception,
            strftime_now=strftime_now,
            **special_tokens,
        )
    except (jinja2.TemplateError, TypeError) as error:
        raise UserError(
            f"the checkpoint's chat template cannot be rendered: {error}. Edit or remove it."
        ) from None
