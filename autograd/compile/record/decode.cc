#include "twingrad/autograd/compile/record/decode.h"

#include <cstring>
#include <tuple>

namespace twingrad::detail::compiler {

using std::int64_t;

namespace {

// The inverse of the `put` functions of `Log`.
struct WordReader {
  int64_t word() { return structure[in_structure++]; }
  int64_t size() { return sizes[in_sizes++]; }

  Shape shape() {
    Shape shape;
    for (int64_t left = word() & 127; left > 0; --left) shape.push_back(size());
    return shape;
  }

  // And the number beside it.
  std::pair<Device, int64_t> device() {
    const int64_t first = word();
    if ((first & 1) == 0) return {Device::cpu(), first >> 1};
    const auto* const backend = std::bit_cast<const Backend*>(word());
    return {Device(*backend, static_cast<int>(word())), first >> 1};
  }

  void read(Geometry& geometry) {
    geometry.is_dense = (structure[in_structure] & 1 << 7) == 0;
    geometry.shape = shape();
    geometry.strides = geometry.is_dense ? contiguous_strides(geometry.shape) : shape();
    if (geometry.is_dense) return;
    word();
    geometry.offset = size();
  }

  void read(Attrs& attrs) {
    attrs.dim = word();
    attrs.size = size();
    attrs.dims.resize(word());
    for (int64_t& d : attrs.dims) d = word();
    attrs.shape = shape();
    attrs.windows.resize(word());
    for (Window& window : attrs.windows) {
      window.dim = word();
      window.step = word();
      window.start = size();
      window.length = size();
    }
    const auto [place, rest] = device();
    attrs.device = place;
    attrs.dtype = static_cast<DType>(rest >> 2);
    attrs.exclusive = (rest & 2) != 0;
    attrs.reverse = (rest & 1) != 0;
  }

  const Words& structure;
  const Words& sizes;
  std::size_t in_structure = 0;
  std::size_t in_sizes = 0;
};

class Decoder {
 public:
  Decoder(const Record& record, const Equalities& sizes, const Equalities& numbers)
      : from_{record.structure, record.sizes}, sizes_(sizes), numbers_(numbers) {
    trace_.buffers.resize(record.buffers);
    while (from_.in_structure < record.structure.size()) trace_.statements.push_back(statement());
    for (const int64_t id : record.kept) trace_.buffers[id].is_kept = true;
  }

  Trace take() { return std::move(trace_); }

 private:
  template <class T>
  const T* entry_of(std::deque<Trace::Entry<T>>& table, HashMap<Words, const T*>& known) {
    Trace::Entry<T> entry{{}, from_.in_structure, from_.in_sizes};
    from_.read(entry.value);
    key_.assign(from_.structure.data() + entry.in_structure,
                from_.structure.data() + from_.in_structure);
    for (std::size_t i = entry.in_sizes; i < from_.in_sizes; ++i) key_.push_back(sizes_.first(i));
    const T*& found = known[key_];
    if (found == nullptr) found = &table.emplace_back(std::move(entry)).value;
    return found;
  }

  const Geometry* geometry() {
    if (from_.structure[from_.in_structure] != 0) return entry_of(trace_.geometries, geometries_);
    from_.word();
    return &kFirstElement;
  }

  View new_buffer(Buffer::Source source) {
    const auto [device, dtype] = from_.device();
    trace_.buffers[next_buffer_] = {source, static_cast<DType>(dtype), device, geometry()};
    const Geometry* const whole = trace_.buffers[next_buffer_].geometry;
    return {next_buffer_++, whole};
  }

  View number(DType dtype) {
    const std::int32_t position = next_number_;
    next_number_ += is_complex(dtype) ? 2 : 1;
    const std::int32_t first = numbers_.first(position);
    if (first < std::ssize(kLiterals) && !is_complex(dtype)) {
      const Array literal = blank_number(dtype);
      std::memcpy(literal.bytes(), &kLiterals[first], itemsize(dtype));
      return trace_.add_constant(literal);
    }
    View& known = known_numbers_[{dtype, first, numbers_.first(next_number_ - 1)}];
    if (!known.defined())
      known = trace_.add({.source = Buffer::kNumber, .dtype = dtype, .index = position});
    return known;
  }

  View input() {
    const int64_t word = from_.word();
    if (word == kAbsent) return {};
    if (word < 0) return number(static_cast<DType>(kFirstNumber - word));
    if ((word & kIsNew) != 0) return new_buffer(Buffer::kInput);
    const auto id = static_cast<BufferId>(word / kInputFlags);
    return {id, (word & kHasOwnGeometry) != 0 ? geometry() : trace_.buffers[id].geometry};
  }

  View output() {
    if (from_.structure[from_.in_structure] != kAbsent) return new_buffer(Buffer::kComputed);
    from_.word();
    return {};
  }

  Statement statement() {
    Statement s{std::bit_cast<const Op*>(from_.word())};
    const int64_t counts = from_.word();
    if ((counts & 1) != 0) {
      s.attrs = entry_of(trace_.attributes, attributes_);
      if (from_.word() != 0) s.payload = next_payload_++;
    }
    for (int64_t left = counts >> 32; left > 0; --left) s.inputs.push_back(input());
    for (int64_t left = (counts & 0xFFFFFFFF) >> 1; left > 0; --left) s.outputs.push_back(output());
    return s;
  }

  WordReader from_;
  const Equalities& sizes_;
  const Equalities& numbers_;
  Trace trace_;
  BufferId next_buffer_ = 0;
  std::int32_t next_number_ = kLiterals.size();
  std::int32_t next_payload_ = 0;
  Words key_;
  HashMap<Words, const Geometry*> geometries_;
  HashMap<Words, const Attrs*> attributes_;
  HashMap<std::tuple<DType, std::int32_t, std::int32_t>, View> known_numbers_;
};

}  // namespace

Equalities::Equalities(const Words& words, const Equalities& earlier) {
  HashMap<std::pair<int64_t, std::int32_t>, std::int32_t> seen;
  for (std::int32_t i = 0; i < std::ssize(words); ++i) {
    const std::int32_t before = earlier.firsts_.empty() ? 0 : earlier.firsts_[i];
    firsts_.push_back(seen.try_emplace({words[i], before}, i).first->second);
  }
}

bool Equalities::hold_for(const Words& words) const {
  for (std::size_t i = 0; i < firsts_.size(); ++i) {
    if (words[i] != words[firsts_[i]]) return false;
  }
  return true;
}

Trace decoded(const Record& record, const Equalities& sizes, const Equalities& numbers) {
  return Decoder(record, sizes, numbers).take();
}

void resize(Trace& trace, const Words& structure, const Words& sizes) {
  const auto refill = [&](auto& table) {
    for (auto& entry : table)
      WordReader{structure, sizes, entry.in_structure, entry.in_sizes}.read(entry.value);
  };
  refill(trace.geometries);
  refill(trace.attributes);
}

Array blank_number(DType dtype) {
  return Array::number(dtype == kBool      ? Scalar(false)
                       : dtype == kInt64   ? Scalar(0)
                       : dtype == kFloat64 ? Scalar(0.0)
                                           : Scalar(std::complex<double>()));
}

void load_number(const Array& number, const Words& numbers, std::int32_t position) {
  std::memcpy(number.bytes(), &numbers[position], itemsize(number.dtype()));
}

Array number_at(const Buffer& buffer, const Words& numbers) {
  Array number = blank_number(buffer.dtype);
  load_number(number, numbers, buffer.index);
  return number;
}

}  // namespace twingrad::detail::compiler
