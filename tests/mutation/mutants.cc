#include "tests/mutation/mutants.h"

#include "tests/mutation/growth.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/twingrad.h"
#include "twingrad/verify/check_op.h"
#include "twingrad/verify/stored_function.h"

namespace twingrad::mutation {
namespace {

using detail::Argument;
using detail::List;
using std::int64_t;

Tensor joined(const std::vector<Tensor>& results) {
  std::vector<Tensor> parts;
  for (const Tensor& y : results) {
    if (!detail::can_vary(y)) continue;
    parts.push_back(is_complex(y.dtype()) ? stack({real(y), imag(y)}, -1) : y);
  }
  if (parts.size() == 1) return parts[0];
  for (Tensor& y : parts) y = flatten(y);
  return cat(parts);
}

// x with 0 wherever `is_dropped` holds for the position of an element.
Tensor without(const Tensor& x, const std::function<Tensor(const Tensor&)>& is_dropped) {
  return where(is_dropped(reshape(arange(x.numel()), x.shape())), 0, x);
}

int64_t width_of(const Tensor& x) { return x.dim() == 0 ? 1 : x.size(-1); }

// A vector's last row is its last eighth.
Tensor without_last_row(const Tensor& x) {
  const int64_t width = x.dim() > 1 ? width_of(x) : (x.numel() + 7) / 8;
  return without(x, [&](const Tensor& at) { return at >= x.numel() - width; });
}

}  // namespace

std::vector<Setting> choose_settings(const std::array<double, 3>& shares, std::uint64_t seed) {
  detail::Draws draws(seed);
  std::vector<Setting> settings;
  for (std::size_t k = 0; k < kSizes.size(); ++k) {
    for (const detail::Op& op : detail::op_table()) {
      for (const DType dtype : {kFloat64, kFloat32, kFloat16, kBFloat16}) {
        Setting setting{&op, dtype, kSizes[k], {}};
        for (std::size_t s = 0; s < kSpoilerNames.size(); ++s) {
          if (draws.unit() < shares[k]) setting.spoilers.push_back(static_cast<Spoiler>(s));
        }
        if (!setting.spoilers.empty() && op.dtypes.contains(dtype)) settings.push_back(setting);
      }
    }
  }
  return settings;
}

std::optional<Subject> Subject::of(const Setting& setting, std::uint64_t seed) {
  const List call = grown_call(*setting.op, setting.dtype, setting.size, seed);
  const int variable = variable_in(call);
  if (variable < 0) return {};
  const auto run = [op = setting.op, call](const std::vector<Value>& inputs) {
    auto next = inputs.begin();
    return invoke(*op, *Argument(call).with_tensors(next).get<List>()).tensors();
  };
  const auto stored = std::make_shared<detail::StoredFunction>(run, Argument(call).tensors());

  Subject subject;
  subject.seed_ = seed;
  subject.input = contiguous(stored->inputs()[variable]);
  subject.f_ = [stored, variable, seed](const Tensor& x) {
    const GeneratorGuard same_draws{Generator(seed)};
    std::vector<Tensor> inputs = stored->inputs();
    for (Tensor& other : inputs) other = detail::can_vary(other) ? cast(other, x.dtype()) : other;
    inputs[variable] = x;
    return joined(stored->function()(inputs));
  };
  const Tensor y = subject.value(subject.input.detach().requires_grad_());
  if (!y.requires_grad()) return {};
  const GeneratorGuard draws{Generator(seed + 1)};
  subject.cotangent = randn_like(y);
  return subject;
}

Tensor Subject::gradient(const Tensor& x, const Tensor& cotangent, Spoiler spoiler) const {
  const Tensor used = spoiler == Spoiler::kTerm ? without_last_row(cotangent) : cotangent;
  Tensor dx = vjp(f_, x.detach(), used.detach(), {.create_graph = false}).derivative;
  const int64_t width = width_of(dx);
  const auto element =
      static_cast<int64_t>(detail::Draws(seed_).unit() * static_cast<double>(dx.numel()));
  switch (spoiler) {
    case Spoiler::kSign:
      return -dx;
    case Spoiler::kScale:
      return kWrongScale * dx;
    case Spoiler::kRow:
      return without_last_row(dx);
    case Spoiler::kElement:
      return without(dx, [&](const Tensor& at) { return at == element; });
    case Spoiler::kTail:
      return without(dx, [&](const Tensor& at) {
        return at % width >= width - std::min<int64_t>((width + 3) / 4, 4);
      });
    case Spoiler::kNone:
    case Spoiler::kTerm:
      break;
  }
  return dx;
}

bool Subject::is_changed_by(Spoiler spoiler) const {
  return any(gradient(input, cotangent, spoiler) != gradient(input, cotangent, Spoiler::kNone))
      .item<bool>();
}

}  // namespace twingrad::mutation
