#include "twingrad/autograd/compile/run/program.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/core/backend.h"

namespace twingrad::detail::compiler {

namespace {

// `positions` has -1 for each buffer, before and after.
FusedGroup described(const Group& members, const Schedule::Turnover& turnover, const Trace& trace,
                     std::vector<std::int32_t>& positions) {
  FusedGroup group{members[0].form->rows};
  group.steps.reserve(members.size());
  group.arrays.reserve(2 * members.size());
  const auto array_for = [&](BufferId id) {
    if (positions[id] < 0) {
      positions[id] = static_cast<std::int32_t>(group.arrays.size());
      group.arrays.push_back({.dtype = trace.buffers[id].dtype,
                              .address = id,
                              .is_weak = trace.buffers[id].is_weak()});
    }
    return positions[id];
  };
  for (const Member& member : members) {
    FusedStep& step = group.steps.emplace_back(member.form->step);
    for (FusedOperand& x : step.inputs) x.array = x.defined() ? array_for(x.array) : x.array;
    for (std::int32_t& y : step.outputs) {
      if (y < 0) continue;
      FusedArray& made = group.arrays[y = array_for(y)];
      made.is_made = true;
      made.rows = member.form->output_rows;
      made.width = member.form->output_width;
    }
  }
  for (const BufferId id : turnover.stored) positions[id] = -1;
  for (FusedArray& array : group.arrays) {
    const bool is_stored = std::exchange(positions[array.address], -1) < 0;
    if (array.is_made && !is_stored) array.address = -1;
  }
  return group;
}

}  // namespace

std::int64_t Workspace::bytes() const {
  return (arena.defined() ? arena.numel() : 0) + static_cast<std::int64_t>(scratch.capacity());
}

Program::Program(const Schedule& schedule)
    : plan_(schedule),
      steps_(schedule.groups().size()),
      kept_(schedule.kept()),
      addresses_(schedule.trace().buffers.size()),
      arrays_(addresses_.size()) {
  const Trace& trace = schedule.trace();
  for (BufferId id = 0; id < std::ssize(trace.buffers); ++id) {
    const Buffer& buffer = trace.buffers[id];
    if (buffer.source == Buffer::kInput) inputs_.push_back(id);
    if (buffer.source == Buffer::kConstant) hold(id, buffer.constant);
    if (buffer.source != Buffer::kNumber) continue;
    hold(id, blank_number(buffer.dtype));
    numbers_.emplace_back(id, buffer.index);
  }
  std::vector<std::int32_t> positions(trace.buffers.size(), -1);
  for (std::size_t g = 0; g < steps_.size(); ++g) {
    const Group& group = schedule.groups()[g];
    const Schedule::Turnover& turnover = schedule.turnovers()[g];
    Step& step = steps_[g];
    if (group.size() == 1) {
      step.lone = lone_kernel(group[0].statement, trace);
    } else {
      const Device device = trace[group[0].statement.output()].device;
      step.fused =
          device.backend().fuse(described(group, turnover, trace, positions), device.index());
    }
    for (const BufferId id : turnover.stored) {
      const Buffer& buffer = trace.buffers[id];
      if (!is_in_arena(buffer))
        step.made.push_back(
            {id, buffer.geometry->shape, buffer.dtype, buffer.device, buffer.is_kept});
    }
    std::copy_if(turnover.ended.begin(), turnover.ended.end(), std::back_inserter(step.dropped),
                 [&](BufferId id) { return !is_in_arena(trace.buffers[id]); });
  }
}

void Program::hold(BufferId id, Array array) {
  addresses_[id] = array.bytes();
  arrays_[id] = std::move(array);
}

Program::Shown Program::shown_for(const View& view, const Trace& trace) const {
  if (!view.defined()) return {};
  const Buffer& buffer = trace[view];
  if (buffer.is_weak()) return {arrays_[view.buffer]};
  static std::byte nowhere;
  return {
      Array::borrow(&nowhere, view->shape, view->strides, buffer.dtype, buffer.device, false, {}),
      view.buffer, view->offset * itemsize(buffer.dtype)};
}

std::unique_ptr<Program::LoneKernel> Program::lone_kernel(const Statement& s,
                                                          const Trace& trace) const {
  auto lone = std::make_unique<LoneKernel>(
      LoneKernel{&kernel_on(trace[s.output()].device, *s.op), s.kernel_attrs(), s.payload});
  for (const View& x : s.inputs) lone->inputs.push_back(shown_for(x, trace));
  for (const View& y : s.outputs) lone->outputs.push_back(shown_for(y, trace));
  return lone;
}

void Program::bind(const Given& given, Workspace& workspace) {
  for (const BufferId id : inputs_) {
    if (given.arrays[id].defined()) addresses_[id] = given.arrays[id].bytes();
  }
  for (const auto& [id, position] : numbers_) load_number(arrays_[id], given.numbers, position);
  if (!workspace.arena.defined() || workspace.arena.numel() < plan_.arena_bytes) {
    workspace.arena = Array();
    workspace.arena = Array::empty({plan_.arena_bytes}, kBool);
  }
  if (std::exchange(arena_, workspace.arena.bytes()) == workspace.arena.bytes()) return;
  for (const auto& [id, offset] : plan_.slots) addresses_[id] = arena_ + offset;
}

void Program::run(LoneKernel& lone, const Given& given) const {
  const auto placed = [this](const auto& list) {
    BorrowedList<Array> arrays;
    for (const Shown& x : list) {
      if (x.buffer >= 0) x.array.point_at(addresses_[x.buffer] + x.offset_bytes);
      arrays.emplace_back(x.array);
    }
    return arrays;
  };
  const absl::Cleanup let_go = [&] { lone.attrs.payload = {}; };
  if (lone.payload >= 0) lone.attrs.payload = given.payloads[lone.payload];
  lone.kernel->run(placed(lone.inputs), placed(lone.outputs), lone.attrs);
}

void Program::run(const Given& given, Workspace& workspace, std::vector<Array>& results) {
  bind(given, workspace);
  results.reserve(kept_.size());
  run_steps(given, workspace, true);
  for (const std::int64_t id : kept_) results.push_back(std::move(arrays_[id]));
}

void Program::run_steps(const Given& given, Workspace& workspace, bool makes_kept) {
  absl::Cleanup after_a_failure = [this] {
    for (const Step& step : steps_) {
      for (const NewArray& made : step.made) arrays_[made.buffer] = Array();
    }
  };
  const ScratchStack::Loan loan(workspace.scratch);
  for (Step& step : steps_) {
    for (const auto& [id, shape, dtype, device, is_kept] : step.made) {
      if (makes_kept || !is_kept) hold(id, Array::empty(shape, dtype, device));
    }
    step.fused ? step.fused->run(addresses_.data()) : run(*step.lone, given);
    for (const BufferId id : step.dropped) arrays_[id] = Array();
  }
  std::move(after_a_failure).Cancel();
  workspace.scratch.grow();
}

}  // namespace twingrad::detail::compiler
