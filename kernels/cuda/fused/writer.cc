// A value of which a row has one is a variable of the function, and every lane works it out. Wider
// ones are made in phases, in which the lanes loop over the columns `c`. Steps of one width share a
// phase, and pass their values in variables, until one needs another column than its own. Whatever
// is read so, or in a later phase, waits in a buffer for the row.
#include "twingrad/kernels/cuda/fused/writer.h"

#include <algorithm>
#include <bit>
#include <map>

#include "twingrad/kernels/cuda/elementwise/formulas.h"
#include "twingrad/kernels/cuda/toolkit.h"

namespace twingrad::detail::gpu {
namespace {

// In the order of `DType`.
constexpr const char* kTypeNames[] = {"bool",     "int",   "long long", "Float16",
                                      "BFloat16", "float", "double"};
// Of any state in lines/folds.inc, for real numbers.
constexpr int kStateBytes = 16;

const char* type_name(DType dtype) { return kTypeNames[static_cast<std::size_t>(dtype)]; }

class Writer {
 public:
  explicit Writer(const FusedGroup& group)
      : group_(group), phases_(group.arrays.size(), -1), buffers_(group.arrays.size(), -1) {
    int64_t widest = 1;
    for (const FusedStep& step : group.steps) {
      plan(step);
      widest = std::max({widest, width_of(step), step.inputs[0].width});
    }
    place_buffers(widest);
    for (std::size_t k = 0; k < group.steps.size(); ++k) {
      if (plans_[k].opens) close_phase();
      write(group.steps[k], plans_[k].phase);
    }
    close_phase();
  }

  GeneratedSource take() {
    const std::string memory = source_.scratch_bytes > 0
                                   ? text("reinterpret_cast<char*>(", word({Word::kScratch}),
                                          ") + row * ", size(buffer_bytes_))
                                   : text("block.shared<char>() + block.lanes * ", kStateBytes);
    source_.text = text(
        "namespace fused {\nTG_DEVICE inline void run(const Block& block, const long long* words) "
        "{\n"
        "const long long row = block.index;\n",
        buffer_bytes_ > 0 ? text("char* const buffers = ", memory, ";\n") : "", row_.lines,
        "block.once([&] {\n", row_.stores, "});\n}\n}\n");
    return std::move(source_);
  }

 private:
  struct Plan {
    int phase;   // Negative for a step that makes one value.
    bool opens;  // Whether the open phase must end first.
  };
  // The function's own scope, or a phase's. Stores come last, so that no load has to wait for one.
  struct Code {
    std::string lines;
    std::string stores;
    std::map<std::string, std::string> loaded;
  };

  int64_t width_of(const FusedStep& step) const {
    return group_.arrays[*std::max_element(step.outputs.begin(), step.outputs.end())].width;
  }

  // Whether a step in `phase` finds the operand in a variable of that phase.
  bool is_at_hand(const FusedOperand& x, const FusedStep& step, int phase) const {
    return phases_[x.array] == phase && step.kind <= FusedStep::kConvert && x.offset == 0 &&
           x.column_strides == Shape{1};
  }

  void plan(const FusedStep& step) {
    const int64_t width = width_of(step);
    const bool waits = std::any_of(step.inputs.begin(), step.inputs.end(), [&](const auto& x) {
      return x.defined() && phases_[x.array] == last_phase_ &&
             (width != last_width_ || !is_at_hand(x, step, last_phase_));
    });
    const bool opens = waits || (width > 1 && width != last_width_);
    if (opens) {
      ++last_phase_;
      last_width_ = width;
    }
    const int phase = width > 1 ? last_phase_ : -1;
    plans_.push_back({phase, opens});
    for (const FusedOperand& x : step.inputs) {
      if (!x.defined() || phases_[x.array] < 0 || is_at_hand(x, step, phase)) continue;
      const FusedArray& made = group_.arrays[x.array];
      if (made.address < 0 && buffers_[x.array] < 0) {
        buffers_[x.array] = buffer_bytes_;
        buffer_bytes_ += (made.width * itemsize(made.dtype) + 7) / 8 * 8;
      }
    }
    for (const std::int32_t id : step.outputs) {
      if (id >= 0) phases_[id] = phase;
    }
  }

