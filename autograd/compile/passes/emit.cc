// Writes the groups that fusion has chosen back into the trace, one statement for each.
#include <memory>

#include "twingrad/autograd/compile/passes/groups.h"
#include "twingrad/core/containers/hash_tables.h"

namespace twingrad::detail::compiler {
namespace {

// For each buffer, whether it is read outside the group that makes it.
std::vector<bool> read_elsewhere(const std::vector<Group>& groups, const Trace& trace) {
  std::vector<const Group*> makers(trace.buffers.size());
  std::vector<bool> is_read(trace.buffers.size());
  for (const Group& group : groups) {
    for (const Member& member : group) {
      for (const View& x : member.statement.inputs) {
        if (x.defined() && makers[x.buffer] != &group) is_read[x.buffer] = true;
      }
      for (const View& y : member.statement.outputs) {
        if (y.defined()) makers[y.buffer] = &group;
      }
    }
  }
  return is_read;
}

Statement fused(Group& members, const std::vector<bool>& is_stored, const Trace& trace) {
  const auto group = std::make_shared<FusedGroup>(FusedGroup{members[0].form->rows});
  Statement statement{
      .kind = Statement::kFused, .attrs = {.payload = group}, .call = members[0].statement.call};
  HashMap<BufferId, std::int32_t> arrays;
  HashSet<View> read;
  const auto array_for = [&](BufferId id) {
    const auto [entry, is_new] =
        arrays.try_emplace(id, static_cast<std::int32_t>(group->arrays.size()));
    if (is_new)
      group->arrays.push_back({.dtype = trace.buffers[id].dtype,
                               .address = id,
                               .is_weak = trace.buffers[id].is_weak()});
    return entry->second;
  };
  for (Member& member : members) {
    Form& form = *member.form;
    for (std::size_t k = 0; k < form.step.inputs.size(); ++k) {
      FusedOperand& x = form.step.inputs[k];
      if (!x.defined()) continue;
      x.array = array_for(x.array);
      const View& view = member.statement.inputs[k];
      if (!group->arrays[x.array].is_made && read.insert(view).second)
        statement.inputs.push_back(view);
    }
    for (std::size_t k = 0; k < form.step.outputs.size(); ++k) {
      const View& y = member.statement.outputs[k];
      if (!y.defined()) continue;
      const bool stores =
          is_stored[y.buffer] || !trace[y].is_replaceable() || form.step.makes_total();
      form.step.outputs[k] = array_for(y.buffer);
      group->arrays.back() = {trace[y].dtype, stores ? y.buffer : -1, true, form.output_rows,
                              form.output_width};
      if (stores) statement.outputs.push_back(y);
    }
    group->steps.push_back(std::move(form.step));
  }
  return statement;
}

}  // namespace

void emit_groups(std::vector<Group> groups, Trace& trace) {
  const std::vector<bool> is_stored = read_elsewhere(groups, trace);
  for (Group& group : groups) {
    trace.statements.push_back(group.size() == 1 ? std::move(group[0].statement)
                                                 : fused(group, is_stored, trace));
  }
}

}  // namespace twingrad::detail::compiler
