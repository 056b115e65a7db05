#include "twingrad/core/sparse/pattern.h"

#include <algorithm>
#include <numeric>

#include "twingrad/core/fail.h"
#include "twingrad/core/runtime/scratch.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/core/transfer.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

// Later generations do not keep their transposes alive, or a loop that transposes again and again
// would grow a chain without end.
constexpr int kGenerationsThatKeep = 2;

bool same_entries(const Pattern& a, const Pattern& b) {
  const int64_t* const first = indices_in(a.array());
  return &a == &b || (a.shape() == b.shape() && a.count() == b.count() &&
                      std::equal(first, first + a.array().numel(), indices_in(b.array())));
}

Array in_order(const Coordinates& coordinates, const Array& order) {
  if (order.defined()) return coordinates.of_entries(indices_in(order), order.numel());
  const Scratch<int64_t> all(coordinates.count());
  std::iota(all.data(), all.data() + coordinates.count(), 0);
  return coordinates.of_entries(all.data(), coordinates.count());
}

}  // namespace

const Shape& SparsePattern::shape() const { return Pattern::of(*this).shape(); }
int64_t SparsePattern::nnz() const { return Pattern::of(*this).count(); }

bool SparsePattern::operator==(const SparsePattern& other) const {
  return defined() && other.defined() ? same_entries(*impl_, *other.impl_) : impl_ == other.impl_;
}

SparsePattern Pattern::handle_to(std::shared_ptr<const Pattern> pattern) {
  SparsePattern handle;
  handle.impl_ = std::move(pattern);
  return handle;
}

SparsePattern Pattern::make(const Shape& shape, Array coordinates) {
  return handle_to(std::make_shared<Pattern>(shape, std::move(coordinates), 0));
}

const Pattern& Pattern::of(const SparsePattern& handle) {
  if (!handle.defined()) {
    fail(ErrorCode::kUndefinedTensor, "the sparse tensor or pattern is undefined");
  }
  return *handle.impl_;
}

// `make` runs without the lock, so it may use the other caches. Of two racing threads, one wins.
template <class T, class Make>
const T& Pattern::cached(std::map<Key, T>& cache, const Key& key, const Make& make) const {
  std::unique_lock lock(mutex_);
  if (const auto found = cache.find(key); found != cache.end()) return found->second;
  lock.unlock();
  T made = make();
  lock.lock();
  return cache.try_emplace(key, std::move(made)).first->second;
}

const Grouping& Pattern::grouped_by(const Dims& dims) const {
  return cached(groupings_, dims, [&] { return Grouping({array_, shape_, dims}); });
}

const Array& Pattern::offsets(const Dims& dims, const Dims& ordered_by) const {
  const Array order = ordered_by.empty() ? Array() : grouped_by(ordered_by).order;
  Key key = dims;
  if (order.defined()) {
    key.push_back(-1);
    key.insert(key.end(), ordered_by.begin(), ordered_by.end());
  }
  return cached(offsets_, key, [&] {
    const Coordinates coordinates(array_, shape_, dims);
    checked_numel(coordinates.shape());
    if (dims.size() == 1 && !order.defined()) return array_.view({count()}, {1}, dims[0] * count());
    const Shape strides = contiguous_strides(coordinates.shape());
    Array offsets = index_array({count()});
    for (int64_t i = 0; i < count(); ++i) {
      const int64_t entry = order.defined() ? indices_in(order)[i] : i;
      int64_t offset = 0;
      for (std::size_t d = 0; d < dims.size(); ++d) {
        offset += coordinates.along(d)[entry] * strides[d];
      }
      indices_in(offsets)[i] = offset;
    }
    return offsets;
  });
}

Array Pattern::on(Device device, const Array& own) const {
  if (device.is_cpu() || !own.defined()) return own;
  const std::lock_guard lock(mutex_);
  for (const Mirror& mirror : mirrors_) {
    if (mirror.own.id() == own.id() && mirror.copy.device() == device) return mirror.copy;
  }
  mirrors_.push_back({own, transferred(own, device)});
  return mirrors_.back().copy;
}

Pattern::Transposed Pattern::transposed(int64_t dim0, int64_t dim1) const {
  const Key key{std::min(dim0, dim1), std::max(dim0, dim1)};
  std::unique_lock lock(mutex_);
  if (auto known = transposes_[key].pattern.lock()) {
    return {handle_to(std::move(known)), transposes_[key].order};
  }
  lock.unlock();

  Dims dims = first_dims(rank(shape_));
  std::swap(dims[dim0], dims[dim1]);
  const Coordinates swapped(array_, shape_, dims);
  const Array order = swapped.sorted_order();
  std::shared_ptr<const Pattern> result = std::make_shared<Pattern>(
      swapped.shape(), in_order(swapped, order), std::min(generation_ + 1, kGenerationsThatKeep));
  const bool symmetric = same_entries(*this, *result);
  if (symmetric) result = shared_from_this();

  lock.lock();
  std::erase_if(mirrors_, [replaced = transposes_[key].order.id()](const Mirror& mirror) {
    return mirror.own.id() == replaced;
  });
  const bool keeps = !symmetric && generation_ < kGenerationsThatKeep;
  transposes_[key] = {result, keeps ? result : nullptr, order};
  return {handle_to(result), order};
}

}  // namespace twingrad