  // The buffers follow the folds' states in shared memory, if they fit.
  void place_buffers(int64_t widest) {
    constexpr int64_t kWarp = 32;
    const auto lanes = static_cast<std::uint64_t>(
        std::clamp<int64_t>(widest / 4, std::min(widest, kWarp), toolkit::Blocks::kMostLanes));
    source_.lanes = static_cast<int>(std::bit_ceil(lanes));
    const int64_t states = int64_t{source_.lanes} * kStateBytes;
    const int all = static_cast<int>(std::min<int64_t>(states + buffer_bytes_, 1 << 20));
    const bool fits = toolkit::Blocks{1, source_.lanes, all}.fit();
    source_.shared_bytes = fits ? all : static_cast<int>(states);
    source_.scratch_bytes = fits ? 0 : buffer_bytes_;
  }

  std::string word(const Word& argument) {
    const auto [known, is_new] = positions_.try_emplace(argument, source_.words.size());
    if (is_new) source_.words.push_back(argument);
    return text("words[", known->second, "]");
  }
  std::string size(int64_t value) {
    return value == 0 || value == 1 ? text(value) : word({Word::kValue, value});
  }
  std::string small_size(int64_t value) { return text("int(", size(value), ")"); }

  // The terms that position `i` along these dims adds to an offset. The outermost size is left out,
  // so that the function serves any number of rows.
  std::string offset_at(const std::string& i, const Shape& sizes, const Shape& strides,
                        bool is_small) {
    const auto spelt = [&](int64_t value) { return is_small ? small_size(value) : size(value); };
    std::string terms;
    int64_t inner = 1;
    for (std::size_t d = sizes.size(); d-- > 0; inner *= sizes[d]) {
      if (strides[d] == 0) continue;
      terms += text(" + (", i, ") / ", spelt(inner), d > 0 ? text(" % ", spelt(sizes[d])) : "",
                    " * ", size(strides[d]));
    }
    return terms;
  }

  std::string pointer_to(const FusedArray& array, int64_t offset) {
    return text("reinterpret_cast<", type_name(array.dtype), "*>(",
                word({Word::kAddress, offset * itemsize(array.dtype), array.address}), ")");
  }

  // This row of an array that the group makes, in memory.
  std::string row_of(std::int32_t id) {
    const FusedArray& made = group_.arrays[id];
    return made.address >= 0 ? text("(", pointer_to(made, 0), " + row * ", size(made.width), ")")
                             : text("reinterpret_cast<", type_name(made.dtype), "*>(buffers + ",
                                    size(buffers_[id]), ")");
  }

  std::string element(const FusedOperand& x, const std::string& column) {
    const FusedArray& array = group_.arrays[x.array];
    if (array.is_weak) {
      return text("from_bits<", type_name(array.dtype), ">(",
                  word({Word::kNumber, itemsize(array.dtype), array.address}), ")");
    }
    if (array.is_made && phases_[x.array] < 0) return text("made", x.array);
    const std::string along =
        x.width == 1 ? "" : offset_at(column, x.column_sizes, x.column_strides, true);
    if (array.is_made) return text(row_of(x.array), "[", size(x.offset), along, "]");
    const std::string first = pointer_to(array, x.offset);
    return text(first, "[0", offset_at("row", x.row_sizes, x.row_strides, false), along, "]");
  }

  Code& code() { return phase_ < 0 ? row_ : open_; }
  const char* column() const { return phase_ < 0 ? "0" : "c"; }

  std::string variable_for(const FusedOperand& x, const FusedStep& step) {
    const bool is_single = group_.arrays[x.array].is_made && phases_[x.array] < 0;
    if (is_single || (phase_ >= 0 && is_at_hand(x, step, phase_))) return text("made", x.array);
    const std::string value = element(x, column());
    const auto [known, is_new] = code().loaded.try_emplace(value, text("given", variables_++));
    if (is_new) code().lines += text("  const auto ", known->second, " = ", value, ";\n");
    return known->second;
  }

  // Each result is rounded to its dtype, as in eager execution.
  void define(std::int32_t id, const std::string& value) {
    if (id < 0) return;
    const FusedArray& array = group_.arrays[id];
    code().lines +=
        text("  const auto made", id, " = converted<", type_name(array.dtype), ">(", value, ");\n");
    if (array.address >= 0 || buffers_[id] >= 0)
      code().stores += text("  ", row_of(id), "[", column(), "] = made", id, ";\n");
  }

