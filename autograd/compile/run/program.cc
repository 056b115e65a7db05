#include "twingrad/autograd/compile/run/program.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "twingrad/autograd/compile/record/snapshot.h"
#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/tape/leaf_grad.h"
#include "twingrad/core/backend.h"
#include "twingrad/core/random.h"
#include "twingrad/core/transfer.h"

namespace twingrad::detail::compiler {

// The state of one replay: an address for each buffer, and the arrays that kernels are shown, which
// are made once and pointed at those addresses.
class Program::Frame {
 public:
  explicit Frame(const Program& program)
      : program_(program),
        trace_(program.trace_),
        addresses_(trace_.buffers.size()),
        arrays_(trace_.buffers.size()),
        shown_(trace_.statements.size()),
        own_gradients_(trace_.leaves.size()) {
    for (BufferId id = 0; id < std::ssize(trace_.buffers); ++id) {
      const Buffer& buffer = trace_.buffers[id];
      if (buffer.array.defined()) hold(id, buffer.array);
      if (buffer.source == Buffer::kArgument || buffer.source == Buffer::kGradient)
        given_.push_back(id);
    }
    for (const BufferId id : program.plan_.kept) make(id);
    for (std::size_t i = 0; i < shown_.size(); ++i) {
      const Statement& s = trace_.statements[i];
      if (s.kind != Statement::kKernel && s.kind != Statement::kWrite) continue;
      for (const View& x : s.inputs) shown_[i].push_back(unplaced(x));
      for (const View& y : s.outputs) shown_[i].push_back(unplaced(y));
    }
  }

  std::vector<Value> run(const std::vector<Value>& arguments, std::byte* arena) {
    const absl::Cleanup let_go = [this] { release(); };
    bind(arguments, arena);
    refresh_prelude();
    for (std::size_t i = trace_.prelude; i < shown_.size(); ++i) {
      const MemoryPlan::Turnover& turnover = program_.plan_.turnovers[i];
      const CallScope scope(trace_.statements[i].call);
      for (const BufferId id : turnover.made) make(id);
      execute(i, arguments);
      for (const BufferId id : turnover.dropped) arrays_[id] = Array();
    }
    std::vector<Value> results;
    results.reserve(trace_.results.size());
    for (const Result& result : trace_.results)
      results.push_back(result.holding(array_for(result.view)));
    return results;
  }

 private:
  Array unplaced(const View& view) {
    if (!view.defined()) return {};
    const Buffer& buffer = trace_[view];
    if (buffer.is_weak()) return buffer.array;
    return Array::borrow(this, view.shape, view.strides, buffer.dtype, buffer.device, false, {});
  }

  void hold(BufferId id, Array array) {
    addresses_[id] = array.bytes();
    arrays_[id] = std::move(array);
  }

  void make(BufferId id) {
    const Buffer& buffer = trace_.buffers[id];
    hold(id, Array::empty(buffer.shape, buffer.dtype, buffer.device));
  }

  void bind(const std::vector<Value>& arguments, std::byte* arena) {
    for (const BufferId id : given_) {
      const Buffer& buffer = trace_.buffers[id];
      const Array array = buffer.source == Buffer::kArgument
                              ? array_of(arguments[buffer.index].stored())
                              : grad_of(*trace_.leaves[buffer.index].node_in(arguments));
      if (!array.defined()) fail_undefined();  // Another thread has just cleared the gradient.
      hold(id, array);
    }
    if (arena == std::exchange(arena_, arena)) return;
    for (const auto& [id, offset] : program_.plan_.slots) addresses_[id] = arena + offset;
  }

  void release() {
    for (const BufferId id : given_) arrays_[id] = Array();
    for (Array& gradient : own_gradients_) gradient = Array();
    for (const Result& result : trace_.results) {
      if (result.view.defined() && trace_[result.view].is_computed())
        arrays_[result.view.buffer] = Array();
    }
  }

  // For a buffer that is not in the arena.
  Array array_for(const View& view) const {
    if (!view.defined()) return {};
    const Array& array = arrays_[view.buffer];
    return trace_.is_whole(view) ? array : array.view(view.shape, view.strides, view.offset);
  }
  Tensor tensor_for(const View& view) const {
    return view.defined() ? make_tensor(array_for(view)) : Tensor();
  }

  const Array& placed(const Array& shown, const View& view) const {
    if (view.defined() && !shown.is_weak())
      shown.point_at(addresses_[view.buffer] + view.offset * itemsize(shown.dtype()));
    return shown;
  }

  // A statement of the prelude that reads from outside has that one input.
  void refresh_prelude() {
    const auto for_each_index = [this](const auto& f) {
      for (std::size_t i = 0; i < trace_.prelude; ++i) {
        const View& x = trace_.statements[i].inputs[0];
        if (x.defined() && !trace_[x].is_steady()) f(placed(shown_[i][0], x), last_indices_[i]);
      }
    };
    last_indices_.resize(trace_.prelude);
    for_each_index([&](const Array& now, const Array& last) {
      prelude_is_fresh_ = prelude_is_fresh_ && same_bits(now, last);
    });
    if (prelude_is_fresh_) return;
    for (std::size_t i = 0; i < trace_.prelude; ++i) {
      const CallScope scope(trace_.statements[i].call);
      run_kernel(i);
    }
    for_each_index([](const Array& now, Array& last) {
      if (!last.defined()) last = Array::empty(now.shape(), now.dtype());
      transfer(now, last);
    });
    prelude_is_fresh_ = true;
  }

