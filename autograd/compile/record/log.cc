#include "twingrad/autograd/compile/record/log.h"
#include "twingrad/core/shape_rules.h"

#include <algorithm>
#include <cstring>

namespace twingrad::detail::compiler {

using std::int64_t;

namespace {

constexpr int64_t kMostStatements = 1 << 16;
constexpr std::size_t kUsualLife = 8;
// Inputs that only the log holds may take this much, or as much as so many of the largest of them.
constexpr int64_t kMostHeldBytes = 8 << 20;
constexpr int64_t kMostHeldArrays = 8;

int64_t bytes_in(const Array& x) { return x.numel() * itemsize(x.dtype()); }
int64_t word_for(const void* address) { return reinterpret_cast<std::intptr_t>(address); }

}  // namespace

// The rank, and in base 3 whether each is 0, 1 or more.
[[gnu::always_inline]] inline void Log::put_sizes(const Shape& sizes) {
  int64_t kinds = 0;
  for (const int64_t size : sizes) {
    kinds = 3 * kinds + (size == 0 || size == 1 ? size : 2);
    record_.sizes.push_back(size);
  }
  put(kinds << 8 | rank(sizes));
}

[[gnu::always_inline]] inline void Log::put_device(Device device, int64_t beside) {
  put(beside << 1 | (device.is_cpu() ? 0 : 1));
  if (device.is_cpu()) return;
  put(word_for(&device.backend()));
  put(device.index());
}

// The offset of an input is 0, since its buffer starts where it does.
void Log::put_geometry(const Array& x) {
  const int64_t offset = x.is_pending() ? x.offset() : 0;
  put_sizes(x.shape());
  if (x.is_contiguous() && offset == 0) return;
  record_.structure.back() |= 1 << 7;
  put_sizes(x.strides());
  put(offset == 0 ? 0 : 1);
  record_.sizes.push_back(offset);
}

// The bindings name every field, so a new one does not compile until it is written down.
void Log::put_attrs(const Attrs& attrs) {
  const auto& [dim, size, dims, shape, windows, dtype, device, exclusive, reverse, wanted,
               payload] = attrs;
  put(dim);
  record_.sizes.push_back(size);
  put(rank(dims));
  for (const int64_t d : dims) put(d);
  put_sizes(shape);
  put(std::ssize(windows));
  for (const auto& [along, start, length, step] : windows) {
    put(along);
    put(step);
    record_.sizes.insert(record_.sizes.end(), {start, length});
  }
  put_device(device, static_cast<int64_t>(dtype) << 2 | (exclusive ? 2 : 0) | (reverse ? 1 : 0));
  put(payload.address() != nullptr ? 1 : 0);
  if (payload.address() != nullptr) given_.payloads.push_back(payload);
}

void Log::put_number(const Array& x) {
  std::array<int64_t, 2> bits{};
  std::memcpy(bits.data(), x.bytes(), itemsize(x.dtype()));
  given_.numbers.push_back(bits[0]);
  if (is_complex(x.dtype())) given_.numbers.push_back(bits[1]);
  put(kFirstNumber - static_cast<int64_t>(x.dtype()));
}

// An entry may be left from a statement that was taken back.
std::int32_t Log::known_input(const Array& x) const {
  const std::int32_t* const id = by_address_.find(word_for(x.bytes()));
  if (id == nullptr || *id >= std::ssize(given_.arrays)) return -1;
  const Array& known = given_.arrays[*id];
  return known.defined() && known.storage_id() == x.storage_id() && known.offset() == x.offset()
             ? *id
             : -1;
}

void Log::put_new_input(const Array& x) {
  const auto id = static_cast<std::int32_t>(given_.arrays.size());
  by_address_[word_for(x.bytes())] = id;
  given_.arrays.push_back(x);
  inputs_.push_back(id);
  x.add_pending_read();
  new_input_bytes_ += bytes_in(x);
  put(id * kInputFlags + kIsNew);
  put_device(x.device(), static_cast<int64_t>(x.dtype()));
  put_geometry(x);
}

[[gnu::always_inline]] inline void Log::put_input(const Array& x) {
  if (!x.defined()) return put(kAbsent);
  if (x.is_weak()) return put_number(x);
  const std::int32_t id = x.is_pending() ? x.slot() : known_input(x);
  if (id < 0) return put_new_input(x);
  const bool is_as_first = given_.arrays[id].id() == x.id();
  put(id * kInputFlags + (is_as_first ? 0 : kHasOwnGeometry));
  if (!is_as_first) put_geometry(x);
}

void Log::add(const Op& op, Arrays inputs, Arrays outputs, const Attrs& attrs) {
  std::vector<Array>& arrays = given_.arrays;
  const Length before{record_.structure.size(), record_.sizes.size(), arrays.size(),
                      given_.numbers.size(), given_.payloads.size()};
  // An elementwise kernel finds all that it needs in its arrays.
  const bool has_attrs =
      &attrs != &kNoAttrs && !op.has(kElementwise) && op.primitive.fusing.kind != Fusing::kCopy;
  try {
    put(word_for(&op));
    put(static_cast<int64_t>(inputs.size() << 32 | outputs.size() << 1) | (has_attrs ? 1 : 0));
    if (has_attrs) put_attrs(attrs);
    for (const Array& x : inputs) put_input(x);
    for (const Array& y : outputs) {
      if (!y.defined()) {
        put(kAbsent);
        continue;
      }
      put_device(y.device(), static_cast<int64_t>(y.dtype()));
      put_sizes(y.shape());
    }
    if (const std::size_t most = arrays.size() + outputs.size(); most > arrays.capacity())
      arrays.reserve(2 * most);
  } catch (...) {
    cut_to(before);
    throw;
  }
  for (const Array& y : outputs) {
    if (!y.defined()) continue;
    Array& held = arrays.emplace_back();
    if (makes(y)) {
      std::swap(held, arrays[y.slot()]);
    } else {
      held = y;
    }
    y.set_slot(static_cast<std::int32_t>(arrays.size() - 1));
  }
  ++statements_;
  // Most results are dropped soon. Their headers serve new arrays while they are still in cache.
  if (arrays.size() < kUsualLife) return;
  Array& old = arrays[arrays.size() - kUsualLife];
  if (old.defined() && old.is_sole_handle() && old.is_pending()) old = Array();
}

bool Log::reads(const Array& x) const {
  return std::any_of(inputs_.begin(), inputs_.end(), [&](std::int32_t id) {
    return given_.arrays[id].storage_id() == x.storage_id();
  });
}

bool Log::is_full() {
  if (new_input_bytes_ < kMostHeldBytes) return statements_ >= kMostStatements;
  new_input_bytes_ = 0;
  int64_t held = 0;
  int64_t largest = 0;
  for (const std::int32_t id : inputs_) {
    const int64_t bytes = given_.arrays[id].is_exclusive() ? bytes_in(given_.arrays[id]) : 0;
    held += bytes;
    largest = std::max(largest, bytes);
  }
  return 2 * held >= kMostHeldBytes && held > kMostHeldArrays * largest;
}

const Record& Log::record(const Array& only) {
  record_.buffers = given_.arrays.size();
  record_.kept.clear();
  for (std::size_t id = 0; id < record_.buffers; ++id) {
    const Array& x = given_.arrays[id];
    if (x.defined() && !x.is_sole_handle() && x.is_pending() &&
        (!only.defined() || only.storage_id() == x.id()))
      record_.kept.push_back(static_cast<int64_t>(id));
  }
  return record_;
}

void Log::fill(std::vector<Array>& results) noexcept {
  for (std::size_t k = 0; k < results.size(); ++k)
    given_.arrays[record_.kept[k]].fill(std::move(results[k]));
  results.clear();
}

void Log::cut_to(const Length& length) noexcept {
  for (; !inputs_.empty() && static_cast<std::size_t>(inputs_.back()) >= length.arrays;
       inputs_.pop_back())
    given_.arrays[inputs_.back()].end_pending_read();
  record_.structure.resize(length.structure);
  record_.sizes.resize(length.sizes);
  given_.arrays.resize(length.arrays);
  given_.numbers.resize(length.numbers);
  given_.payloads.resize(length.payloads);
}

void Log::clear() noexcept {
  by_address_.shrink_to(inputs_.size());
  cut_to({});
  statements_ = new_input_bytes_ = 0;
}

}  // namespace twingrad::detail::compiler
