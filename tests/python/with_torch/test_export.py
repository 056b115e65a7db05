import numpy as np
import pytest
import torch
from models import FourierOperator, GraphAttention, PaiNN
from torch import nn
from torch.export import Dim, export
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import twingrad as tg
from twingrad.torch import _aten, save_program


class Wrapped(nn.Module):
    def __init__(self, f):
        super().__init__()
        self.f = f

    def forward(self, x):
        return self.f(x)


@pytest.fixture
def saved(tmp_path):
    def save(model, inputs, dims=None):
        model = model if isinstance(model, nn.Module) else Wrapped(model)
        save_program(tmp_path / "m.safetensors", export(model, inputs, dynamic_shapes=dims))
        return tg.load_program(tmp_path / "m.safetensors")

    return save


def two_orders(grad, y, variables, v):
    (first,) = grad((y * y).sum(), variables[:1], create_graph=True)
    return [y, first, *grad((first * v).sum(), variables, allow_unused=True)]


@pytest.mark.parametrize("kind", [PaiNN, GraphAttention, FourierOperator])
def test_values_and_second_derivatives_at_other_sizes(saved, kind):
    model = kind().eval()
    program = saved(model, kind.inputs(9), kind.dims)
    assert [*program.named_parameters()] == [name for name, _ in model.named_parameters()]
    for n in 12, 31:
        x, *rest = kind.inputs(n)
        v = torch.randn_like(x)
        ours = tg.tensor(x, requires_grad=True)
        x.requires_grad_()
        expected = two_orders(torch.autograd.grad, model(x, *rest), [x, *model.parameters()], v)

        def step(z, rest=rest, v=v):
            return two_orders(tg.grad, program(z, *rest), [z, *program.parameters()], v)

        for f in step, tg.compile(step):
            for a, b in zip(f(ours), expected, strict=True):
                assert_close(torch.from_dlpack(a), b.detach(), rtol=1e-9, atol=1e-11)


def test_no_grad_and_detach_still_stop_gradients(saved):
    def f(x):
        with torch.no_grad():
            scale = x.abs().max()
        return (x / scale + x.detach() + (2 * x).detach_()).sum()

    program = saved(f, (torch.randn(3),))
    assert tg.value_and_grad(program, np.array([1.0, -4, 2]))[1].tolist() == [0.25] * 3


def test_a_size_that_the_export_has_ruled_out_is_refused(saved):
    def f(x):
        return x * 2 if x.shape[0] % 2 == 0 and x.shape[0] < 9 else x

    program = saved(f, (torch.randn(4),), ({0: Dim.AUTO},))
    assert program(np.ones(6)).tolist() == [2] * 6
    for size in 5, 10:
        with pytest.raises(tg.Error, match="was exported for"):
            program(np.ones(size))
    pairs = saved(lambda x: x.view(-1, 2).sum(1), (torch.randn(6),), ({0: 2 * Dim("n", max=5)},))
    assert pairs(np.ones(4)).tolist() == [2, 2]
    with pytest.raises(tg.Error, match="was exported for"):
        pairs(np.ones(12))


def test_sizes_may_depend_on_values(saved):
    def f(x):
        bins = x.long().clamp(min=0)
        return x.new_zeros(bins.max().item() + 1).index_add(0, bins, x), x[x > 1]

    sums, large = saved(f, (torch.rand(5) * 3,), ({0: Dim("n")},))(np.array([0.5, 4.5, 0.25]))
    assert (sums.tolist(), large.tolist()) == ([0.75, 0, 0, 0, 4.5], [4.5])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: torch.arange(4) / 3 + torch.arange(4).sqrt() + (x > 0) * 0.1,
        lambda x: torch.where(x > 0, 0.1, 0.2) + torch.where(x > 0, 1, x),
        lambda x: x.float() * x[0, 0],
        lambda x: x - x // 0.3,
        lambda x: (2 * x).fill_diagonal_(7),
        lambda x: x.unfold(0, 2, 2)
        + torch.cdist(x, x + 1, compute_mode="use_mm_for_euclid_dist")[..., None][:2],
        lambda x: (y := x.clone(), y.diagonal(1).mul_(3))[0].masked_scatter(x > 1, x.T),
        lambda x: torch.var_mean(x, 0, correction=0) + x.median(1),
        lambda x: nn.functional.bilinear(x, x, x[None], x[0, :1]),
    ],
)
def test_ops_that_need_more_than_a_renaming(saved, f):
    x = torch.randn(4, 4)
    outputs = saved(f, (torch.randn(4, 4),))(x)
    ours = (
        tuple(map(torch.from_dlpack, outputs))
        if isinstance(outputs, tuple)
        else torch.from_dlpack(outputs)
    )
    assert_close(ours, f(x), rtol=1e-13, atol=1e-14)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear"])
@pytest.mark.parametrize("new", [{"size": (3, 22)}, {"size": (131, 46)}, {"scale_factor": 1.1}])
def test_interpolation_picks_pytorchs_pixels_at_every_size(saved, dtype, mode, new):
    def f(x):
        return nn.functional.interpolate(x, mode=mode, **new)

    program = saved(f, (torch.randn(1, 1, 5, 21, dtype=dtype),), ({3: Dim.AUTO},))
    for width in range(2, 110):
        x = torch.randn(1, 1, 5, width, dtype=dtype)
        assert_close(
            torch.from_dlpack(program(x)), f(x), rtol=0, atol=1000 * torch.finfo(dtype).eps
        )


