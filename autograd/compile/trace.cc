#include "twingrad/autograd/compile/trace.h"

#include <algorithm>
#include <cstring>

#include "twingrad/core/shape_rules.h"

namespace twingrad::detail::compiler {

using std::int64_t;

int64_t View::numel() const { return extent(shape, 0, rank(shape)); }

int64_t View::distinct_elements() const {
  int64_t count = 1;
  for (int64_t d = 0; d < rank(shape); ++d)
    count *= strides[d] != 0 || shape[d] == 0 ? shape[d] : 1;
  return count;
}

bool View::is_contiguous() const {
  int64_t expected = 1;
  for (int64_t d = rank(shape) - 1; d >= 0; expected *= shape[d--]) {
    if (shape[d] != 1 && strides[d] != expected) return false;
  }
  return true;
}

const View& Statement::output() const {
  return *std::find_if(outputs.begin(), outputs.end(), std::mem_fn(&View::defined));
}

Node* Leaf::node_in(const std::vector<Value>& arguments) const {
  return argument < 0 ? node.get() : edge_of(arguments[argument].stored()).node.get();
}

Value Result::holding(Array array) const {
  if (!array.defined()) return {};
  Tensor stored = make_tensor(std::move(array));
  return pattern.defined() ? Value(make_sparse(pattern, std::move(stored), layout))
                           : Value(std::move(stored));
}

View Trace::add(Buffer buffer, const Array& like) {
  buffer.dtype = like.dtype();
  buffer.device = like.device();
  buffers.push_back(std::move(buffer));
  return {static_cast<BufferId>(buffers.size() - 1), 0, like.shape(), like.strides()};
}

View Trace::add_computed(const Shape& shape, DType dtype, Device device) {
  buffers.push_back({Buffer::kComputed, dtype, device, shape});
  return {static_cast<BufferId>(buffers.size() - 1), 0, shape, contiguous_strides(shape)};
}

View Trace::add_constant(const Array& array) {
  const Buffer buffer{.source = Buffer::kConstant, .array = array};
  if (array.rank() > 0 || !array.device().is_cpu()) return add(buffer, array);
  std::array<std::uint64_t, 2> bits{};
  std::memcpy(bits.data(), array.bytes(), itemsize(array.dtype()));
  View& known = numbers_[{array.dtype(), array.is_weak(), bits}];
  if (!known.defined()) known = add(buffer, array);
  return known;
}

Array Trace::array_for(const View& view) const {
  const Array& array = (*this)[view].array;
  return array.is_weak() ? array : array.view(view.shape, view.strides, view.offset);
}

bool Trace::is_whole(const View& view) const {
  return (*this)[view].is_computed() && view.offset == 0 && view.shape == (*this)[view].shape &&
         view.is_contiguous();
}

bool Trace::may_refuse(const Statement& s) const {
  return s.op->has(kRefusing) && (!s.is_elementwise() || is_integer((*this)[s.output()].dtype));
}

std::vector<SmallVector<BufferId, 2>> Trace::last_uses() const {
  std::vector<bool> is_needed_later(buffers.size());
  for (const Result& result : results) {
    if (result.view.defined()) is_needed_later[result.view.buffer] = true;
  }
  std::vector<SmallVector<BufferId, 2>> ends(statements.size());
  for (std::size_t i = ends.size(); i-- > 0;) {
    for (const auto* views : {&statements[i].inputs, &statements[i].outputs}) {
      for (const View& view : *views) {
        if (!view.defined() || is_needed_later[view.buffer]) continue;
        is_needed_later[view.buffer] = true;
        ends[i].push_back(view.buffer);
      }
    }
  }
  return ends;
}

int64_t Trace::bytes_of(const View& view) const {
  return view.defined() ? view.distinct_elements() * itemsize((*this)[view].dtype) : 0;
}

const char* Trace::interned(const char* name) {
  if (name == nullptr) return nullptr;
  const auto found = names_.find(name);
  return (found != names_.end() ? found : names_.emplace(name).first)->c_str();
}

}  // namespace twingrad::detail::compiler
