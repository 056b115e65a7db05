// Dims of one size are likely to be tied, so they grow together, by repeating their values. The op
// itself tells whether that was right, by taking or refusing the call.
#include "tests/mutation/growth.h"

#include <algorithm>
#include <cmath>

#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/twingrad.h"

namespace twingrad::mutation {
namespace {

using detail::Argument;
using detail::List;
using detail::Op;
using std::int64_t;

// Stands for a new first dim of each floating tensor.
constexpr int64_t kBatch = -1;

struct Growth {
  int64_t size;
  int64_t factor;
  /// Whether an integer argument that equals `size` grows too.
  bool scales_numbers;
  /// Whether each copy of an index points past the copy before it.
  bool spreads_indices;
};

Tensor copies(const Tensor& x, int64_t dim, int64_t count, const Tensor& shift = {}) {
  Shape shape = unsqueeze(x, dim).shape();
  shape[dim] = count;
  Tensor all = broadcast_to(unsqueeze(x, dim), shape);
  if (shift.defined()) {
    Shape along = shape;
    std::fill(along.begin(), along.end(), 1);
    along[dim] = count;
    all = all + reshape(arange(count), along) * shift;
  }
  return clone(flatten(all, {dim, dim + 1}));
}

Tensor grown(Tensor x, const Growth& growth, int64_t first_dim = 0) {
  const bool is_float = detail::can_vary(x);
  if (growth.size == kBatch) return is_float ? copies(unsqueeze(x, 0), 0, growth.factor) : x;
  for (int64_t d = first_dim; d < x.dim(); ++d) {
    if (x.size(d) != growth.size) continue;
    const bool spreads = growth.spreads_indices && is_integer(x.dtype());
    x = copies(x, d, growth.factor, spreads ? amax(x) + 1 : Tensor());
  }
  return x;
}

SparseTensor grown(const SparseTensor& s, const Growth& growth) {
  if (growth.size == kBatch) return s;
  Tensor entries = indices(s);
  Tensor values = grown(s.values(), growth, 1);
  Shape shape = s.shape();
  for (int64_t d = 0; d < s.dim(); ++d) {
    if (shape[d] != growth.size) continue;
    shape[d] *= growth.factor;
    if (d >= s.sparse_dim()) continue;
    const Tensor shift = reshape(where(arange(s.sparse_dim()) == d, growth.size, 0), {-1, 1, 1});
    entries = copies(entries, 1, growth.factor, shift);
    values = copies(values, 0, growth.factor);
  }
  const SparseTensor coo = sparse_coo(entries, values, shape);
  return s.layout() == coo.layout() ? coo : to_sparse_csr(coo);
}

Argument grown(const Argument& argument, const Growth& growth) {
  if (const auto* x = argument.get<Tensor>()) return grown(*x, growth);
  if (const auto* s = argument.get<SparseTensor>()) return grown(*s, growth);
  if (const auto* list = argument.get<List>()) {
    List all;
    for (const Argument& part : *list) all.push_back(grown(part, growth));
    return all;
  }
  const bool scales = growth.scales_numbers && to_string(argument) == std::to_string(growth.size);
  return scales ? Argument(growth.size * growth.factor) : argument;
}

// The most elements in an input or a result; 0 if the call is refused, or has no finite result that
// could have a gradient.
int64_t size_of(const Op& op, const List& call) {
  try {
    int64_t most = 0;
    for (const Value& y : invoke(op, call).tensors()) {
      if (!detail::can_vary(y.stored())) continue;
      if (!all(isfinite(y.stored())).item<bool>()) return 0;
      most = std::max(most, y.stored().numel());
    }
    for (const Value& x : Argument(call).tensors())
      most = most == 0 ? 0 : std::max(most, x.stored().numel());
    return most;
  } catch (const Error&) {
    return 0;
  }
}

int64_t variable_size(const List& call) {
  const int k = variable_in(call);
  return k < 0 ? 0 : Argument(call).tensors()[k].stored().numel();
}

// Grows the dims of one size by up to `most_factor`, if the op takes that and the variable gains.
void grow(const Op& op, List& call, int64_t size, int64_t most_factor, int64_t elements) {
  for (const int guess : {3, 2, 1, 0}) {
    const auto by = [&](int64_t factor) {
      return *grown(Argument(call), {size, factor, guess % 2 == 1, guess / 2 == 1}).get<List>();
    };
    const auto now = static_cast<double>(size_of(op, call));
    if (now > static_cast<double>(elements) / 2) return;
    const auto tripled = static_cast<double>(size_of(op, by(3)));
    if (tripled == 0 || variable_size(by(3)) == variable_size(call)) continue;
    const double power = std::max(std::ceil(std::log(tripled / now) / std::log(3) - 0.01), 1.0);
    const auto room =
        static_cast<int64_t>(std::pow(static_cast<double>(elements) / now, 1 / power));
    const int64_t factor = std::min(room, most_factor);
    if (factor < 2) return;
    // A result that grows faster than the inputs shows only at some size, and might not fit in
    // memory.
    int64_t trial = 32;
    while (trial < factor && size_of(op, by(trial)) <= elements) trial *= 8;
    if (trial < factor) continue;

    const List larger = by(factor);
    if (const int64_t reached = size_of(op, larger); reached == 0 || reached > elements) continue;
    call = larger;
    return;
  }
}

// So that the copies differ. Zeros stay.
List jittered(const List& call, Generator& generator) {
  const GeneratorGuard draws(generator);
  std::vector<Value> tensors = Argument(call).tensors();
  for (Value& x : tensors) {
    const Tensor& stored = x.stored();
    if (detail::can_vary(stored))
      x = x.storing(cast(stored * (0.9 + 0.2 * rand(stored.shape(), {kFloat64})), stored.dtype()));
  }
  auto next = std::as_const(tensors).begin();
  return *Argument(call).with_tensors(next).get<List>();
}

}  // namespace

int variable_in(const List& call) {
  const std::vector<Value> tensors = Argument(call).tensors();
  int best = -1;
  for (int k = 0; k < std::ssize(tensors); ++k) {
    const Tensor& x = tensors[k].stored();
    if (detail::can_vary(x) && x.numel() > (best < 0 ? 0 : tensors[best].stored().numel()))
      best = k;
  }
  return best;
}

List grown_call(const Op& op, DType dtype, int64_t elements, std::uint64_t seed) {
  constexpr int64_t kWidening = 17;
  detail::Samples samples = samples_for(op, dtype, seed);
  std::erase_if(samples,
                [&](const List& call) { return variable_in(call) < 0 || size_of(op, call) == 0; });
  // Kernels work on rows, so a call with several dims is the better start.
  const auto rank_of = [](const List& call) {
    const Value x = Argument(call).tensors()[variable_in(call)];
    return std::pair(!x.is_sparse() && x.stored().dim() > 1, x.stored().numel());
  };
  std::stable_sort(samples.begin(), samples.end(),
                   [&](const List& a, const List& b) { return rank_of(a) > rank_of(b); });
  Generator generator(seed);
  List best;
  for (List call : samples) {
    const Shape shape = Argument(call).tensors()[variable_in(call)].shape();
    // Repeated rows would make a matrix singular.
    if (op.has(detail::kOnHost)) grow(op, call, kBatch, elements, elements);
    if (!shape.empty()) grow(op, call, shape.back(), kWidening, elements);
    for (const int64_t size : Argument(call).tensors()[variable_in(call)].shape())
      grow(op, call, size, elements, elements);
    grow(op, call, kBatch, elements, elements);
    if (const List other = jittered(call, generator); size_of(op, other) > 0) call = other;
    if (variable_size(call) > variable_size(best)) best = call;
    if (4 * variable_size(best) >= elements) break;
  }
  return best;
}

}  // namespace twingrad::mutation
