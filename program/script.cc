#include "twingrad/program/script.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <set>

#include "twingrad/autograd/observe/observer.h"
#include "twingrad/autograd/observe/twin_check.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/core/io/file.h"
#include "twingrad/program/functions.h"

namespace twingrad::detail::language {
namespace {

using List = Argument::List;

constexpr std::size_t kLargestList = 1 << 20;

// As in Python: in float64, and exactly if the operands and the result are whole.
Argument on_numbers(const Signature& function, const List& numbers) {
  const Observer::Pause pause;  // Sizes are no part of what `compile` or a transform records.
  const auto in_at_least = [&](DType least) {
    List operands;
    for (const Argument& number : numbers) {
      const Scalar& value = *number.get<Scalar>();
      operands.emplace_back(
          full({}, value, {.dtype = promote_types(value.dtype(), least), .device = Device::cpu()}));
    }
    return scalar_of(*invoke(function, operands).get<Tensor>());
  };
  const Scalar rounded = in_at_least(kFloat64);
  const std::string_view name = function.op.name;
  const bool whole = std::none_of(numbers.begin(), numbers.end(), [](const Argument& number) {
    return is_differentiable(number.get<Scalar>()->dtype());
  });
  const bool stays_whole =
      name != "div" && (name != "pow" || numbers[1].get<Scalar>()->real() >= 0);
  // What is not finite here is a division by zero, which the integer op refuses, or a huge power.
  const bool fits =
      std::abs(rounded.real()) < 0x1p63 || (name != "pow" && !std::isfinite(rounded.real()));
  return whole && stays_whole && fits ? in_at_least(kInt64) : rounded;
}

// Variables could otherwise build a list that is too deep, or doubles in each statement.
void require_modest(const Argument& value, int depth, std::size_t& size) {
  if (depth > kDeepestNesting + 1 || ++size > kLargestList) {
    refuse("this list is nested deeper than ", kDeepestNesting, ", or has over ", kLargestList,
           " elements");
  }
  if (value.get<List>() == nullptr) return;
  for (const Argument& element : *value.get<List>()) require_modest(element, depth + 1, size);
}

std::optional<std::int64_t> whole_or_none(const Argument& value, const char* role) {
  if (value.is_none()) return {};
  const auto* const number = value.get<Scalar>();
  if (number == nullptr || number->dtype() != kInt64)
    refuse(role, " must be an integer, got ", value);
  return number->integer();
}

Slice slice_of(const List& bounds) {
  const auto part = [&](std::size_t i) { return whole_or_none(bounds[i], "each part of a slice"); };
  return {part(0), part(1), part(2).value_or(1)};
}

// (a tensor or a list, its subscripts)
Argument indexed(const List& operands) {
  const List* const list = operands[0].get<List>();
  if (list == nullptr) return invoke(*find_function("index"), operands);
  const List& subscripts = *operands[1].get<List>();
  const auto i = whole_or_none(subscripts[0], "the subscript of a list");
  if (subscripts.size() > 1 || !i || *i < -std::ssize(*list) || *i >= std::ssize(*list))
    refuse("a list of ", list->size(), " values has no element ", operands[1]);
  return (*list)[*i < 0 ? *i + std::ssize(*list) : *i];
}

class Machine {
 public:
  explicit Machine(Variables& variables) : variables_(variables) {}

  void execute(const Instruction& step) {
    last = {};
    switch (step.kind) {
      case Instruction::kPush:
        return stack_.push_back(step.constant);
      case Instruction::kLoad:
        return stack_.push_back(load(step.names[0]));
      case Instruction::kList: {
        std::size_t size = 0;
        return require_modest(stack_.emplace_back(pop(step.count)), 0, size);
      }
      case Instruction::kSlice:
        return stack_.push_back(slice_of(pop(3)));
      case Instruction::kIndex:
        return stack_.push_back(indexed(pop(2)));
      case Instruction::kCall:
      case Instruction::kOperator:
        return stack_.push_back(call(step));
      case Instruction::kFinish:
        return finish(step);
    }
  }

  Argument last;

 private:
  List pop(std::size_t count) {
    const auto first = stack_.end() - static_cast<std::ptrdiff_t>(count);
    List values(std::make_move_iterator(first), std::make_move_iterator(stack_.end()));
    stack_.erase(first, stack_.end());
    return values;
  }

