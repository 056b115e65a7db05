"""Automatic differentiation with exact derivatives of every order, and a verifier for yours.

>>> import twingrad as tg
>>> x = tg.tensor([3.0, 0.0, 5.0, 2.0], requires_grad=True)
>>> tg.grad(tg.sum(tg.cumprod(x, 0)), x)
tensor([1, 48, 0, 0], float32)

`twingrad.torch` checks PyTorch's functions, and saves its models as programs.
"""

from twingrad._ops import *  # noqa: F403  # isort: skip
from twingrad import _core
from twingrad._arrays import tensor as tensor
from twingrad._checks import check_vjp as check_vjp
from twingrad._checks import gradcheck as gradcheck
from twingrad._compile import Compiled as Compiled
from twingrad._compile import compile as compile
from twingrad._core import CheckReport as CheckReport
from twingrad._core import CustomCall as CustomCall
from twingrad._core import CustomOp as CustomOp
from twingrad._core import DType as DType
from twingrad._core import ErrorCode as ErrorCode
from twingrad._core import Program as Program
from twingrad._core import SparseTensor as SparseTensor
from twingrad._core import Tensor as Tensor
from twingrad._core import VjpReport as VjpReport
from twingrad._core import custom_op as custom_op
from twingrad._core import from_dlpack as from_dlpack
from twingrad._core import is_grad_enabled as is_grad_enabled
from twingrad._core import load_program as load_program
from twingrad._core import manual_seed as manual_seed
from twingrad._core import num_threads as num_threads
from twingrad._core import save_program as save_program
from twingrad._core import set_num_threads as set_num_threads
from twingrad._core import sparse_hessian as sparse_hessian
from twingrad._core import sparse_jacobian as sparse_jacobian
from twingrad._errors import Error as Error
from twingrad._modes import backward_path as backward_path
from twingrad._modes import enable_grad as enable_grad
from twingrad._modes import no_grad as no_grad
from twingrad._solvers import linear_solve as linear_solve
from twingrad._solvers import odeint as odeint
from twingrad._solvers import root as root
from twingrad._solvers import scan as scan
from twingrad._transforms import checkpoint as checkpoint
from twingrad._transforms import grad as grad
from twingrad._transforms import hessian as hessian
from twingrad._transforms import hvp as hvp
from twingrad._transforms import jacobian as jacobian
from twingrad._transforms import jvp as jvp
from twingrad._transforms import laplacian as laplacian
from twingrad._transforms import taylor as taylor
from twingrad._transforms import value_and_grad as value_and_grad
from twingrad._transforms import vjp as vjp
from twingrad._transforms import vmap as vmap

__version__: str = _core.version

detach = Tensor.detach

bool = DType.bool
int32 = DType.int32
int64 = DType.int64
float16 = DType.float16
bfloat16 = DType.bfloat16
float32 = DType.float32
float64 = DType.float64
complex64 = DType.complex64
complex128 = DType.complex128
