import pytest
import torch
import torch.nn.functional as F

import twingrad as tg
from twingrad.torch import gradcheck


def rms_norm(x, weight, eps):
    return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + eps) * weight


def kernel(forward=rms_norm, backward=lambda dx, dw: (dx, dw)):
    """Like most kernels, it takes any dtype and computes in float32."""

    class Norm(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight, eps):
            ctx.save_for_backward(x, weight)
            ctx.eps = eps
            return forward(x.float(), weight.float(), eps).to(x.dtype)

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(ctx, g):
            x, weight = (t.float() for t in ctx.saved_tensors)
            pull = torch.func.vjp(lambda *a: rms_norm(*a, ctx.eps), x, weight)[1]
            return *(d.to(g.dtype) for d in backward(*pull(g.float()))), None

    return Norm.apply


def inputs(dtype):
    return [torch.randn(64, 256).to(dtype), (torch.rand(256) + 0.5).to(dtype), 1e-5]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("reference", [None, rms_norm])
def test_a_kernel_is_judged_in_its_own_dtype(dtype, reference):
    def last_row_dropped(dx, dw):
        dx[-1] = 0
        return dx, dw

    assert gradcheck(kernel(), inputs(dtype), reference=reference)
    for fault in last_row_dropped, lambda dx, dw: (dx, dw * 1.05):
        assert (
            gradcheck(kernel(backward=fault), inputs(dtype), reference=reference).verdict == "fail"
        )


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
@pytest.mark.parametrize("has_reference", [False, True])
def test_terms_that_cancel_inside_a_right_kernel_do_not_fail_it(dtype, has_reference):
    def attention(x):
        return F.scaled_dot_product_attention(*x.view(4, 1, 1, 64, 64)[:3], is_causal=True)

    for f, reference in (
        (torch.tanh, lambda x: 2 * (2 * x).sigmoid() - 1),
        (F.gelu, F.gelu),
        (lambda x: x * x.sigmoid(), F.silu),
        (attention, attention),
    ):
        x = torch.randn(32, 512).to(dtype)
        assert gradcheck(f, x, reference=reference if has_reference else None)


@pytest.mark.parametrize(
    ("f", "backward"),
    [
        (lambda x: x.softmax(-1), lambda x, g: x.softmax(-1) * g),
        (lambda x: F.rms_norm(x, x.shape[-1:]), lambda x, g: g / x.std(-1, keepdim=True)),
    ],
)
def test_a_missing_sum_over_a_long_row_fails(f, backward):
    class Kernel(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return f(x)

        @staticmethod
        def backward(ctx, g):
            return backward(*ctx.saved_tensors, g)

    x = torch.randn(4, 32000, dtype=torch.bfloat16)
    assert gradcheck(Kernel.apply, x, reference=f).verdict == "fail"
    assert gradcheck(f, x, reference=f)


def test_a_reference_does_not_hide_what_a_wider_dtype_shows():
    def mismatched(x):
        rough = F.gelu(x, approximate="tanh")
        return F.gelu(x).detach() + (rough - rough.detach())

    x = torch.randn(64, 64, dtype=torch.bfloat16)
    assert gradcheck(mismatched, x, reference=F.gelu).verdict == "fail"


def test_a_reference_is_widened_and_modes_do_not_matter():
    norm = torch.nn.LayerNorm(64, dtype=torch.float32)
    with torch.inference_mode():
        x = torch.randn(8, 64, dtype=torch.float32)
        assert gradcheck(norm, x, reference=lambda x: norm(x.float()).to(x.dtype))
    assert gradcheck(lambda x: x * torch.randn_like(x), x)


def test_a_reference_judges_the_value_too():
    shifted = kernel(forward=lambda *a: rms_norm(*a) + 0.01)
    assert gradcheck(shifted, inputs(torch.float32))
    assert "output 0" in str(gradcheck(shifted, inputs(torch.float32), reference=rms_norm))


@pytest.mark.parametrize("reference", [None, rms_norm])
def test_a_missing_second_derivative_fails(reference):
    report = gradcheck(kernel(), inputs(torch.float32), order=2, reference=reference)
    assert report.verdict == "fail" and "wrong at order 2" in str(report)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16, torch.complex64])
def test_pytorchs_own_ops_pass_to_third_order(dtype):
    def f(x, parts, index):
        return {"y": torch.sin(x)[index] * parts["w"], "count": index.sum()}

    given = [
        torch.randn(9, 4, dtype=dtype),
        {"w": torch.randn(4, dtype=dtype)},
        torch.arange(9).flip(0),
    ]
    report = gradcheck(f, given, order=3)
    assert report and report.input_names == ["x", "parts['w']"]


def test_a_kernel_meets_the_strides_of_its_input():
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, g):
            (x,) = ctx.saved_tensors
            return 2 * g * x.as_strided(x.shape, (x.shape[1], 1))

    x = torch.randn(5, 7)
    assert gradcheck(Square.apply, x)
    assert gradcheck(Square.apply, x.T).verdict == "fail"


def test_the_callers_tensors_and_random_stream_are_left_alone():
    x, constant = torch.randn(50, requires_grad=True), torch.randn(50)
    before, state = constant.clone(), torch.get_rng_state()
    assert gradcheck(
        lambda a, b: torch.dropout(a.mul_(b.exp_()), 0.5, True), [x, constant], order=2
    )
    assert x.grad is None and constant.equal(before) and torch.get_rng_state().equal(state)


def test_dlpack_shares_memory_with_pytorch():
    x = torch.randn(3, 4, dtype=torch.bfloat16).T
    assert torch.from_dlpack(tg.from_dlpack(x)).data_ptr() == x.data_ptr()
    assert torch.from_dlpack(tg.from_dlpack(x)[::-1]).equal(x.flip(0))
    z = torch.tensor([1 + 2j])
    assert tg.from_dlpack(z.conj().imag).item() == -2


def test_dlpack_shares_memory_with_jax():
    jnp = pytest.importorskip("jax.numpy")
    array = jnp.arange(1000.0)
    x = tg.from_dlpack(array)
    assert x.numpy().ctypes.data == array.unsafe_buffer_pointer()
    assert jnp.from_dlpack(x * 2).tolist() == [2.0 * i for i in range(1000)]
