"""Writes what the executable must know of the checkpoint that it was built for, as C++ data."""

import json
import re
from typing import Any, NoReturn

from llama_config import DEFAULTS, read_settings

from scons_mlir import Job, UserError

_MARK = "\ue000prompt\ue000"  # private-use characters, which no template has


def write_settings(context: int, job: Job) -> None:
    files = json.loads(job.source.read_bytes())["files"]
    tokenizer = files.get("tokenizer_config.json", {})
    template = files.get("chat_template.jinja") or _default(tokenizer.get("chat_template"))
    settings = {
        "context": context,
        "config": read_settings(files["config.json"]),
        "defaults": DEFAULTS,
        "chat": _split_chat(template, tokenizer) if template else None,
    }
    data = ",".join(map(str, json.dumps(settings).encode()))
    job.output.write_text(f'extern "C" const char llamaSettings[] = {{{data},0}};\n')


def _default(template: Any) -> str | None:
    """A checkpoint may have several templates, each with a name."""
    if isinstance(template, list):
        return next((t["template"] for t in template if t["name"] == "default"), None)
    return template if isinstance(template, str) else None


def _split_chat(template: str, tokenizer: dict[str, Any]) -> dict[str, Any]:
    before, mark, after = _render(template, tokenizer, _MARK).partition(_MARK)
    awkward = ' \n <a "b"> & {c}\n\td \n'
    rendered = _render(template, tokenizer, awkward)
    if not mark or rendered not in (before + text + after for text in (awkward, awkward.strip())):
        raise UserError(
            "the checkpoint's chat template changes the prompt in a way that is not covered: it "
            "must put the prompt in once, as it is or trimmed. Edit or remove the template."
        )
    trims = rendered != before + awkward + after
    return {"template": template, "before": before, "after": after, "trims": trims}


def _render(template: str, tokenizer: dict[str, Any], prompt: str) -> str:
    """As transformers does, but without today's date, which would differ from build to build."""
    import jinja2.sandbox

    def raise_exception(message: str) -> NoReturn:
        raise jinja2.TemplateError(message)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, **options: json.dumps(
        value, **{"ensure_ascii": False} | options
    )
    special_tokens = {
        name: token["content"] if isinstance(token, dict) else token
        for name, token in tokenizer.items()
        if name.endswith("_token") and isinstance(token, dict | str)
    }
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
            **special_tokens,
        )
    except (jinja2.TemplateError, TypeError) as error:
        raise UserError(
            f"the checkpoint's chat template cannot be rendered: {error}. Edit or remove it."
        ) from None