  void execute(std::size_t i, const std::vector<Value>& arguments) {
    const Statement& s = trace_.statements[i];
    switch (s.kind) {
      case Statement::kKernel:
      case Statement::kWrite:
        return run_kernel(i);
      case Statement::kFused:
        return program_.groups_[i]->run(addresses_.data());
      case Statement::kCustom:
        return run_custom(s);
      case Statement::kAccumulate:
      case Statement::kAssign:
        return change_gradient(s, trace_.leaves[s.leaf].node_in(arguments));
      case Statement::kHost:
        return s.attrs.payload.as<Capture::Action>()();
    }
  }

  void run_kernel(std::size_t i) {
    const Statement& s = trace_.statements[i];
    const Array* shown = shown_[i].data();
    BorrowedList<Array> in;
    BorrowedList<Array> out;
    for (const View& x : s.inputs) in.emplace_back(placed(*shown++, x));
    for (const View& y : s.outputs) out.emplace_back(placed(*shown++, y));
    const Kernel& kernel = kernel_on(trace_[s.output()].device, *s.op);
    if (s.kind == Statement::kWrite) return write(s, kernel, in, out[0]);
    if (!has_work(*s.op, out)) return;
    if (!s.op->has(kRandom)) return kernel.run(in, out, s.attrs);
    Attrs attrs = s.attrs;
    attrs.payload = std::shared_ptr<Generator>(std::shared_ptr<void>(), &default_generator());
    kernel.run(in, out, attrs);
  }

  // Buffers from outside may overlap in this call, though they did not in the recording.
  void write(const Statement& s, const Kernel& kernel, BorrowedList<Array>& in,
             const Array& target) const {
    const BufferId written = s.outputs[0].buffer;
    Array copy;
    for (std::size_t k = 0; k < in.size(); ++k) {
      if (s.inputs[k].buffer != written && target.may_overlap(in[k])) in[k] = copy = copy_of(in[k]);
    }
    if (capture() != nullptr && !trace_.buffers[written].is_computed())
      capture()->preserve(array_for(s.outputs[0]));
    if (arrays_[written].defined()) arrays_[written].mark_modified();
    kernel.run(in, {target}, kNoAttrs);
  }

  void run_custom(const Statement& s) {
    const NoGradGuard no_grad;
    Tensors inputs;
    for (const View& x : s.inputs) inputs.push_back(tensor_for(x));
    const Tensors outputs = s.op->primitive.custom_kernel(borrow_all(inputs), s.attrs);
    const auto is_as_recorded = [this](const Tensor& y, const View& view) {
      if (!y.defined() || !view.defined()) return y.defined() == view.defined();
      return y.shape() == view.shape && y.dtype() == trace_[view].dtype &&
             y.device() == trace_[view].device;
    };
    if (!std::equal(outputs.begin(), outputs.end(), s.outputs.begin(), s.outputs.end(),
                    is_as_recorded)) {
      fail(ErrorCode::kNotCompilable, s.op->name,
           " gave other shapes or dtypes than when it was recorded; ",
           "pad its outputs to fixed sizes, or call it outside the compiled function");
    }
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      if (outputs[k].defined()) hold(s.outputs[k].buffer, array_of(outputs[k]));
    }
  }

  void change_gradient(const Statement& s, Node* leaf) {
    const Array gradient = array_for(s.inputs[0]);
    const bool adds = s.kind == Statement::kAccumulate;
    if (leaf != nullptr)
      return adds ? accumulate_grad(*leaf, gradient) : assign_grad(*leaf, gradient);
    if (adds) return accumulate(own_gradients_[s.leaf], gradient);
    own_gradients_[s.leaf] = gradient;
  }

  const Program& program_;
  const Trace& trace_;
  std::vector<std::byte*> addresses_;
  std::vector<Array> arrays_;  // For the buffers outside the arena.
  std::vector<BufferId> given_;
  std::vector<std::vector<Array>> shown_;  // Each kernel's inputs, then its outputs.
  std::vector<Array> own_gradients_;       // Of the leaves that the function makes.
  std::byte* arena_ = nullptr;
  std::vector<Array> last_indices_;
  bool prelude_is_fresh_ = false;
};

std::int64_t Workspace::bytes() const {
  return (arena.defined() ? arena.numel() : 0) + static_cast<std::int64_t>(scratch.capacity());
}

Program::Program(Trace trace) : trace_(std::move(trace)), plan_(trace_) {
  for (const Statement& s : trace_.statements) {
    takes_turns_ = takes_turns_ || s.kind == Statement::kCustom || s.kind == Statement::kHost;
    groups_.emplace_back();
    if (s.kind != Statement::kFused) continue;
    const Device device = trace_[s.output()].device;
    groups_.back() = device.backend().fuse(s.attrs.payload.as<FusedGroup>(), device.index());
  }
}

Program::~Program() = default;

std::vector<Value> Program::run(const std::vector<Value>& arguments, Workspace& workspace) const {
  if (!workspace.arena.defined() || workspace.arena.numel() < plan_.arena_bytes) {
    workspace.arena = Array();
    workspace.arena = Array::empty({plan_.arena_bytes}, kBool);
  }
  const ScratchStack::Loan loan(workspace.scratch);
  const std::unique_lock turn =
      takes_turns_ ? std::unique_lock(turn_) : std::unique_lock<std::mutex>();
  std::vector<Value> results =
      Pool<Frame>::Lease(frames_, *this)->run(arguments, workspace.arena.bytes());
  workspace.scratch.grow();
  return results;
}

}  // namespace twingrad::detail::compiler
