import copy
import inspect
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest

import twingrad as tg

A = np.arange(12.0).reshape(3, 4) - 4.5


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (2 - x) / 4 + 3 * -x - abs(x) ** 2,
        lambda x: x // 2 + 10 * (x % 2) + 7 // x,
        lambda x: x @ x.T,
        lambda x: A[0] * x - np.float32(2),
        lambda x: 2**x,
        lambda x: ~((x > 0) & (x <= 3) | (x == -4.5)),
        lambda x: x[1],
        lambda x: x[::-1, None, 1:3],
        lambda x: x[..., [2, 0]],
        lambda x: x[[0, 2]],
        lambda x: x[np.int64(1), np.array([3, 3])],
        lambda x: x[x > 0],
        lambda x: x.sum(0).reshape((2, 2)),
    ],
)
def test_operators_and_subscripts_are_numpys(f):
    result = f(tg.from_dlpack(A))
    assert isinstance(result, tg.Tensor)
    np.testing.assert_allclose(result.numpy(), f(A), rtol=1e-15, strict=True)


def test_writes_reach_the_shared_memory():
    ours, theirs = A.copy(), A.copy()
    for x in tg.from_dlpack(ours), theirs:
        x[0] = 1
        x[1:, ::2] *= 3
        x[x > 6] = A[0, 0]
        x -= A[1]
        row = x[2]
        row **= 2
        row %= 5
        x[0, :2] = [0.1, 0.2]
    np.testing.assert_array_equal(ours, theirs)


def test_a_recorded_assignment_reaches_every_name_or_is_refused():
    w = tg.ones([2], requires_grad=True)
    h = alias = w * 2
    h *= w
    assert tg.grad(alias.sum(), w).tolist() == [4, 4]
    for target in w, h[:1]:
        with pytest.raises(tg.Error, match="cannot be recorded"):
            target += 1
    counts = tg.arange(2)
    with pytest.raises(tg.Error, match="cannot be written to int64"):
        counts += 0.5


def test_a_tensor_converts_like_a_number():
    assert f"{tg.tensor(0.125):.2f}" == "0.12" and complex(tg.tensor(2j)) == 2j
    assert np.arange(9)[tg.tensor([1])].shape == (1,)


@pytest.mark.parametrize("work", ["tg.exp(x)", "tg.jacobian(lambda x: x * x, x)"])
def test_a_daemon_thread_lets_the_process_end(work):
    code = f"""
import threading, time, twingrad as tg
x = tg.ones([9])
def spin():
    while True: {work}
threading.Thread(target=spin, daemon=True).start()
time.sleep(0.05)"""
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0


def test_a_step_under_no_grad_changes_the_parameter():
    parameters = [tg.ones([2], requires_grad=True)]
    tg.sum(parameters[0] * 3).backward()
    with tg.no_grad():
        for p in parameters:
            p -= p.grad
    assert parameters[0].tolist() == [-2, -2] and tg.is_grad_enabled()


@pytest.mark.parametrize("dtype", ["bool", "int32", "int64", "float16", "float64", "complex64"])
def test_dlpack_copies_nothing(dtype):
    array = A.astype(dtype).T[1:]
    back = np.from_dlpack(tg.from_dlpack(array))
    assert np.shares_memory(array, back)
    np.testing.assert_array_equal(back, array, strict=True)


def test_read_only_memory_stays_so():
    array = A.copy()
    array.flags.writeable = False
    x = tg.from_dlpack(array)
    with pytest.raises(tg.Error, match="read-only"):
        x[0] = 1
    back = np.from_dlpack(x)
    assert np.shares_memory(array, back) and not back.flags.writeable
    unversioned = tg.from_dlpack(x.__dlpack__())
    unversioned[0] = 1
    np.testing.assert_array_equal(array, A)


