"""Writes what the executable must know of the checkpoint that it was built for, as C++ data."""

import json
from dataclasses import asdict
from typing import Any

from llama_config import Config, rope_switch
from llama_template import NotCoveredError, Template, learn

from scons_mlir import Job, UserError

#: What the class LlamaTokenizer takes where the checkpoint names none.
_LLAMAS_TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}


def write_settings(context: int, job: Job) -> None:
    files = json.loads(job.source.read_bytes())["files"]
    tokenizer = files.get("tokenizer_config.json", {})
    template = files.get("chat_template.jinja") or _default(tokenizer.get("chat_template"))
    settings = {
        "context": context,
        "is_tied": Config.read(files["config.json"]).is_tied,
        "rope_switch": rope_switch(files["config.json"], context),
        "chat": describe_chat(template, _special_tokens(files)) if template else None,
    }
    data = ",".join(map(str, json.dumps(settings).encode()))
    job.output.write_text(f'extern "C" const char llamaSettings[] = {{{data},0}};\n')


def describe_chat(text: str, tokens: dict[str, str]) -> dict[str, Any]:
    """For the runtime's `Chat`. Each form has its pieces, or the reason why there are none."""
    try:
        template = Template(text, tokens)
        forms: dict[str, Any] = {"prompt": asdict(learn(template, False, False))}
    except NotCoveredError as reason:
        raise UserError(f"the checkpoint's chat template {reason}. Edit or remove it.") from None
    for name, has_system, has_history in (
        ("prompt with system", True, False),
        ("conversation", False, True),
        ("conversation with system", True, True),
    ):
        try:
            forms[name] = asdict(learn(template, has_system, has_history))
        except NotCoveredError as reason:
            forms[name] = str(reason)
    return {"template": text, "tokens": tokens, "forms": forms}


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
