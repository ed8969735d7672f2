"""The models that come from PyTorch: tiny ones of real architectures, and the real ResNet-18."""

import json
import subprocess
import sys

import numpy as np
import pytest

from pytorch_support import assert_close, photograph, run_in_torch
from support import Executable, Project, refusal, succeeded

TINY = """
    import numpy, timm, torch, transformers as t

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    sizes = dict(hidden_size=16, intermediate_size=24, num_hidden_layers=1, num_attention_heads=2)
    text = dict(sizes, vocab_size=99, max_position_embeddings=40, initializer_range=0.3)
    t.LlamaForCausalLM(t.LlamaConfig(**text, num_key_value_heads=1)).save_pretrained("llama")
    t.ViTModel(t.ViTConfig(**sizes, image_size=16, patch_size=8)).save_pretrained("vit")

    bert = t.BertModel(t.BertConfig(**text)).eval()
    bert.save_pretrained("bert")
    ids, mask = torch.randint(99, (1, 7)), torch.tensor([[1, 1, 1, 1, 1, 0, 0]])
    tokens = bert(ids, attention_mask=mask).last_hidden_state
    sentence = torch.nn.functional.normalize(tokens[:, :5].mean(1))

    narrow = dict(layers=(1, 1, 1, 1), channels=(8, 8, 16, 16), zero_init_last=False)
    small = dict(input_size=(3, 32, 32))
    resnet = timm.create_model("resnet18", num_classes=7, pretrained_cfg_overlay=small, **narrow)
    timm.models.save_for_hf(resnet.eval(), "resnet", model_args=narrow, safe_serialization=True)
    image = torch.randn(1, 3, 32, 32)
    numpy.savez(
        "expected", ids=ids, mask=mask, tokens=tokens, sentence=sentence, image=image,
        logits=resnet(image),
    )
"""
BOTH_MODULES = """if True:
    import minilm, numpy, resnet18

    given = numpy.load("expected.npz")
    embedded = minilm.forward(given["ids"], attention_mask=given["mask"])
    numpy.savez("got", logits=resnet18.forward(given["image"]), **embedded)
    try:
        resnet18.forward(given["image"][:, :2])
    except ValueError:
        print("raised")
"""
TIMMS_ANSWERS = """
    import json, timm, torch
    from PIL import Image

    cat = Image.open({cat!r})
    cat.convert("P").save("palette.png")
    cat.convert("LA").rotate(90, expand=True).save("tall grey.PNG")
    cat.convert("CMYK").resize((101, 77)).save("small.jpeg", progressive=True)
    model = timm.create_model("local-dir:" + {folder!r}, pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    describe = timm.data.ImageNetInfo().index_to_description
    answers = {{}}
    for path in {cat!r}, {rocket!r}, "palette.png", "tall grey.PNG", "small.jpeg":
        top = model(prepare(Image.open(path).convert("RGB"))[None])[0].softmax(0).topk(5)
        answers[path] = [[describe(i), p] for p, i in zip(*(part.tolist() for part in top))]
    print(json.dumps(answers))
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("models"))
    run_in_torch(project.root, TINY)
    return project


def test_one_process_gets_pytorchs_results_from_two_modules(project, target):
    folders = []
    for model, checkpoint in (("resnet18", "resnet"), ("minilm", "bert")):
        options = f"model={model}", f"checkpoint={checkpoint}", f"target={target}", "emulate=yes"
        project.scons(*options, "module")
        folders.append(f"build/{model}/{target}")
    done = subprocess.run(
        [sys.executable, "-c", BOTH_MODULES],
        cwd=project.root,
        env={"PYTHONPATH": ":".join(folders)},
        capture_output=True,
        text=True,
    )
    assert succeeded(done).stdout == "raised\n"
    with np.load(project.root / "got.npz") as got, np.load(project.root / "expected.npz") as wanted:
        assert_close(got["logits"], wanted["logits"])
        assert_close(got["last_hidden_state"], wanted["tokens"])
        assert_close(got["sentence_embedding"], wanted["sentence"])


@pytest.mark.parametrize(("checkpoint", "target"), [("llama", "sm_80"), ("vit", "cpu")])
def test_transformers_own_models_pass_the_check(project, checkpoint, target):
    options = f"checkpoint={checkpoint}", f"target={target}", "emulate=yes"
    assert (
        "agrees with pytorch.npz" in project.scons("model=transformers", *options, "check").stdout
    )


@pytest.fixture(scope="module")
def resnet18(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("resnet18"))
    project.scons("model=resnet18")
    return Executable(project.root / "build/resnet18/cpu/resnet18")


def test_resnet18_gives_timms_top_five(resnet18):
    root = resnet18.path.parents[3]
    folder = json.loads((root / "build/resnet18/.checkpoint-location").read_bytes())["folder"]
    photographs = {"cat": str(photograph("chelsea.png")), "rocket": str(photograph("rocket.jpg"))}
    answers = json.loads(run_in_torch(root, TIMMS_ANSWERS.format(folder=folder, **photographs)))
    assert len(answers) == 5
    for path, expected in answers.items():
        lines = [line.split("  ") for line in resnet18.run(root / path).stdout.splitlines()]
        assert [label for _, label in lines] == [label for label, _ in expected], path
        shares = [float(share) for share, _ in lines]
        assert shares == pytest.approx([share for _, share in expected], abs=1e-3), path


@pytest.mark.parametrize(
    ("name", "length", "cause"),
    [
        ("rocket.jpg", 9000, "damaged JPEG"),
        ("chelsea.png", 9000, "ends early"),
        ("rocket.jpg", 1, "neither"),
    ],
)
def test_resnet18_refuses_a_broken_image(resnet18, tmp_path, name, length, cause):
    (tmp_path / name).write_bytes(photograph(name).read_bytes()[:length])
    assert cause in refusal(resnet18.try_run(tmp_path / name))


def test_resnet18_is_also_the_generic_runner(resnet18):
    assert resnet18.run("--random").stdout.startswith("0: 1x1000xf32 [")
