// CUB and Thrust, which are slow to parse: include this in few source files.
//
//   reduce_all(count, none, term, merge, result)   merges all `term(i)` into `*result`, in the
//                                                  same order on each run on one GPU
//   with_thrust(f)                                 calls `f(policy)`
#pragma once

#ifdef __CUDACC__
#include "twingrad/kernels/cuda/toolkit/algorithms.h"
#else
#include "tests/cuda/on_host/algorithms.h"
#endif
