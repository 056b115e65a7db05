import math
import traceback

import numpy as np
import pytest
from numpy.testing import assert_allclose

import twingrad as tg

X = np.array([1.0, 2.0, 3.0])
V = np.array([1.0, 0.0, -2.0])


def cubes(x):
    return tg.sum(x**3)


def test_derivatives_of_a_sum_of_cubes():
    assert_allclose(tg.value_and_grad(cubes, X)[1], 3 * X**2)
    assert_allclose(tg.jvp(cubes, X, V)[1], 3 * X**2 @ V)
    assert_allclose(tg.vjp(lambda x: x**3, X, V)[1], 3 * X**2 * V)
    assert_allclose(tg.hvp(cubes, X, V)[1], 6 * X * V)
    assert_allclose(tg.hessian(cubes, X), np.diag(6 * X))
    assert_allclose(tg.taylor(cubes, X, V, 3)[3], 6 * np.sum(V**3))
    assert_allclose(tg.laplacian(cubes, X)[2], 6 * X.sum())
    assert_allclose(tg.sparse_hessian(cubes, X)(V).to_dense(), np.diag(6 * V))


def test_lists_give_tuples():
    (aa, ab), (_, bb) = tg.jacobian(lambda a, b: (a * b, b), [X, V])
    assert_allclose([aa, ab, bb], [np.diag(V), np.diag(X), np.eye(3)])
    (only,) = tg.value_and_grad(cubes, [X])[1]
    assert only.shape == (3,)


def test_transforms_nest():
    xs = np.outer([1, 2], X)
    assert_allclose(tg.vmap(lambda x: tg.value_and_grad(cubes, x)[1], xs), 3 * xs**2)
    assert_allclose(tg.vmap(tg.dot, in_dims=(0, None))(xs, V), xs @ V)
    assert_allclose(tg.vmap(lambda x: x * V + tg.tensor(X), xs), xs * V + X)
    x = tg.tensor(X, requires_grad=True)
    assert_allclose(tg.grad(tg.checkpoint(lambda x: cubes(x * V), x), x), 3 * X**2 * V**3)


def test_solvers_differentiate_for_what_they_capture():
    a = tg.tensor(4.0, tg.float64, requires_grad=True)
    one = np.ones(())
    last, ys = tg.scan(lambda h, x: (h * a + x, h), one, X)
    assert (last.item(), ys.tolist(), tg.grad(last, a).item()) == (91, [1, 5, 22], 58)
    assert tg.scan(lambda h, _: (h * a, None), one, length=2)[1] is None
    assert_allclose(tg.grad(tg.root(lambda x: x * x - a, one), a), 0.25)
    assert_allclose(tg.grad(tg.linear_solve(lambda x: a * x, X).sum(), a), -6 / 16)
    path = tg.odeint(lambda t, y: -a * y, one, np.array([0, 0.5]))
    assert_allclose(tg.grad(path[1], a), -0.5 * math.exp(-2), rtol=1e-7)


def test_compile_runs_the_function_each_time():
    class Model:
        calls = 0

        @tg.compile
        def step(self, x, *, shift):
            self.calls += 1
            return {"y": tg.exp(x) * self.calls + shift}

    model = Model()
    for size in range(3, 7):
        y = model.step(tg.zeros([size]), shift=10)["y"]
        assert y.tolist() == [size + 8] * size
    assert Model.step.stats().recordings <= 2 and "exp" in Model.step.explain()


@pytest.mark.parametrize(
    "transform", [tg.jacobian, tg.vmap, tg.gradcheck, lambda f, x: tg.compile(f)(x)]
)
@pytest.mark.parametrize(
    ("kind", "fault"), [(ZeroDivisionError, lambda: 1 / 0), (tg.Error, lambda: tg.ones([-1]))]
)
def test_an_exception_comes_back_with_its_traceback(transform, kind, fault):
    def faulty(x):
        return x * fault()

    with pytest.raises(kind) as caught:
        transform(faulty, tg.ones([2]))
    assert "faulty" in [frame.name for frame in traceback.extract_tb(caught.tb)]


@pytest.mark.parametrize("f", [lambda x: x[1] + math.sin(x[0]), lambda x: x.numpy().sum()])
def test_a_derivative_is_not_lost_in_pythons_numbers(f):
    with pytest.raises(tg.Error, match="lose its derivative|custom_op"):
        tg.value_and_grad(f, X)


def test_a_program_is_saved_and_called_by_name(tmp_path):
    program = tg.Program(["x: float64[n]", "y"], "x @ y * w / n, x", {"w": tg.tensor(2.0)})
    tg.save_program(tmp_path / "p.safetensors", program)
    loaded = tg.load_program(tmp_path / "p.safetensors")
    value, _ = loaded(X, y=V)
    assert_allclose(tg.grad(value, loaded.named_parameters()["w"]), -5 / 3)
    with pytest.raises(tg.Error, match="no input x left"):
        loaded(X, x=V)
