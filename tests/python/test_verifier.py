import os
import signal
import threading

import numpy as np
import pytest

import twingrad as tg

X = np.linspace(0.5, 2, 12)


def power(slope):
    return tg.custom_op(
        "power",
        kernel=lambda x, n: x.numpy() ** n,
        backward=lambda call: call.grad() * slope(call.input(), call.keywords["n"]),
    )


def test_a_custom_backward_is_judged():
    right = power(lambda x, n: n * x ** (n - 1))
    assert tg.gradcheck(lambda x: right(x, n=3), X, order=3, transforms=True)
    wrong = power(lambda x, n: 1.05 * n * x ** (n - 1))
    report = tg.gradcheck(lambda x: wrong(x, n=3), X)
    assert not report and report.verdict == "fail" and "1.05 times" in report.diagnosis
    assert "first op at fault: power" in repr(report)
    assert report._repr_html_().startswith("<iframe") and "<svg" in report.to_html()


def test_a_backward_in_numpy_has_no_silent_second_derivative():
    op = power(lambda x, n: n * x.numpy() ** (n - 1))
    x = tg.tensor(X, requires_grad=True)
    slope = tg.grad(op(x, n=3).sum(), x, create_graph=True)
    np.testing.assert_allclose(slope.numpy(), 3 * X**2)
    with pytest.raises(tg.Error, match="backward of power"):
        tg.grad(slope.sum(), x)


def test_twins_that_disagree_are_found():
    op = tg.custom_op("twice", kernel=lambda x: x * 2.1, composite=lambda x: x * 2)
    assert tg.gradcheck(op, X).verdict == "fail"
    with tg.backward_path("both"), pytest.raises(tg.Error, match="twice"):
        op(X)


def test_a_part_cannot_write_to_what_it_is_given():
    def in_numpy(call):
        call.grad().numpy()[:] *= 2

    def in_twingrad(call):
        call.grad()[:] = 0

    for backward, cause in (in_numpy, "read-only"), (in_twingrad, "must not write"):
        op = tg.custom_op("twice", kernel=lambda x: x * 2, backward=backward)
        with pytest.raises(Exception, match=cause):
            tg.vjp(lambda x, op=op: op(x) + x, X, X.copy())


def test_a_kernel_may_return_a_numpy_scalar():
    op = tg.custom_op("total", kernel=lambda x: x.numpy().sum(), composite=tg.sum)
    assert op(X).item() == pytest.approx(15) and op(X).dtype == tg.float64


def test_a_call_that_has_returned_is_refused():
    calls = []
    op = tg.custom_op("keep", kernel=tg.clone, backward=lambda c: calls.append(c) or c.grad())
    op(tg.ones([], requires_grad=True)).backward()
    with pytest.raises(tg.Error, match="has returned"):
        calls[0].grad()


def test_claims_are_judged():
    g = np.cos(X)
    assert tg.check_vjp(tg.exp, X, g, g * np.exp(X))
    report = tg.check_vjp(tg.mul, [X, X], g, [None, -g * X])
    assert [(claim.input, claim.wrong) for claim in report.claims] == [(1, 12)]


def test_ctrl_c_ends_a_check_that_runs_no_python():
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        tg.gradcheck(tg.matmul, [tg.rand([300, 300]), tg.rand([300, 300])], order=8)
