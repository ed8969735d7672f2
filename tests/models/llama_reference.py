"""Runs in the `torch` toolchain: makes tiny checkpoints, and says what transformers gives.

Reads a JSON list of requests on standard input and prints a JSON list of answers.
"""

import json
import sys
from pathlib import Path

import tokenizers
import torch
import transformers


def make_tokenizer(folder, chat_template):
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {token: id for id, token in enumerate(["<s>", "</s>", *alphabet])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", 0)]
    )
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=chat_template
    ).save_pretrained(folder)


def make_checkpoint(folder, config, dtype, seed=0, shard="1GB", chat_template=None):
    torch.manual_seed(seed)
    sizes = {"vocab_size": 258, "bos_token_id": 0, "eos_token_id": 1, "num_hidden_layers": 2}
    if "text_config" in config:
        config["text_config"] = sizes | config["text_config"]
    config = transformers.AutoConfig.for_model(**{"model_type": "llama"} | sizes | config)
    model = transformers.AutoModelForCausalLM.from_config(config)
    adds_one = config.model_type.startswith("gemma")
    for name, weight in model.named_parameters():  # large enough that every part shows
        torch.nn.init.normal_(weight, float("norm" in name and not adds_one), 0.2)
    model.to(getattr(torch, dtype)).save_pretrained(folder, max_shard_size=shard)
    make_tokenizer(folder, chat_template)


def answer(model, tokenizer, prompt, tokens, raw=False):
    if raw or not tokenizer.chat_template:
        ids = tokenizer(prompt).input_ids
    else:
        chat = [{"role": "user", "content": prompt}]
        ids = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    given = torch.tensor([ids])
    new = model.generate(given, max_new_tokens=tokens, do_sample=False)[0, len(ids) :]
    return {
        "length": len(ids),
        "logits": model(given).logits[0, -1].tolist(),
        "text": tokenizer.decode(new, skip_special_tokens=True),
    }


def serve(folder, prompts, make=None, edits=None, dtype="float32", dropped=()):
    """`edits`: by a JSON file's name, the members to set in it. `dropped` leave config.json."""
    if make:
        make_checkpoint(folder, **make)
    for name, members in (edits or {}).items():
        file = Path(folder, name)
        before = json.loads(file.read_bytes()) if file.exists() else {}
        kept = {key: value for key, value in before.items() if key not in dropped}
        file.write_text(json.dumps(kept | members))
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, dtype))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return [answer(model, tokenizer, **prompt) for prompt in prompts]


with torch.no_grad():
    json.dump([serve(**request) for request in json.load(sys.stdin)], sys.stdout)
