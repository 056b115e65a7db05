// Turns formulas into kernels.
#pragma once

#include <utility>

#include "twingrad/kernels/cuda/elementwise/formulas.h"
#include "twingrad/kernels/cuda/elementwise/place.h"
#include "twingrad/kernels/math/formula.h"

namespace twingrad::detail::gpu {

/// `F::value` or `F::grad`, whose type is `Function`.
template <class F, class T, bool IsGrad, class Function>
struct Apply;

template <class F, class T, bool IsGrad, class Result, class... Args>
struct Apply<F, T, IsGrad, Result(Args...)> {
  static constexpr int kInputs = sizeof...(Args);

  template <int... K>
  TG_DEVICE Result result(const Place<kInputs + 1>& at,
                          std::integer_sequence<int, K...> /*inputs*/) const {
    if constexpr (IsGrad) {
      return F::template grad<T>(at.template load<Args>(K)...);
    } else {
      return F::template value<T>(at.template load<Args>(K)...);
    }
  }

  TG_DEVICE void operator()(int64_t i) const {
    const Place<kInputs + 1> at(walk, i);
    at.store(kInputs, result(at, std::make_integer_sequence<int, kInputs>{}));
  }

  static FormulaKernel kernel(std::string_view op, const std::string& formula) {
    return {op,
            kDType<T>,
            start_walk<Apply>,
            formula + (IsGrad ? "::grad" : "::value"),
            {kDType<Args>...},
            kDType<Result>};
  }

  Walk walk;
};

template <class F, class T>
struct ApplyMany {
  struct Io {
    TG_DEVICE bool has(int input) const { return at.has(input); }
    TG_DEVICE bool wants(int output) const { return at.has(F::kInputs + output); }
    TG_DEVICE T read(int input) const { return at.template load<T>(input); }
    TG_DEVICE void write(int output, T value) const { at.store(F::kInputs + output, value); }

    Place<F::kInputs + F::kOutputs> at;
  };

  TG_DEVICE void operator()(int64_t i) const {
    Io io{{walk, i}};
    F::apply(io);
  }

  Walk walk;
};

template <class F>
concept HasManyOutputs = F::kOutputs >
0;
template <class F>
concept HasGradOp = F::kHasGradOp;
template <class F>
concept Divides = F::kDivides;

template <class F, class T>
void add_formula(std::vector<FormulaKernel>& kernels, const std::string& formula) {
  constexpr DType kType = kDType<T>;
  if constexpr (!F::kTypes.contains(kType)) {
    return;
  } else if constexpr (HasManyOutputs<F>) {
    kernels.push_back({F::kName.chars, kType, start_walk<ApplyMany<F, T>>, formula + "::apply",
                       std::vector<DType>(F::kInputs, kType), kType, true});
  } else {
    kernels.push_back(
        Apply<F, T, false, std::remove_reference_t<decltype(F::template value<T>)>>::kernel(
            F::kName.chars, formula));
    kernels.back().refuses_zero_divisor = Divides<F> && is_integer(kType);
    if constexpr (is_differentiable(kType) && HasGradOp<F>) {
      kernels.push_back(
          Apply<F, T, true, std::remove_reference_t<decltype(F::template grad<T>)>>::kernel(
              F::kGradName.chars, formula));
    }
  }
}

template <class F, class... T>
void add_in_each_type(std::vector<FormulaKernel>& kernels, const std::string& formula) {
  (add_formula<F, T>(kernels, formula), ...);
}

/// Generated source finds a formula by its place in the list of this name.
template <class... F>
void add_formulas(std::vector<FormulaKernel>& kernels, const char* list,
                  FormulaList<F...> /*formulas*/) {
  int place = 0;
  (add_in_each_type<F, bool, std::int32_t, int64_t, float, double, ::cuda::std::complex<float>,
                    ::cuda::std::complex<double>>(kernels, text("Nth<", place++, ", ", list, ">")),
   ...);
}

}  // namespace twingrad::detail::gpu
