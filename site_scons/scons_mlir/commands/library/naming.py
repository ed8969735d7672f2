"""A module's name, which must hide no other module from the program that imports it."""

import contextlib
import importlib.machinery
import site
import sys
from collections.abc import Sequence
from pathlib import Path

from scons_mlir.engine.cxx import identifier

SUFFIX = "_model"
#: How every module of ours begins.
_BANNER = b'"""A compiled model. Written by scons-mlir'

#: What some Python from 3.10 on has and another lacks, and what sys.stdlib_module_names leaves out.
_STANDARD = """
    aifc annotationlib asynchat asyncore audioop binhex cgi cgitb chunk compression crypt distutils
    imghdr imp lib2to3 mailcap msilib nis nntplib ossaudiodev pipes profiling sitecustomize smtpd
    sndhdr spwd sunau telnetlib test tomllib usercustomize uu xdrlib"""
#: The user's interpreter may be another than ours, so these count whether installed or not.
_WELL_KNOWN = """
    absl accelerate aiohttp albumentations anthropic anyio attr attrs av bitsandbytes boto3 botocore
    bs4 caffe catboost certifi cffi charset_normalizer click clip cloudpickle coremltools
    cryptography ctranslate2 cuda cudf cupy cv2 Cython cython dask datasets dateutil deepspeed
    detectron2 dgl diffusers dill django docker einops equinox evaluate executorch fairseq faiss
    fastai fastapi fasttext filelock flash_attn flask flatbuffers flax fsspec functorch gensim gguf
    google gradio grpc gym gymnasium h5py haiku hf_xet httpx huggingface_hub hydra idna imageio
    IPython iree jax jaxlib jinja2 joblib jsonschema keras kornia langchain lightgbm
    libarchive libcloud libcst liblinear librosa libsvm libtmux libtorrent libvirt
    lightning llama_cpp llvmlite lxml markupsafe matplotlib ml_dtypes mlflow mlir mlx mmcv monai
    mpi4py mpmath msgpack mxnet ncnn networkx nltk numba numexpr numpy nvidia omegaconf onnx
    onnxruntime onnxscript open_clip openai openvino optax optimum optuna packaging paddle pandas
    peft PIL pip pkg_resources platformdirs plotly polars psutil pyarrow pydantic pygments pyspark
    pytest pytorch_lightning pytz ray redis regex requests rich safetensors scipy SCons scons_mlir
    seaborn sentence_transformers sentencepiece setuptools shap six skimage sklearn soundfile spacy
    speechbrain sqlalchemy statsmodels streamlit sympy tensorboard tensorflow tensorrt tiktoken timm
    tinygrad tokenizers toml torch torch_geometric torch_mlir torchaudio torchgen torchmetrics
    torchtext torchvision tqdm transformers triton trl tvm typer typing_extensions ultralytics
    urllib3 uvicorn vllm wandb wheel whisper xarray xformers xgboost yaml zarr zmq"""
_ALWAYS_TAKEN = {*sys.stdlib_module_names, *_STANDARD.split(), *_WELL_KNOWN.split()}


def module_name(model: str, own_folders: Sequence[Path]) -> str:
    """What lies in `own_folders` is the project's own, such as the model's source."""
    name = identifier(model)
    while is_taken(name, own_folders):
        name += SUFFIX
    return name


def is_taken(name: str, own_folders: Sequence[Path]) -> bool:
    return name in _ALWAYS_TAKEN or _is_installed(name, own_folders)


def is_ours(file: Path) -> bool:
    with contextlib.suppress(OSError), file.open("rb") as opened:
        return opened.read(len(_BANNER)) == _BANNER
    return False


def _is_installed(name: str, own_folders: Sequence[Path]) -> bool:
    """An installed copy of the model itself does not count, or installing it would rename it."""

    def is_own(path: str) -> bool:
        return any(map(Path(path).absolute().is_relative_to, own_folders))

    sites = [*site.getsitepackages(), site.getusersitepackages()]
    for folder in sys.path:
        if folder in sites or not is_own(folder):
            found = importlib.machinery.PathFinder.find_spec(name, [folder])
            if found and (not is_ours(Path(found.origin)) if found.origin else folder in sites):
                return True
    # An editable install may have a finder of its own.
    others = (f for f in sys.meta_path if f is not importlib.machinery.PathFinder)
    specs = (finder.find_spec(name, None) for finder in others if hasattr(finder, "find_spec"))
    return any(spec and not (spec.origin and is_own(spec.origin)) for spec in specs)