def test_an_array_lives_as_long_as_its_tensor():
    array = A.copy()
    before = sys.getrefcount(array)
    x = tg.from_dlpack(array)
    x.__dlpack__(max_version=(1, 0))
    assert sys.getrefcount(array) == before + 1
    del x
    assert sys.getrefcount(array) == before


def test_a_backward_pass_notices_that_numpy_has_written():
    array = A.copy()
    x = tg.from_dlpack(array).requires_grad_()
    y = tg.sum(x * x)
    array[0] = 7
    with pytest.raises(tg.Error) as caught:
        y.backward()
    assert caught.value.code == tg.ErrorCode.STALE_VALUE


def test_numpy_does_not_take_a_tensor_off_the_tape():
    x = tg.ones([2], requires_grad=True)
    with pytest.raises(tg.Error, match="off the tape"):
        np.asarray(x)
    with pytest.raises(TypeError):
        np.exp(x)


def test_tensor_copies_what_it_gets_exactly():
    assert tg.tensor([0.1], tg.float64).item() == 0.1
    assert tg.tensor(np.array([200], np.uint8)).tolist() == [200]
    assert tg.tensor(np.array([1.5], ">f8")).item() == 1.5
    assert not np.shares_memory(tg.tensor(A).numpy(), A)
    x = tg.tensor([1.5], "bfloat16", requires_grad=True)
    for other in pickle.loads(pickle.dumps(x)), copy.deepcopy(x):
        assert (other.tolist(), other.dtype, other.requires_grad) == ([1.5], tg.bfloat16, True)


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (lambda: tg.ones([2, 3]) / tg.ones([2]), "broadcast"),
        (lambda: tg.sum(A, axis=0), r"no parameter axis; the signature is sum\(x, dim"),
        (lambda: tg.exp({}), "exp: expected a tensor.* got dict"),
        (lambda: tg.ones([2**70]), "does not fit int64"),
        (lambda: bool(tg.ones([2])), "one element"),
        (lambda: tg.arange(3) & tg.arange(3), "take bool"),
        (lambda: tg.sum(np.ma.masked_less(A, 0)), "lose its mask"),
        (lambda: tg.from_dlpack([1]), "__dlpack__"),
        (lambda: tg.load_program("none"), "none"),
    ],
)
def test_errors_name_their_cause(f, cause):
    with pytest.raises(tg.Error, match=cause) as caught:
        f()
    assert pickle.loads(pickle.dumps(caught.value)).code == caught.value.code


def test_ops_have_the_signatures_of_the_table():
    assert (
        str(inspect.signature(tg.cumsum)) == "(x, dim, exclusive=False, reverse=False, dtype=None)"
    )
    assert "int64 by default" in tg.arange.__doc__
    assert not hasattr(tg, "softmax_grad")


def test_a_sparse_gradient_has_the_pattern():
    s = tg.sparse_coo(np.array([[0, 1], [2, 0]]), np.array([2.0, 3.0]), [2, 3]).requires_grad_()
    y = (2 * s) @ np.array([1.0, 10, 100])
    assert y.tolist() == [400, 6]
    assert tg.grad(y.sum(), s).to_dense().tolist() == [[0, 0, 200], [2, 0, 0]]


def test_other_threads_run_during_a_kernel():
    x = tg.rand([700, 700])
    started, order = threading.Event(), []

    def other():
        started.wait()
        order.append("other")

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Only a release hands the GIL over.
    try:
        thread = threading.Thread(target=other)
        thread.start()
        started.set()
        for _ in range(1000):
            if not order:
                tg.matmul(x, x)
        assert order
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_the_command_runs():
    def command(*words):
        return subprocess.run([sys.executable, "-m", "twingrad", *words], capture_output=True)

    assert command("eval", "sum(x)", "--in", "x=[1,2]").stdout == b"tensor(3, float64)\n"
    assert command("eval", "sum(").returncode == 2
    assert command("--version").stdout.split()[1].decode() == tg.__version__