  void close_phase() {
    const Code done = std::exchange(open_, {});
    if (done.lines.empty()) return;
    row_.lines +=
        text("block.phase([&](int lane) { for (int c = lane; c < ", small_size(open_width_),
             "; c += block.lanes) {\n", done.lines, done.stores, "}});\n");
  }

  void write(const FusedStep& step, int phase) {
    phase_ = phase;
    if (phase >= 0) open_width_ = width_of(step);
    code().lines += text("  // ", step.op, "\n");
    if (step.kind == FusedStep::kMap) return write_map(step);
    define(step.outputs[0], step.kind == FusedStep::kFold     ? folded(step)
                            : step.kind == FusedStep::kGather ? gathered(step)
                                                              : variable_for(step.inputs[0], step));
  }

  std::string folded(const FusedStep& step) {
    const std::string terms = small_size(step.inputs[0].width / width_of(step));
    const std::string term = element(step.inputs[0], text(column(), " * ", terms, " + t"));
    const bool sums = step.fold == Fold::kSum;
    const std::string state =
        !sums ? text("Extreme<", type_name(step.dtype), ", ", step.fold == Fold::kMax ? 1 : 0, ">")
              : (step.dtype == kFloat64 ? "GuardedSum<double>" : "Sum<double>");
    return text(phase_ < 0 ? "fold_together<" : "fold_alone<", state, ">(",
                phase_ < 0 ? "block, " : "0, 1, ", terms, ", [&](int t) { return ", state,
                sums ? text("::of(", term, ")") : text("{", term, ", t}"), "; })",
                sums ? text(".over(double(", size(step.divisor), "))") : ".value");
  }

  std::string gathered(const FusedStep& step) {
    const FusedOperand& x = step.inputs[0];
    const FusedArray& source = group_.arrays[x.array];
    const std::string pick = variable_for(step.inputs[1], step);
    const std::string count = size(x.row_sizes[0]);
    const std::string first = pointer_to(source, x.offset);
    const std::string across = offset_at(pick, x.row_sizes, x.row_strides, false);
    return text(pick, " < ", count, " ? ", first, "[0", across,
                offset_at(column(), x.column_sizes, x.column_strides, true), "] : converted<",
                type_name(source.dtype), ">(0)");
  }

  void write_map(const FusedStep& step) {
    const FormulaKernel& kernel = formula_kernel(step.op, step.dtype);
    std::string arguments;
    unsigned has = 0;
    for (std::size_t k = 0; k < step.inputs.size(); ++k) {
      const FusedOperand& x = step.inputs[k];
      arguments += text(k > 0 ? ", " : "", "converted<", type_name(kernel.input_types[k]), ">(",
                        x.defined() ? variable_for(x, step) : "0", ")");
      has |= x.defined() ? 1U << k : 0;
    }
    const char* const type = type_name(kernel.dtype);
    if (!kernel.has_many_outputs)
      return define(step.outputs[0], text(kernel.spelling, "<", type, ">(", arguments, ")"));

    unsigned wants = 0;
    for (std::size_t k = 0; k < step.outputs.size(); ++k)
      wants |= step.outputs[k] >= 0 ? 1U << k : 0;
    const std::string io = text("io", variables_++);
    code().lines += text("  Io<", type, ", ", has, ", ", wants, "> ", io, "{{", arguments,
                         "}, {}};\n  ", kernel.spelling, "(", io, ");\n");
    for (std::size_t k = 0; k < step.outputs.size(); ++k)
      define(step.outputs[k], text(io, ".out[", k, "]"));
  }

  const FusedGroup& group_;
  GeneratedSource source_;
  std::map<Word, std::size_t> positions_;

  // For each array: the phase that makes it and its buffer's offset, or else -1.
  std::vector<int> phases_;
  std::vector<int64_t> buffers_;
  int64_t buffer_bytes_ = 0;
  std::vector<Plan> plans_;  // For each step.
  int last_phase_ = 0;
  int64_t last_width_ = 0;

  Code row_;
  Code open_;
  int64_t open_width_ = 0;
  int phase_ = -1;  // Of the step at hand.
  int variables_ = 0;
};

}  // namespace

GeneratedSource source_for(const FusedGroup& group) { return Writer(group).take(); }

}  // namespace twingrad::detail::gpu
