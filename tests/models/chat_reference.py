"""Runs in the `torch` toolchain: says what transformers makes of chat templates and conversations.

Reads a JSON list of requests on standard input. Each names a function here, and its arguments.
"""

import json
import string
import sys
from datetime import UTC, datetime
from unittest import mock

import jinja2
import tokenizers
import torch
import transformers
from transformers.utils import chat_template_utils


def letters(template):
    """Every answer is then text that encodes to the tokens that made it."""
    tokens = ["<s>", "</s>", *string.ascii_letters, *" \n[]."]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE({t: n for n, t in enumerate(tokens)}, [])
    )
    tokenizer.decoder = tokenizers.decoders.Fuse()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=template
    )


def make_phi3(folder, template, config):
    tokenizer = letters(template)
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    ids = {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
    model = transformers.Phi3ForCausalLM(transformers.Phi3Config(**ids | config))
    for name, weight in model.named_parameters():
        torch.nn.init.normal_(weight, 1.0 if "norm" in name else 0.0, 0.2)
    model.lm_head.weight[:2] = 0  # so that no answer has a special token
    model.to(torch.bfloat16).save_pretrained(folder)


def with_roles(system, messages):
    chat = [("system", system)] * (system is not None)
    chat += [("assistant" if n % 2 else "user", text) for n, text in enumerate(messages)]
    return [{"role": role, "content": text} for role, text in chat]


def render(template, cases):
    """None where the template refuses."""

    def text(system, messages, epoch):
        with mock.patch.object(chat_template_utils, "datetime") as clock:
            clock.now.return_value = datetime.fromtimestamp(epoch, UTC)
            try:
                return tokenizer.apply_chat_template(
                    with_roles(system, messages), add_generation_prompt=True, tokenize=False
                )
            except jinja2.TemplateError:
                return None

    tokenizer = letters(template)
    return [text(**case) for case in cases]


def converse(folder, system, lines, tokens, context=2048, use_cache=True):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    messages, turns = [], []
    for line in lines:
        chat = with_roles(system, [*messages, line])
        ids = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
        given, most = torch.tensor([ids]), min(tokens, context + 1 - len(ids))
        new = model.generate(given, max_new_tokens=most, do_sample=False, use_cache=use_cache)
        new = new[0, len(ids) :].tolist()
        messages += [line, tokenizer.decode(new, skip_special_tokens=True)]
        logits = model(given).logits[0, -1].tolist()
        turns.append({"length": len(ids), "new": len(new), "text": messages[-1], "logits": logits})
    return turns


with torch.no_grad():
    json.dump([globals()[name](**given) for name, given in json.load(sys.stdin)], sys.stdout)
