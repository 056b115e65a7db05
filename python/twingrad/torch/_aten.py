"""The table from ATen's ops to twingrad's. PyTorch's decompositions turn most others into these.

A key is the name of an op, which serves its overloads too, or of one overload. A rule is a
template of the expression, or a function that chooses one. Its fields are the arguments in the
op's schema, `{all}` for them all, `{result}` for the dtype of its result, and `{out}` for the
variable that gets it. `Call` in _calls.py has the format specs. A call is refused if it sets an
argument that its rule does not read.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from twingrad.torch._calls import Call, Unsupported

Rule = str | Callable[[Call], str]

# The same name, with the same arguments in the same order.
ALIKE = """
    abs acos acosh add addmm all angle any argmax argmin asin asinh atan atan2 atanh bincount cat
    ceil cholesky cholesky_solve chunk clamp complex conv1d conv2d conv3d conv_transpose1d
    conv_transpose2d conv_transpose3d cos cosh cummax cummin detach diag_embed diagonal digamma div
    dot eq erf erfc erfinv exp expm1 flatten flip floor fmax fmin ge gelu gt hardsigmoid hardswish
    hypot imag index_add index_copy index_fill index_select isfinite isinf isnan kron kthvalue le
    leaky_relu lerp lgamma linear log log10 log1p log2 logaddexp logcumsumexp logical_and
    logical_not logical_or lt masked_fill masked_select matmul maximum median minimum mish movedim
    mul narrow ne neg nonzero outer permute polygamma pow real reciprocal relu relu6 remainder
    reshape rms_norm roll round rsqrt scaled_dot_product_attention select sigmoid sign silu sin
    sinc sinh slice split sqrt square squeeze stack sub tan tanh topk trace transpose tril triu
    trunc unbind unsqueeze xlogy
""".split()
# The same, behind a prefix.
PREFIXED = {
    "fft_": "fft fft2 fftn fftshift ifft ifft2 ifftn ifftshift irfft irfft2 irfftn "
    "rfft rfft2 rfftn",
    "linalg_": "cholesky cross det eigh eigvalsh inv matrix_exp qr slogdet solve_triangular",
}


def _expand(call: Call) -> str:
    sizes = call.value("size")
    parts = [
        f"size({{self}}, {i - len(sizes)})" if size == -1 else call.text_of(size)
        for i, size in enumerate(sizes)
    ]
    return f"broadcast_to({{self}}, [{', '.join(parts)}])"


def _index_put(call: Call) -> str:
    if not call.value("accumulate"):
        return "{self}; {out}[{indices:subscripts}] = {values}"
    if None not in call.value("indices"):
        return "index_put({self}, {indices}, {values}, True)"
    return _written(_PLACES + "[{indices:subscripts}]", "{values}, True")


def _written(places: str, values: str) -> str:
    return f"reshape(index_put(flatten({{self}}), [{places}], {values}), size({{self}}))"


def _scattered(function: str, source: str = "{src}") -> str:
    return f"{function}({source}, {{index}}, {{dim}}, dim_size=size({{self}}, {{dim}}))"


def _scatter_reduce(call: Call) -> str:
    kind = call.value("reduce")
    name = {"amax": "max", "amin": "min", "prod": "mul"}.get(kind, kind)
    pick = "[0]" if name in ("max", "min") else ""
    counts = _scattered("scatter_sum", "ones_like({src})")
    if not call.value("include_self"):
        return f"where({counts} > 0, {_scattered(f'scatter_{name}')}{pick}, {{self}})"
    if name == "mean":
        return f"scatter_sum({{src}}, {{index}}, {{dim}}, {{self}}) / ({counts} + 1)"
    return f"scatter_{name}({{src}}, {{index}}, {{dim}}, {{self}}){pick}"


def _logical(template: str) -> Rule:
    def rule(call: Call) -> str:
        if call.example.dtype != torch.bool:
            raise Unsupported("on integers")
        return template

    return rule


def _embedding(call: Call) -> str:
    padding = "" if call.value("padding_idx") == -1 else ", {padding_idx}"
    return f"embedding({{indices}}, {{weight}}{padding})"


def _grid_sample(call: Call) -> str:
    mode = ("bilinear", "nearest", "bicubic")[call.value("interpolation_mode")]
    padding = ("zeros", "border", "reflection")[call.value("padding_mode")]
    return f'grid_sample({{input}}, {{grid}}, "{mode}", "{padding}", {{align_corners}})'


def _unfold(call: Call) -> str:
    starts = "arange(0, size({self}, {dimension}) - {size} + 1, {step})"
    dim = call.value("dimension") % (call.example.dim() - 1)
    windows = f"{{self}}[{{dimension:after_colons}}{starts}[:, None] + arange({{size}})]"
    return f"movedim({windows}, {dim + 1}, -1)"


def _strided_places(call: Call) -> str:
    """Where a view's elements are in `self`, if that starts its storage and fills it in order."""
    base = call.value("self").meta["val"]
    if not base.is_contiguous() or base.storage_offset() != 0:
        raise Unsupported("on a view")
    terms = [
        f"arange({call.text_of(size)})[...{', None' * behind}] * {call.text_of(stride)}"
        for behind, (size, stride) in enumerate(
            zip(call.value("size")[::-1], call.value("stride")[::-1], strict=True)
        )
    ]
    return " + ".join(["{storage_offset:or_0}", *terms])