  Argument load(const std::string& name) const {
    if (const auto found = variables_.find(name); found != variables_.end()) return found->second;
    if (find_function(name) != nullptr)
      refuse(name, " is a function; call it, as in ", name, "(x)");
    std::vector<std::string> known = {"True", "False", "None"};
    for (const auto& [other, value] : variables_) known.push_back(other);
    refuse("unknown name ", name, ": assign it, or give it with --in ", name, "=...",
           suggestion(name, known));
  }

  Argument call(const Instruction& step) {
    const List named = pop(step.names.size());
    List positional = pop(step.count - named.size());
    const auto is_number = [](const Argument& a) { return a.get<Scalar>() != nullptr; };
    if (step.kind == Instruction::kOperator &&
        std::all_of(positional.begin(), positional.end(), is_number)) {
      return on_numbers(*step.function, positional);
    }
    Keywords keywords;
    for (std::size_t i = 0; i < named.size(); ++i) keywords.emplace_back(step.names[i], named[i]);
    return invoke(*step.function, std::move(positional), keywords);
  }

  void finish(const Instruction& step) {
    last = std::move(pop(1)[0]);
    if (step.count == 0) {
      for (const std::string& name : step.names) variables_[name] = last;
      return;
    }
    const List* const values = last.get<List>();
    if (values == nullptr || values->size() != step.names.size()) {
      refuse("cannot unpack ",
             values == nullptr ? to_string(last) : text(values->size(), " values"), " into ",
             step.names.size(), " names");
    }
    for (std::size_t i = 0; i < values->size(); ++i) variables_[step.names[i]] = (*values)[i];
  }

  Variables& variables_;
  List stack_;
};

}  // namespace

Script::Script(Source source, std::vector<Declaration> inputs)
    : source_(std::move(source)), inputs_(std::move(inputs)), code_(parse(source_)) {
  std::set<std::string> read_later;
  for (std::size_t i = code_.size(); i-- > 0;) {
    Instruction& step = code_[i];
    for (const std::string& name : step.names) {
      if ((step.kind == Instruction::kLoad && read_later.insert(name).second) ||
          (step.kind == Instruction::kFinish && !read_later.contains(name))) {
        step.finished.push_back(name);
      }
    }
    if (step.kind != Instruction::kFinish) continue;
    for (const std::string& name : step.names) read_later.erase(name);
  }
}

Argument Script::execute(Variables& variables, bool frees) const {
  bind_sizes(inputs_, variables);
  Machine machine(variables);
  for (const Instruction& step : code_) {
    try {
      machine.execute(step);
      if (!frees) continue;
      for (const std::string& name : step.finished) variables.erase(name);
    } catch (const TwinsDisagree&) {
      throw;  // The verifier reads its members.
    } catch (const Error& error) {
      source_.fail_at(step.offset, error.what(), error.code());
    }
  }
  return machine.last;
}

void Script::require_complete(std::vector<std::string> tensors) const {
  std::set<std::string> sizes;
  for (const Declaration& input : inputs_) {
    tensors.push_back(input.name);
    for (const Argument& size : input.shape.value_or(List()))
      if (const auto* const name = size.get<std::string>()) sizes.insert(*name);
  }
  tensors.insert(tensors.end(), sizes.begin(), sizes.end());
  std::set<std::string> known;
  for (const std::string& name : tensors) {
    if (!is_name(name)) refuse(excerpt(name), " is no name that a program could use");
    if (!known.insert(name).second) refuse("two inputs, sizes or tensors have the name ", name);
  }
  for (const Instruction& step : code_) {
    if (step.kind == Instruction::kFinish) known.insert(step.names.begin(), step.names.end());
    if (step.kind == Instruction::kLoad && !known.contains(step.names[0])) {
      source_.fail_at(step.offset, text("unknown name ", step.names[0],
                                        suggestion(step.names[0], {known.begin(), known.end()})));
    }
    if (step.kind == Instruction::kCall && !step.function->op.is_public()) {
      source_.fail_at(step.offset,
                      text(step.function->op.name, " is internal, and may change in any release"));
    }
  }
}

std::vector<std::string> Script::assigned_names() const {
  std::vector<std::string> names;
  for (const Instruction& step : code_) {
    if (step.kind == Instruction::kFinish)
      names.insert(names.end(), step.names.begin(), step.names.end());
  }
  return names;
}

}  // namespace twingrad::detail::language
