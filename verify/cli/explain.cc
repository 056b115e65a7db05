// Runs a program and the backward pass of its last value, and shows each op that ran.
#include <map>
#include <ostream>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "twingrad/autograd/observe/observer.h"
#include "twingrad/autograd/op/lists.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/autograd/transforms/derivatives.h"
#include "twingrad/verify/cli/commands.h"
#include "twingrad/verify/cli/compiled.h"
#include "twingrad/verify/cli/job.h"
#include "twingrad/verify/cli/table.h"

namespace twingrad::cli {
namespace {

using detail::Array;
using detail::array_of;

struct Event {
  std::string op;
  std::string rule;  // The op that was being differentiated, if any.
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::vector<Array> saved;
};

class EventLog final : public detail::Observer {
 public:
  std::vector<Event> events;

 private:
  void observe(const detail::Call& call) override {
    if (call.inlined) return;
    const detail::Op* const rule = detail::thread_state.rule;
    Event event{call.op.name,
                rule != nullptr ? rule->name : "",
                {call.inputs.begin(), call.inputs.end()},
                {},
                {}};
    if (event.op == "cast" && call.attrs.dtype == call.inputs[0].dtype()) event.op = "clone";
    const detail::Node* node = nullptr;
    for (const Tensor& y : call.outputs) {
      if (y.defined()) event.outputs.push_back(y);
      if (detail::on_tape(y)) node = detail::edge_of(y).node.get();
    }
    const auto note = [&](const detail::Saved& saved) {
      if (saved.array.defined() && !saved.array.is_weak()) event.saved.push_back(saved.array);
    };
    for (std::size_t i = 0; node != nullptr && i < node->inputs.size(); ++i)
      note(node->inputs[i].saved);
    for (std::size_t k = 0; node != nullptr && k < node->outputs.size(); ++k)
      note(node->outputs[k].saved);
    events.push_back(std::move(event));
  }
};

std::int64_t bytes_of(const Array& array) { return array.numel() * itemsize(array.dtype()); }
std::string type_of(const Tensor& x) { return text(x.dtype(), x.shape()); }

class Explanation {
 public:
  Explanation(const Script& program, const Inputs& inputs) {
    Variables variables = as_variables(inputs);
    for (const auto& [name, x] : inputs)
      inputs_.emplace_back(name, variables[name].as_value().stored());
    for (const auto& [name, x] : inputs_) give_name(x, name);
    std::vector<Tensor> outputs;
    {
      EventLog log;
      outputs = detail::stored_in(program.run(variables).tensors());
      forward_ = std::move(log.events);
    }
    for (const auto& [name, value] : variables) {
      if (const Value x = value.as_value(); x.defined()) give_name(x.stored(), name);
    }
    std::erase_if(outputs, [](const Tensor& y) { return !y.requires_grad(); });
    if (!outputs.empty()) differentiate(outputs);
  }

  std::string as_text() {
    std::string lines = "inputs\n";
    Table inputs;
    for (const auto& [name, x] : inputs_) inputs.add({name, type_of(x)});
    lines += text(inputs.text("  "), "\nforward\n", listing(forward_));
    std::set<const void*> counted;
    std::int64_t total = 0;
    for (const Event& event : forward_) {
      for (const Array& array : event.saved)
        total += counted.insert(array.id()).second ? bytes_of(array) : 0;
    }
    lines += text("  the tape saves ", total, " bytes\n\nbackward\n");
    if (cotangents_.empty()) return lines + "  the last value is on no tape\n";
    Table ends;
    for (const Tensor& g : cotangents_)
      ends.add({name_of(array_of(g)), type_of(g), "cotangent of the last value"});
    lines += ends.text("  ") + listing(backward_);
    for (const auto& [name, g] : gradients_)
      lines += text("  gradient for ", name, ": ", name_of(array_of(g)), "\n");
    return lines;
  }

  // Values are named after the ops that make them; a dashed edge carries a saved value.
  std::string as_graphviz() {
    std::string lines = "digraph tape {\n  node [shape=box, fontname=\"Helvetica\"];\n";
    std::map<const void*, std::string> makers;
    const auto add_source = [&](const Tensor& x) {
      const std::string& id = makers[array_of(x).id()] = text("source", makers.size());
      lines +=
          text("  ", id,
               " [shape=ellipse, label=", quoted(name_of(array_of(x)) + "\n" + type_of(x)), "];\n");
    };
    for (const auto& [name, x] : inputs_) add_source(x);
    for (const Tensor& g : cotangents_) add_source(g);
    std::string edges;
    for (const auto& [title, events] :
         {std::pair("forward", &forward_), std::pair("backward", &backward_)}) {
      lines += text("  subgraph cluster_", title, " {\n    label=\"", title, "\";\n");
      for (const Event& event : *events) {
        const std::string id = text(title, &event - events->data());
        const std::string label = absl::StrJoin(cells(event), "\n");
        lines +=
            text("    ", id, " [label=", quoted(label.substr(0, label.find_last_not_of('\n') + 1)),
                 "];\n");
        for (const Tensor& x : event.inputs) {
          const auto maker = x.defined() ? makers.find(array_of(x).id()) : makers.end();
          if (maker == makers.end()) continue;
          const bool saved = events == &backward_ && !maker->second.starts_with("backward") &&
                             !name_of(array_of(x)).starts_with("cotangent");
          edges += text("  ", maker->second, " -> ", id, saved ? " [style=dashed];\n" : ";\n");
        }
        for (const Tensor& y : event.outputs) makers[array_of(y).id()] = id;
      }
      lines += "  }\n";
    }
    return lines + edges + "}\n";
  }

