"""The models that come from PyTorch: tiny ones of real architectures, and the real ResNet-18."""

import ctypes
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
    t.ViTImageProcessor(size=dict(height=16, width=16)).save_pretrained("vit")

    bert = t.BertModel(t.BertConfig(**text)).eval()
    bert.save_pretrained("bert")
    ids, mask = torch.randint(99, (3, 7)), torch.tensor([[1, 1, 1, 1, 1, 0, 0]] * 3)
    types = torch.randint(2, (3, 7))
    typed = bert(ids, mask, types).last_hidden_state
    unmasked = bert(ids[:1]).last_hidden_state
    tokens = bert(ids, attention_mask=mask).last_hidden_state
    sentence = torch.nn.functional.normalize(tokens[:, :5].mean(1))

    narrow = dict(layers=(1, 1, 1, 1), channels=(8, 8, 16, 16), zero_init_last=False)
    small = dict(input_size=(3, 32, 32))
    resnet = timm.create_model("resnet18", num_classes=7, pretrained_cfg_overlay=small, **narrow)
    timm.models.save_for_hf(resnet.eval(), "resnet", model_args=narrow, safe_serialization=True)
    image = torch.randn(1, 3, 32, 32)
    numpy.savez(
        "expected", ids=ids, mask=mask, tokens=tokens, sentence=sentence, image=image,
        logits=resnet(image), types=types, typed=typed, unmasked=unmasked,
    )
"""
BOTH_MODULES = """if True:
    import minilm, numpy, resnet18

    given = numpy.load("expected.npz")
    embedded = minilm.forward(given["ids"], attention_mask=given["mask"])
    typed = minilm.forward(given["ids"], given["mask"], token_type_ids=given["types"])[0]
    numpy.savez("got", logits=resnet18.forward(given["image"]), typed=typed, **embedded)
    try:
        resnet18.forward(given["image"][:, :2])
    except ValueError:
        print("raised")
"""
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2@233902d25c440f23af6f7d6e94d2946bac0bee0a"
SCORES = """
    import sys
    sys.path.insert(0, "build/transformers/cpu")
    import numpy, torch, transformers as t, transformers_model as ours

    tokenizer = t.AutoTokenizer.from_pretrained({folder!r})
    model = t.AutoModelForSequenceClassification.from_pretrained({folder!r})
    passages = ["Berlin has 3.5 million inhabitants.", "Berlin is known for its museums.", "No."]
    for count in 3, 1:
        questions = ["How many people live in Berlin?"] * count
        pairs = tokenizer(questions, passages[:count], padding=True, return_tensors="pt")
        expected = model(**pairs).logits.detach()
        numpy.testing.assert_allclose(ours.forward(**pairs).logits, expected, rtol=0, atol=1e-4)
"""
FALLING_BACK = """
    exported = env.MlirExport("net", "net.py", arguments={"fill": -1}, fallback={"fill": 1})
    env.MlirProgram("net", exported)
"""
WITH_A_DEFAULT = """
    import types, torch

    class Net(torch.nn.Module):
        def forward(self, x, mask):
            return x + mask

    def model(fill):
        inputs = torch.ones(12), torch.ones(12, dtype=torch.uint8)
        shapes = [{0: torch.export.Dim("n", min=11)}] * 2
        return Net(), inputs, shapes, types.SimpleNamespace(defaults={"mask": fill})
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
        assert_close(got["typed"], wanted["typed"])


def test_the_runner_and_c_fill_in_the_inputs_that_are_left_out(project):
    project.scons("model=minilm", "checkpoint=bert", "library", "build/minilm/cpu/minilm")
    minilm = Executable(project.root / "build/minilm/cpu/minilm")
    wanted = dict(np.load(project.root / "expected.npz"))
    ids, mask = wanted["ids"], wanted["mask"]
    assert_close(minilm(ids, mask, wanted["types"])[0], wanted["typed"])
    assert_close(minilm(ids, mask)[0], wanted["tokens"])
    assert_close(minilm(ids[:1])[0], wanted["unmasked"])
    assert minilm.run("--random", "--size", "5").stdout.startswith("0: 1x5x16xf32")
    assert "(?x?xi64, optional ?x?xi64, optional ?x?xi64)" in refusal(minilm.try_run())

    library = ctypes.CDLL(minilm.path.with_name("libminilm.so"))
    model, sizes = ctypes.c_void_p(), [ctypes.c_int64(size) for size in (1, 7)]
    tokens, sentence = (ctypes.POINTER(ctypes.c_float)() for _ in range(2))
    inputs = [ctypes.c_void_p(ids.ctypes.data), *sizes, None, *sizes, None, *sizes]
    outputs = [tokens, ctypes.c_int64(), ctypes.c_int64(), sentence, ctypes.c_int64()]
    assert library.minilm_open(ctypes.byref(model), None) == 0
    assert library.minilm_forward(model, *inputs, *map(ctypes.byref, outputs)) == 0
    assert_close(np.ctypeslib.as_array(tokens, (1, 7, 16)), wanted["unmasked"])


def test_a_reranker_scores_a_batch_of_pairs_as_transformers_does(project):
    project.scons("model=transformers", f"checkpoint={RERANKER}", "module")
    location = json.loads((project.root / "build/transformers/.checkpoint-location").read_bytes())
    run_in_torch(project.root, SCORES.format(folder=location["folder"]))


def test_an_export_that_fails_is_tried_with_its_fallback(tmp_path):
    project = Project(tmp_path, FALLING_BACK)
    project.write("net.py", WITH_A_DEFAULT)
    note = "exported with fill=1, because otherwise: 'mask' is torch.uint8 and cannot default to -1"
    done = project.scons()
    assert note in done.stdout + done.stderr
    net = Executable(tmp_path / "build/net/cpu/net")
    np.testing.assert_array_equal(net(np.arange(13, dtype="f4"))[0], np.arange(1, 14))
    assert net.run("--random").stdout.startswith("0: 11xf32")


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
