#include "twingrad/train/optim/flat_parameters.h"

#include <complex>
#include <utility>

#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"

namespace twingrad::detail {

std::int64_t FlatParameters::size() const {
  std::int64_t count = 0;
  for (const Tensor& x : parameters_) count += x.numel() * (is_complex(x.dtype()) ? 2 : 1);
  return count;
}

Tensor FlatParameters::freedom() const {
  std::vector<Tensor> parts;
  for (const Tensor& x : parameters_) {
    const Scalar one = is_complex(x.dtype()) ? Scalar(std::complex(1.0, 1.0)) : Scalar(1);
    parts.push_back(x.requires_grad() ? full_like(x, one) : zeros_like(x));
  }
  return joined(parts);
}

void FlatParameters::move_to(const Tensor& position) const {
  std::int64_t at = 0;
  for (const Tensor& x : parameters_) {
    const auto next = [&] {
      return reshape(narrow(position, 0, std::exchange(at, at + x.numel()), x.numel()), x.shape());
    };
    const Tensor first = next();
    const Tensor value = is_complex(x.dtype()) ? complex(first, next()) : first;
    if (x.requires_grad()) x.copy_(value);
  }
}

Tensor FlatParameters::joined(const std::vector<Tensor>& parts, const Shape& leading) {
  std::vector<Tensor> rows;
  for (const Tensor& x : parts) {
    const Tensor row =
        reshape(x, detail::joined(leading, {extent(x.shape(), rank(leading), x.dim())}));
    rows.push_back(cast(real(row), kFloat64));
    if (is_complex(x.dtype())) rows.push_back(cast(imag(row), kFloat64));
  }
  return rows.size() == 1 ? clone(rows[0]) : cat(rows, -1);
}

double inner_product(const Tensor& a, const Tensor& b) { return sum(a * b).item<double>(); }
double largest_size(const Tensor& x) { return x.numel() == 0 ? 0 : amax(abs(x)).item<double>(); }

}  // namespace twingrad::detail
