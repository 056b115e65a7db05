"""Has PyTorch's two gradient checks judge the cases of the mutation test, with their defaults."""

import argparse
import collections
import ctypes
import sys
import warnings
from typing import Any

import torch

RIGHT = 0


def pointer(x: torch.Tensor) -> ctypes.c_void_p:
    return ctypes.c_void_p(x.data_ptr())


class Subject:
    """One op at one dtype and size, as tests/mutation/c_interface.cc serves it."""

    def __init__(self, library: ctypes.CDLL, words: list[str]) -> None:
        self.library = library
        self.name = words[0]
        self.dtype = getattr(torch, self.name)
        self.x, self.g = (torch.empty(int(size), dtype=torch.float64) for size in words[1:3])
        self.spoilers = [int(word) for word in words[3:]]
        library.mutants_point(pointer(self.x), pointer(self.g))

    def value(self, x: torch.Tensor) -> torch.Tensor:
        x, y = x.double().contiguous(), torch.empty_like(self.g)
        self.library.mutants_value(pointer(x), pointer(y))
        return y.to(self.dtype)

    def gradient(self, g: torch.Tensor, spoiler: int, is_wide: bool = False) -> torch.Tensor:
        g, dx = g.double().contiguous(), torch.empty_like(self.x)
        self.library.mutants_gradient(pointer(self.x), pointer(g), pointer(dx), spoiler, is_wide)
        return dx.to(self.dtype)


def passes_assert_close(subject: Subject, spoiler: int) -> bool:
    expected = subject.gradient(subject.g, RIGHT, is_wide=True)
    try:
        torch.testing.assert_close(subject.gradient(subject.g, spoiler), expected)
    except AssertionError:
        return False
    return True


def passes_gradcheck(subject: Subject, spoiler: int) -> bool:
    class Mutant(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(_context: Any, x: torch.Tensor) -> torch.Tensor:
            return subject.value(x)

        @staticmethod
        def backward(_context: Any, g: torch.Tensor) -> torch.Tensor:
            return subject.gradient(g, spoiler)

    x = subject.x.to(subject.dtype, copy=True).requires_grad_()
    return bool(torch.autograd.gradcheck(Mutant.apply, x, fast_mode=True, raise_exception=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="libtwingrad_mutants_module.so")
    for size in ("small", "medium", "large"):
        parser.add_argument(f"--{size}", type=float, default=1, help="as for twingrad_mutation")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    warnings.simplefilter("ignore")
    # To word its message, a failed fast check forms the whole Jacobian, which would not fit.
    vars(sys.modules["torch.autograd.gradcheck"])["_run_slow_mode_and_get_error"] = lambda *_: ""

    library = ctypes.CDLL(args.library)
    library.mutants_open.restype = ctypes.c_char_p
    seed = ctypes.c_uint64(args.seed)
    shares = map(ctypes.c_double, (args.small, args.medium, args.large))
    checks = {"assert_close": passes_assert_close, "gradcheck": passes_gradcheck}
    rows: dict[tuple[str, str], collections.Counter[tuple[bool, bool]]] = {}
    for k in range(library.mutants_choose(*shares, seed)):
        words = library.mutants_open(ctypes.c_size_t(k), seed).decode().split()
        if not words:
            continue
        subject = Subject(library, words)
        for name, check in checks.items():
            row = rows.setdefault((name, subject.name), collections.Counter())
            row.update((spoiler == RIGHT, check(subject, spoiler)) for spoiler in subject.spoilers)

    print(f"{'':22} right: pass  fail   spoiled: fail  pass")
    for (name, dtype), row in sorted(rows.items()):
        right = f"{row[True, True]:11} {row[True, False]:5}"
        print(f"{name:12} {dtype:9} {right} {row[False, False]:15} {row[False, True]:5}")


if __name__ == "__main__":
    main()