def _nearest(rank: int, shift: float) -> Rule:
    """A position that should be whole may round down in PyTorch, and a model is trained with that.

    Its kernel for small images always works in float32, and drops a factor that keeps or doubles a
    size.
    """

    def rule(call: Call) -> str:
        factors = call.value("scale_factors")
        olds = [f"size({{input}}, {dim})" for dim in range(-rank, 0)]
        news = [call.text_of(size) for size in call.value("output_size") or ()] or [
            f'item(cast({old} * {factor}, "int64"))'
            for old, factor in zip(olds, factors, strict=True)
        ]
        is_small = f"({' + '.join(news)} <= 128)" if rank == 2 else "False"
        is_double = call.example.dtype == torch.float64
        work = f'["float64", "float32"][{is_small} * 1]' if is_double else '"float32"'
        text = "{input}"
        for k, (old, new) in enumerate(zip(olds, news, strict=True)):
            step = f"full([], {old}, {work}) / {new}"
            if factors:
                drops = (
                    f"{is_small} * (({new} == {old}) + ({new} == 2 * {old}))" if not shift else 0
                )
                step = f"[full([], 1 / {factors[k]}, {work}), {step}][{drops}]"
            at = f'cast((arange({new}, dtype={work}) + {shift}) * ({step}), "float32")'
            text = f'index_select({text}, {k - rank}, clamp(cast({at}, "int64"), max={old} - 1))'
        return text

    return rule


def _elu(call: Call) -> str:
    if call.value("scale") == 1 and call.value("input_scale") == 1:
        return "elu({self}, {alpha})"
    return "where({self} > 0, {self}, elu({self} * {input_scale}, {alpha})) * {scale}"


_PLACES = "reshape(arange(size(flatten({self}), 0)), size({self}))"
_POOLED = "{self}, {kernel_size}, {stride:or_None}, {padding}"

