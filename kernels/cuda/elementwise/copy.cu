// Copies, which convert and take any strides.
#include "twingrad/kernels/cuda/elementwise/place.h"

namespace twingrad::detail::gpu {
namespace {

template <class To>
struct Copy {
  template <class... From>
  TG_DEVICE void from_one_of(const Place<2>& at) const {
    ((walk.operands[0].dtype == kDType<From> ? at.store(1, math::converted<To>(at.load<From>(0)))
                                             : void()),
     ...);
  }

  TG_DEVICE void operator()(int64_t i) const {
    from_one_of<bool, std::int32_t, int64_t, Float16, BFloat16, float, double,
                ::cuda::std::complex<float>, ::cuda::std::complex<double>>(Place<2>(walk, i));
  }

  Walk walk;
};

}  // namespace

void copy(const Array& from, const Array& to) {
  visit_dtype<kAnyType>(to.dtype(), [&]<class T>() {
    for_each_walk(to.shape(), {from, to}, start_walk<Copy<typename Element<T>::Type>>);
  });
}

void clear(const Array& array) { copy(Array::number(0), array); }

Array dense(const Array& array, DType dtype) {
  if (array.is_contiguous() && array.dtype() == dtype && !array.is_weak()) return array;
  Array result = empty(array.shape(), dtype);
  copy(array, result);
  return result;
}

}  // namespace twingrad::detail::gpu
