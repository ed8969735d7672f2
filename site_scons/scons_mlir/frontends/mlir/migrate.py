"""Edits of MLIR text from one release's syntax to a later one's.

They work on text, as no one toolchain reads both sides. Bytecode does not cross versions either.
Those for a user's own text add no line, so diagnostics still fit the user's file.
"""

import itertools
import math
import re

from scons_mlir.errors import UserError
from scons_mlir.ir import Shaped

# Patterns start with letters where they can: `re` finds those far faster than a word boundary.
_TYPE = r"(?:tensor|memref)<(?:[^<>]|<(?:[^<>]|<[^<>]*>)*>)*>"
_EXPAND = re.compile(
    r"(?P<result>%[\w.$-]+) = (?P<op>(?P<dialect>tensor|memref)\.expand_shape "
    r"(?P<source>%[\w.$#-]+) *(?P<groups>\[[\d\[\], ]*\]))"
    rf"(?P<rest>(?: \{{.*\}})?\s*: (?P<from>{_TYPE})\s+into (?P<to>{_TYPE}))"
)
_OLD_TO_TENSOR = re.compile(rf"bufferization\.to_tensor [^:\n]*: ({_TYPE})(?! to )")
_OLD_TO_MEMREF = re.compile(rf"(bufferization\.to_memref [^:\n]*: )(?=memref)({_TYPE})")
# These two match what MLIR 17 prints, down to its indentation.
_OLD_EXTRACT = re.compile(r"(vector\.extract %\S+\[([\d, ]*)\] : )(vector<(\S*)>)$", re.MULTILINE)
_OLD_PARALLEL = re.compile(
    r"^(?P<head>(?P<indent> *)(?:%\S+ = )?scf\.parallel .*\n)(?P<body>(?:(?P=indent) .*\n)*)"
    r"(?P=indent)  scf\.yield\n(?=(?P=indent)\})",
    re.MULTILINE,
)
_UNIFORM = re.compile(r"!quant\.uniform<\s*([iu])(\d+)\s*(?:<[^<>]*>\s*)?:[^<>]*>")


def to_storage_types(text: str) -> str:
    """Each quantized type becomes the integer that it stores."""
    return _UNIFORM.sub(lambda type: f"{'u' * (type[1] == 'u')}i{type[2]}", text)


def to_19(text: str) -> str:
    """From MLIR 18, which is not packaged, and from the snapshots between 17 and 19."""
    numbers = itertools.count()
    text = _EXPAND.sub(lambda op: _add_output_shape(op, next(numbers)), text)
    text = re.sub(r"arith(?<!\warith)\.(min|max)f\b", r"arith.\1imumf", text)
    if "tosa." not in text:
        return text
    text = re.sub(r"\btosa\.div\b", "tosa.int_div", text)
    text = re.sub(r"(\btosa\.mul\b.*\bshift = \d+ : )i32", r"\1i8", text)
    text = re.sub(r"(\btosa\.rescale\b.*\bshift = array<)i32", r"\1i8", text)
    text = re.sub(r"(\btosa\.\w+\b.*\baxis = \d+)(?: : i64)?(?=\s*[,}])", r"\1 : i32", text)
    return re.sub(
        r"(\btosa\.avg_pool2d\b[^{\n]*\{)(?!.*acc_type)(?=.*x(\w+)>)", _add_sum_type, text
    )


def to_21(text: str) -> str:
    """For what is left once TOSA is gone."""
    text = re.sub(r"tensor(?<!\wtensor)\.(pack|unpack)\b", r"linalg.\1", to_19(text))
    text = _OLD_TO_TENSOR.sub(lambda op: f"{op[0]} to {_tensor_for(op[1])}", text)
    text = _OLD_TO_MEMREF.sub(lambda op: f"{op[1]}{_tensor_for(op[2])} to {op[2]}", text)
    # One-shot bufferization takes only these. Without `writable` the buffer is never changed.
    text = re.sub(
        r"(bufferization\.to_tensor %[\w.$#-]+)(?= (?:writable )?:)", r"\1 restrict", text
    )
    text = re.sub(r'(gpu\.printf "(?:[^"\\]|\\.)*") %', r"\1, %", text)
    text = re.sub(r"(vector\.(?:multi_)?reduction <(?:min|max))f>", r"\1imumf>", text)
    text = re.sub(r"llvm(?<!\wllvm)\.mlir\.null\b", "llvm.mlir.zero", text)
    text = re.sub(r'"(llvm\.intr\.assume)"\((\S+)\) : \(i1\) -> \(\)', r"\1 \2 : i1", text)
    text = _OLD_EXTRACT.sub(_add_extracted_type, text)
    text = _OLD_PARALLEL.sub(_end_with_reduce, text) if "scf.parallel" in text else text
    return text.replace("bufferization.to_memref", "bufferization.to_buffer")


def _add_extracted_type(op: re.Match[str]) -> str:
    left = Shaped.of(f"tensor<{op[4]}>")
    left = Shaped(left.sizes[len(re.findall(r"\d+", op[2])) :], left.element)
    return f"{op[1]}{left.vector if left.rank else left.element} from {op[3]}"


def _end_with_reduce(loop: re.Match[str]) -> str:
    """Each scf.reduce stood on its own. Now one, with a region for each value, ends the loop."""
    indent = f"{loop['indent']}  "
    old = re.compile(
        rf"^{indent}scf\.reduce\((\S+)\) +: (\S+) (\{{\n(?:{indent}.*\n)*?{indent}\}})\n",
        re.MULTILINE,
    )
    body = _OLD_PARALLEL.sub(_end_with_reduce, loop["body"])
    values, types, regions = (", ".join(found[n] for found in old.findall(body)) for n in range(3))
    end = f"scf.reduce({values} : {types}) {regions}" if values else "scf.reduce"
    return f"{loop['head']}{old.sub('', body)}{indent}{end}\n"


def _tensor_for(memref: str) -> str:
    return re.sub(r"memref<((?:complex<\w+>|[^,>])*).*", r"tensor<\1>", memref)


def _add_sum_type(op: re.Match[str]) -> str:
    return f"{op[1]}acc_type = {'f32' if 'f' in op[2] else 'i32'}, "


def _add_output_shape(op: re.Match[str], number: int) -> str:
    sizes = Shaped.of(op["to"]).sizes
    shape = [str(size) for size in sizes]
    lines = []
    for source_axis, group in enumerate(re.findall(r"\[([\d, ]+)\]", op["groups"])):
        axes = [int(axis) for axis in group.split(",")]
        open_axes = [axis for axis in axes if sizes[axis] is None]
        if len(open_axes) > 1:
            raise UserError(f"cannot tell the sizes of {op['to']} from {op['from']}")
        for axis in open_axes:
            size = shape[axis] = f"%expanded{number}_{axis}"
            known = math.prod(sizes[other] or 1 for other in axes)
            lines += [
                f"{size}_axis = arith.constant {source_axis} : index",
                f"{size}_all = {op['dialect']}.dim {op['source']}, {size}_axis : {op['from']}",
                f"{size}_known = arith.constant {known} : index",
                f"{size} = arith.divui {size}_all, {size}_known : index",
            ]
    lines.append(f"{op['result']} = {op['op']} output_shape [{', '.join(shape)}]{op['rest']}")
    return " ".join(lines)