RULES: dict[str, Rule] = {
    **{name: name + "({all})" for name in ALIKE},
    **{
        prefix + name: name + "({all})"
        for prefix, names in PREFIXED.items()
        for name in names.split()
    },
    # Elementwise.
    "rsub": "sub({other}, {self}, {alpha})",
    "floor_divide": 'div({self}, {other}, "floor")',
    "fmod": '{self} - div({self}, {other}, "trunc") * {other}',
    "clamp_min": "clamp({self}, {min})",
    "clamp_max": "clamp({self}, max={max})",
    "hardtanh": "where(logical_or({self} <= {min_val}, {self} >= {max_val}), "
    "detach(clamp({self}, {min_val}, {max_val})), {self})",
    "where": "where({condition}, cast({self}, {result}), cast({other}, {result}))",
    "elu": _elu,
    "softplus": "where({self} * {beta} > {threshold}, {self}, softplus({self}, {beta}))",
    "exp2": "pow(2.0, {self})",
    "log_sigmoid": "logsigmoid({self})",
    "nan_to_num": "nan_to_num({self}, {nan:or_0}, {posinf}, {neginf})",
    "logical_xor": "({self} != 0) != ({other} != 0)",
    "bitwise_and": _logical("logical_and({self}, {other})"),
    "bitwise_or": _logical("logical_or({self}, {other})"),
    "bitwise_xor": _logical("{self} != {other}"),
    "bitwise_not": _logical("logical_not({self})"),
    **dict.fromkeys(("_conj", "conj_physical", "_conj_physical"), "conj({self})"),
    "view_as_real": "stack([real({self}), imag({self})], -1)",
    "view_as_complex": "complex({self}[..., 0], {self}[..., 1])",
    "polar": "complex({abs} * cos({angle}), {abs} * sin({angle}))",
    # Reductions and scans.
    **{f"{f}.default": f + "({self}, dtype={dtype})" for f in ("sum", "mean", "prod")},
    **{f: f + "({self}, {dim:or_None}, {keepdim}, {dtype})" for f in ("sum", "mean", "prod")},
    **{
        f: f + "({self}, {dim:or_None}, {keepdim})"
        for f in ("amax", "amin", "logsumexp", "max", "min")
    },
    "max.default": "amax({self})",
    "min.default": "amin({self})",
    "max.other": "maximum({self}, {other})",
    "min.other": "minimum({self}, {other})",
    **{f: f + "({self}, {dim:or_None}, {correction:or_1}, {keepdim})" for f in ("var", "std")},
    **{
        f"{f}_mean.correction": f"[{f}({{self}}, {{dim:or_None}}, {{correction:or_1}}, "
        "{keepdim}), mean({self}, {dim:or_None}, {keepdim})]"
        for f in ("var", "std")
    },
    "linalg_vector_norm": "norm({self}, {ord}, {dim:or_None}, {keepdim}, {dtype})",
    **{
        f: f + "({self}, {dim}, dtype={dtype})"
        for f in ("cumsum", "cumprod", "softmax", "log_softmax")
    },
    "_softmax": "softmax({self}, {dim})",
    "_log_softmax": "log_softmax({self}, {dim})",
    **{f: f + "({self}, {dim}, {descending})" for f in ("sort", "argsort")},
    # Shapes.
    **dict.fromkeys(("view.default", "_unsafe_view"), "reshape({self}, {size})"),
    "expand": _expand,
    "split_with_sizes": "split({self}, {split_sizes}, {dim})",
    "unfold": _unfold,
    "as_strided": lambda call: f"flatten({{self}})[{_strided_places(call)}]",
    "as_strided_scatter": lambda call: _written(_strided_places(call), "{src}"),
    "repeat": "tile({self}, {repeats})",
    "repeat_interleave": "repeat_interleave({self}, {repeats}, {dim})",
    "repeat_interleave.Tensor": "repeat_interleave(arange(size({repeats}, 0)), {repeats})",
    "pad": "pad({self}, {pad}, {mode}, {value:or_0})",
    "constant_pad_nd": "pad({self}, {pad}, value={value})",
    **dict.fromkeys(("alias", "clone", "contiguous", "lift_fresh_copy"), "{self}"),
    **dict.fromkeys(("resolve_conj", "resolve_neg"), "{self}"),
    # Indexing.
    "index": "{self}[{indices:subscripts}]",
    "_unsafe_index": "{self}[{indices:subscripts}]",
    "index_put": _index_put,
    "gather": "gather({self}, {dim}, {index})",
    "embedding": _embedding,
    "scatter.src": "put_along_dim({self}, {dim}, {index}, {src})",
    "scatter.value": "put_along_dim({self}, {dim}, {index}, {value})",
    "scatter_add": "scatter_sum({src}, {index}, {dim}, {self})",
    "scatter_reduce": _scatter_reduce,
    "diagonal_scatter": _written(f"diagonal({_PLACES}, {{offset}}, {{dim1}}, {{dim2}})", "{src}"),
    "masked_scatter": "broadcast_to({mask}, size({self})); "
    "{out} = index_put({self}, [{out}], flatten({source})[:item(sum({out}))])",
    "select_scatter": "{self}; {out}[{dim:after_colons}{index}] = {src}",
    "slice_scatter": "{self}; {out}[{dim:after_colons}{start}:{end}:{step}] = {src}",
    "searchsorted": "searchsorted({sorted_sequence}, {self}, {right}, {side}, {sorter}, "
    "{out_int32})",
    # Products and linear algebra.
    **dict.fromkeys(("mm.default", "bmm.default"), "{self} @ {mat2}"),
    "cdist": "cdist({x1}, {x2}, {p})",
    "bilinear": lambda call: 'einsum("...i,oij,...j->...o", [{input1}, {weight}, {input2}])'
    + ("" if call.value("bias") is None else " + {bias}"),
    "mv": "{self} @ {vec}",
    "einsum": "einsum({equation}, {tensors})",
    "tensordot": "tensordot({self}, {other}, [{dims_self}, {dims_other}])",
    "linalg_solve": "solve({A}, {B})",
    "linalg_svd": "svd({A}, {full_matrices})",
    "linalg_svdvals": "svdvals({A})",
    # Layers.
    "layer_norm": "layer_norm({input}, {normalized_shape}, {weight}, {bias}, {eps})",
    "group_norm": "group_norm({input}, {num_groups}, {weight}, {bias}, {eps})",
    "instance_norm": "instance_norm({input}, {running_mean}, {running_var}, {weight}, {bias}, "
    "{use_input_stats}, {momentum}, {eps})",
    "_native_batch_norm_legit_no_training": "[batch_norm({input}, {running_mean}, {running_var}, "
    "{weight}, {bias}, False, {momentum}, {eps})]",
    "dropout": "dropout({input}, {p}, {train})",
    **{
        f"avg_pool{n}d": f"avg_pool{n}d({_POOLED}, {{ceil_mode}}, {{count_include_pad}})"
        for n in (1, 2, 3)
    },
    **{f"max_pool{n}d": f"max_pool{n}d({_POOLED}, {{dilation}}, {{ceil_mode}})" for n in (1, 2, 3)},
    **{f"upsample_nearest{n}d.vec": _nearest(n, 0) for n in (1, 2, 3)},
    **{f"_upsample_nearest_exact{n}d.vec": _nearest(n, 0.5) for n in (1, 2, 3)},
    **{
        f"upsample_{mode}{n}d.vec": "interpolate({input}, {output_size}, {scale_factors}, "
        f'"{mode}", {{align_corners}})'
        for n, mode in enumerate(("linear", "bilinear", "trilinear"), 1)
    },
    "grid_sampler": _grid_sample,
    # Making and converting tensors.
    **dict.fromkeys(("zeros", "empty", "new_zeros", "new_empty"), "zeros({size}, {result})"),
    **dict.fromkeys(("ones", "new_ones"), "ones({size}, {result})"),
    **dict.fromkeys(("full", "new_full"), "full({size}, {fill_value}, {result})"),
    **dict.fromkeys(("zeros_like", "empty_like"), "zeros_like({self}, {result})"),
    "ones_like": "ones_like({self}, {result})",
    "full_like": "full_like({self}, {fill_value}, {result})",
    "scalar_tensor": "full([], {s}, {result})",
    "arange.default": "arange({end}, dtype={result})",
    "arange.start": "arange({start}, {end}, dtype={result})",
    "arange.start_step": "arange({start}, {end}, {step}, {result})",
    "linspace.default": "linspace({start}, {end}, {steps}, {result})",
    "eye.default": "eye({n}, dtype={result})",
    "eye.m": "eye({n}, {m}, {result})",
    **{f"fft_{f}": f + "({n}, {d}, {result})" for f in ("fftfreq", "rfftfreq")},
    "_to_copy": "cast({self}, {result})",
    "copy": "cast(broadcast_to({src}, size({self})), {result})",
    "fill.Scalar": "full_like({self}, {value})",
    "fill.Tensor": "cast(broadcast_to({value}, size({self})), {result})",
    # Sizes, and what the export has assumed of them.
    "sym_size": "size({self}, {dim})",
    "sym_numel": "size(flatten({self}), 0)",
    **dict.fromkeys(("item", "_local_scalar_dense"), "item({self})"),
    "_assert_scalar": "require({self}, {assert_msg})",
    "_assert_async.msg": "require({self}, {assert_msg})",
}

