#include "twingrad/autograd/compile/trace.h"

#include <algorithm>
#include <cstring>
#include <functional>

namespace twingrad::detail::compiler {

using std::int64_t;

int64_t Geometry::distinct_elements() const {
  int64_t count = 1;
  for (int64_t d = 0; d < rank(shape); ++d)
    count *= strides[d] != 0 || shape[d] == 0 ? shape[d] : 1;
  return count;
}

const View& Statement::output() const {
  return *std::find_if(outputs.begin(), outputs.end(), std::mem_fn(&View::defined));
}

Attrs Statement::kernel_attrs() const {
  Attrs all = *attrs;
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    if (!outputs[k].defined()) all.wanted &= ~(1U << k);
  }
  return all;
}

View Trace::add(Buffer buffer) {
  buffers.push_back(std::move(buffer));
  return {static_cast<BufferId>(buffers.size() - 1), buffers.back().geometry};
}

View Trace::add_constant(const Array& number) {
  std::array<std::uint64_t, 2> bits{};
  std::memcpy(bits.data(), number.bytes(), itemsize(number.dtype()));
  View& known = constants_[{number.dtype(), bits}];
  if (!known.defined())
    known = add({.source = Buffer::kConstant, .dtype = number.dtype(), .constant = number});
  return known;
}

std::vector<SmallVector<BufferId, 2>> Trace::last_uses() const {
  std::vector<bool> is_needed_later(buffers.size());
  std::vector<SmallVector<BufferId, 2>> ends(statements.size());
  for (std::size_t i = ends.size(); i-- > 0;) {
    for (const Views* views : {&statements[i].inputs, &statements[i].outputs}) {
      for (const View& view : *views) {
        if (!view.defined() || (*this)[view].is_kept || is_needed_later[view.buffer]) continue;
        is_needed_later[view.buffer] = true;
        ends[i].push_back(view.buffer);
      }
    }
  }
  return ends;
}

int64_t Trace::bytes_of(const View& view) const {
  return view.defined() ? view->distinct_elements() * itemsize((*this)[view].dtype) : 0;
}

int64_t Trace::bytes_of(BufferId id) const {
  return buffers[id].is_computed() ? bytes_of(View{id, buffers[id].geometry}) : 0;
}

}  // namespace twingrad::detail::compiler