def test_an_export_keeps_its_conditions_through_a_file(tmp_path):
    class Pad(nn.Module):
        def forward(self, *xs):
            return xs[0] if xs[1].size(0) % 4 == 0 else -xs[0]

    exported = export(
        Pad(), (torch.ones(2), torch.ones(9)), dynamic_shapes=((None, {0: Dim.AUTO}),)
    )
    torch.export.save(exported, tmp_path / "m.pt2")
    save_program(tmp_path / "m.safetensors", torch.export.load(tmp_path / "m.pt2"))
    program = tg.load_program(tmp_path / "m.safetensors")
    assert program(np.ones(2), np.ones(5)).tolist() == [-1, -1]
    with pytest.raises(tg.Error, match="was exported for"):
        program(np.ones(2), np.ones(16))


def test_exports_that_differ_from_their_models_are_refused(tmp_path):
    x = torch.randn(3, 1)
    with pytest.raises(tg.Error, match="example for two inputs"):
        save_program(tmp_path / "m", export(nn.PairwiseDistance(), (x, x)))
    with pytest.raises(tg.Error, match="before run_decompositions"):
        save_program(tmp_path / "m", export(nn.Tanh(), (x,)).run_decompositions())


@pytest.mark.parametrize(
    "f",
    [
        lambda x: nn.functional.softplus(x * 1e-3) - np.log(2),
        lambda x: x.half().softmax(-1).to(x.dtype) * x,
        lambda x: nn.functional.interpolate(x[None, None], None, 2, "bilinear", True),
        nn.LSTM(64, 4, dtype=torch.float32),
    ],
)
def test_rounding_does_not_fail_the_check(saved, f):
    x = torch.randn(64, 64, dtype=torch.float32)
    ours, theirs = (tree_leaves(g(x)) for g in (saved(f, (x,)), f))
    assert_close([*map(torch.from_dlpack, ours)], theirs, rtol=1e-3, atol=1e-4)


def test_tied_and_frozen_weights_stay_so(saved):
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Linear(2, 2)).eval()
    model[2].weight = model[0].weight
    model[1].requires_grad_(False)
    program = saved(model, (torch.randn(3, 2),))
    assert sorted(x.shape for x in program.parameters()) == [(2,), (2,), (2, 2)]


def test_a_float32_model_can_run_in_float64(saved):
    torch.set_default_dtype(torch.float32)
    program = saved(
        lambda x: torch.zeros(3).index_add(0, torch.arange(3), x).float(), (torch.rand(3),)
    )
    assert program(np.full(3, 0.1)).tolist() == [0.1] * 3


def test_all_unsupported_ops_are_listed_and_the_file_is_kept(saved, tmp_path):
    (tmp_path / "m.safetensors").write_text("old")
    with pytest.raises(tg.Error, match=r"(?s)bessel_j0.*linalg_eig |linalg_eig .*bessel_j0"):
        saved(lambda x: torch.linalg.eig(torch.special.bessel_j0(x))[0], (torch.rand(3, 3),))
    with pytest.raises(tg.Error, match="random numbers.*eval"):
        saved(nn.Dropout(), (torch.rand(3),))
    with pytest.raises(tg.Error, match="writes to x"):
        saved(lambda x: x.mul_(2), (torch.rand(3),))
    assert (tmp_path / "m.safetensors").read_text() == "old"


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("sin({self}) * (1 + 1e-9)", r"output 0 is off"),
        ("detach(sin({self}) - {self}) + {self}", "the gradient for x is off"),
        ("sin({self}) * size({self}, 0) / 4", r"shapes \[\[5\]\]"),
    ],
)
def test_a_wrong_translation_is_caught(saved, monkeypatch, rule, cause):
    monkeypatch.setitem(_aten.RULES, "sin", rule)
    with pytest.raises(tg.Error, match=cause):
        saved(torch.sin, (torch.randn(4),), ({0: Dim("n")},))


def test_lammps_has_pytorchs_forces_and_conserves_energy(lammps, neighbours, tmp_path):
    import potential

    model = potential.seeded()
    potential.export(model, tmp_path / "m.safetensors")
    first, exchanged, drift = lammps(tmp_path / "m.safetensors", "--steps", "1000")
    x = torch.tensor(first["positions"], requires_grad=True)
    edges, shifts = map(torch.tensor, neighbours(first["positions"], first["cell"], 6))
    energy = model(x, torch.zeros(len(x), dtype=torch.int64), edges, shifts)
    np.testing.assert_allclose(first["energy"], energy.item(), rtol=1e-12)
    np.testing.assert_allclose(first["forces"], -torch.autograd.grad(energy, x)[0], atol=1e-12)
    assert drift < 1e-3 * exchanged


def test_the_manuals_page_runs(run_page):
    example = run_page("pytorch.md")["example"]
    assert tg.load_program("model.safetensors")(*example).shape == ()