# These only tell PyTorch's compiler something.
WITHOUT_EFFECT = {"_assert_tensor_metadata", "sym_constrain_range", "sym_constrain_range_for_size"}

INFIX = {
    operator.add: "+",
    operator.sub: "-",
    operator.mul: "*",
    operator.truediv: "/",
    operator.floordiv: "//",
    operator.mod: "%",
    operator.pow: "**",
    operator.eq: "==",
    operator.ne: "!=",
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
}

# Python's functions in a graph, which work on sizes, or take one of an op's results.
PYTHON_RULES: dict[Any, str] = {
    operator.getitem: "{0}[{1}]",
    operator.neg: "-{0}",
    operator.not_: "{0} == False",
    torch.sym_not: "{0} == False",
    torch.sym_float: "{0} * 1.0",
    torch.sym_int: 'item(cast({0}, "int64"))',
    math.trunc: 'item(cast({0}, "int64"))',
    math.floor: 'item(cast(floor({0} * 1.0), "int64"))',
    math.ceil: 'item(cast(ceil({0} * 1.0), "int64"))',
    math.sqrt: "{0} ** 0.5",
    torch.sym_sqrt: "{0} ** 0.5",
    torch.sym_max: "[{0}, {1}][({1} > {0}) * 1]",
    torch.sym_min: "[{0}, {1}][({1} < {0}) * 1]",
    operator.and_: "{0} * {1} > 0",
    operator.or_: "{0} + {1} > 0",
    **{f: f"{{0}} {symbol} {{1}}" for f, symbol in INFIX.items()},
}