 private:
  void differentiate(const std::vector<Tensor>& outputs) {
    for (const Tensor& y : outputs) {
      give_name(cotangents_.emplace_back(ones_like(y)),
                outputs.size() == 1 ? "cotangent" : text("cotangent", cotangents_.size()));
    }
    std::vector<Tensor> variables;
    for (const auto& [name, x] : inputs_) variables.push_back(x);
    EventLog log;
    const std::vector<Tensor> gradients = detail::pull_back(outputs, variables, cotangents_, false);
    backward_ = std::move(log.events);
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (gradients[i].defined()) gradients_.emplace_back(inputs_[i].first, gradients[i]);
    }
  }

  void give_name(const Tensor& x, const std::string& name) {
    names_.emplace(array_of(x).id(), name);
  }

  std::string name_of(const Array& array) {
    if (array.is_weak()) return to_string(Argument(number_in(array)));
    const auto [entry, is_new] = names_.try_emplace(array.id());
    if (is_new) entry->second = text("%", ++unnamed_);
    return entry->second;
  }

  std::vector<std::string> cells(const Event& event) {
    std::vector<std::string> operands;
    std::vector<std::string> results;
    std::vector<std::string> types;
    std::vector<std::string> saved;
    std::int64_t bytes = 0;
    for (const Tensor& x : event.inputs)
      operands.push_back(x.defined() ? name_of(array_of(x)) : "None");
    for (const Tensor& y : event.outputs) {
      results.push_back(name_of(array_of(y)));
      types.push_back(type_of(y));
    }
    for (const Array& array : event.saved) {
      saved.push_back(name_of(array));
      bytes += bytes_of(array);
    }
    std::string remark =
        event.rule.empty() ? "" : text("for ", event.rule, saved.empty() ? "" : "; ");
    if (!saved.empty())
      remark += text("saves ", absl::StrJoin(saved, ", "), " (", bytes, " bytes)");
    return {text(absl::StrJoin(results, ", "), " = ", event.op, "(", absl::StrJoin(operands, ", "),
                 ")"),
            absl::StrJoin(types, ", "), remark};
  }

  std::string listing(const std::vector<Event>& events) {
    Table table;
    for (const Event& event : events) table.add(cells(event));
    return table.text("  ");
  }

  static std::string quoted(const std::string& label) {
    return text("\"", absl::StrReplaceAll(label, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}),
                "\"");
  }

  // A sparse tensor appears as its values, which is all that the tape knows of it.
  std::vector<std::pair<std::string, Tensor>> inputs_;
  std::vector<std::pair<std::string, Tensor>> gradients_;
  std::vector<Tensor> cotangents_;
  std::vector<Event> forward_;
  std::vector<Event> backward_;
  std::map<const void*, std::string> names_;  // The events keep each array, and so its id, alive.
  int unnamed_ = 0;
};

// The same two passes as one compiled function, which returns the last value and the gradients.
std::string compiled_listing(const Script& program, const Variables& inputs) {
  const auto with_gradients = [&](Variables& variables) {
    std::vector<Tensor> leaves;
    for (const auto& [name, x] : variables) leaves.push_back(x.as_value().stored());
    std::vector<Tensor> outputs = detail::stored_in(program.run(Variables(variables)).tensors());
    Argument::List results;
    for (const Tensor& y : outputs) results.emplace_back(y.detach());
    std::erase_if(outputs, [](const Tensor& y) { return !y.requires_grad(); });
    if (outputs.empty()) return results;
    std::vector<Tensor> cotangents;
    for (const Tensor& y : outputs) cotangents.push_back(ones_like(y));
    for (const Tensor& g : detail::pull_back(outputs, leaves, cotangents, false))
      results.emplace_back(g);
    return results;
  };
  return run_compiled(with_gradients, inputs).listing;
}

ExitStatus explain(const Flags& flags, const Console& console) {
  const BackwardGuard path(flags.path());
  const Job job = read_job(flags);
  if (flags.has("compile")) {
    if (flags.has("dot")) refuse("--compile has no graph; leave out --dot");
    if (flags.path() == Backward::kBoth)
      refuse("--backward both runs eagerly, so there is nothing to show");
    console.out << compiled_listing(job.script, as_variables(job.inputs));
    return kSuccess;
  }
  Explanation explanation(job.script, job.inputs);
  console.out << (flags.has("dot") ? explanation.as_graphviz() : explanation.as_text());
  return kSuccess;
}

}  // namespace

Command explain_command() {
  return {"explain",
          "PROGRAM",
          "Shows a program's tape and its backward pass, with shapes and saved bytes",
          {kInFlag,
           kBackwardFlag,
           kDeviceFlag,
           {"dot", nullptr, "print a Graphviz graph"},
           {"compile", nullptr, "show the fused groups, and the bytes moved before and after"}},
          explain};
}

}  // namespace twingrad::cli
