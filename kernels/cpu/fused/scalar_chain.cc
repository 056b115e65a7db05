// A group of single elements, where a call costs more than the arithmetic. Each value has a cell,
// and one loop runs through compact instructions, with real arithmetic inline. All other ops go
// through their block kernels, so that every result has the bits of eager execution.
#include <algorithm>
#include <complex>
#include <cstring>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "twingrad/core/scratch.h"
#include "twingrad/kernels/cpu/blocks.h"
#include "twingrad/kernels/cpu/convert.h"
#include "twingrad/kernels/cpu/fused/fuse.h"

namespace twingrad::detail::cpu {
namespace {

using CellId = std::int32_t;

struct Cell {
  template <class T>
  T get() const {
    T value;
    std::memcpy(&value, bytes, sizeof(T));
    return value;
  }
  template <class T>
  void set(T value) {
    std::memcpy(bytes, &value, sizeof(T));
  }

  alignas(std::complex<double>) std::byte bytes[sizeof(std::complex<double>)];
};

enum class Code : std::uint8_t {
  kAdd32,
  kSub32,
  kMul32,
  kDiv32,
  kAdd64,
  kSub64,
  kMul64,
  kDiv64,
  kSingle32,
  kSingle64,
  kBlock,    // Entry `a` of the calls.
  kConvert,  // Cell `a`, by entry `b` of the converters.
};

struct Operation {
  Code code;
  CellId a;
  CellId b;
  CellId out;
  decltype(BlockKernel::single) single = nullptr;
};

struct BlockCall {
  BlockFunction function;
  SmallVector<CellId, kMaxBlockInputs> in{};
  SmallVector<CellId, kMaxBlockOutputs> out{};
};

// An element's way between an array and a cell.
struct Transfer {
  std::int32_t address;
  std::int64_t offset;
  CellId cell;
  Converter convert;
};

class ScalarChain final : public FusedKernel {
 public:
  explicit ScalarChain(const FusedGroup& group) {
    Cells cells;
    for (const FusedStep& step : group.steps) add(group, step, cells);
  }

  void run(std::byte* const* addresses) const override {
    const Scratch<Cell> memory(cell_count_);
    Cell* const cells = memory.data();
    for (const Transfer& load : loads_) {
      load.convert({addresses[load.address] + load.offset}, {cells[load.cell].bytes}, 1, 1);
    }
    for (const Operation& o : operations_) {
      // clang-format off
      switch (o.code) {
        case Code::kAdd32: cells[o.out].set(cells[o.a].get<float>() + cells[o.b].get<float>()); break;
        case Code::kSub32: cells[o.out].set(cells[o.a].get<float>() - cells[o.b].get<float>()); break;
        case Code::kMul32: cells[o.out].set(cells[o.a].get<float>() * cells[o.b].get<float>()); break;
        case Code::kDiv32: cells[o.out].set(cells[o.a].get<float>() / cells[o.b].get<float>()); break;
        case Code::kAdd64: cells[o.out].set(cells[o.a].get<double>() + cells[o.b].get<double>()); break;
        case Code::kSub64: cells[o.out].set(cells[o.a].get<double>() - cells[o.b].get<double>()); break;
        case Code::kMul64: cells[o.out].set(cells[o.a].get<double>() * cells[o.b].get<double>()); break;
        case Code::kDiv64: cells[o.out].set(cells[o.a].get<double>() / cells[o.b].get<double>()); break;
        case Code::kSingle32: cells[o.out].set(static_cast<float>(o.single(cells[o.a].get<float>(), cells[o.b].get<float>()))); break;
        case Code::kSingle64: cells[o.out].set(o.single(cells[o.a].get<double>(), cells[o.b].get<double>())); break;
        case Code::kBlock: run_block(calls_[o.a], cells); break;
        case Code::kConvert: converters_[o.b]({cells[o.a].bytes}, {cells[o.out].bytes}, 1, 1); break;
      }
      // clang-format on
    }
    for (const Transfer& store : stores_) {
      store.convert({cells[store.cell].bytes}, {addresses[store.address]}, 1, 1);
    }
  }

 private:
  // By array, offset and the dtype in the cell.
  using Cells = absl::flat_hash_map<std::tuple<std::int32_t, std::int64_t, DType>, CellId>;

  static void run_block(const BlockCall& call, Cell* cells) {
    Block block{.size = 1};
    for (std::size_t i = 0; i < call.in.size(); ++i) {
      if (call.in[i] >= 0) block.in[i] = cells + call.in[i];
    }
    for (std::size_t k = 0; k < call.out.size(); ++k) {
      if (call.out[k] >= 0) block.out[k] = cells + call.out[k];
    }
    call.function(block);
  }

  CellId converted(CellId cell, DType from, DType to) {
    if (from == to) return cell;
    operations_.push_back(
        {Code::kConvert, cell, static_cast<CellId>(converters_.size()), cell_count_});
    converters_.push_back(converter(from, to));
    return cell_count_++;
  }

  CellId read(const FusedGroup& group, const FusedOperand& operand, DType dtype, Cells& cells) {
    if (!operand.defined()) return -1;
    const FusedArray& array = group.arrays[operand.array];
    const auto [entry, is_new] = cells.try_emplace({operand.array, operand.offset, dtype});
    if (!is_new) return entry->second;
    if (array.is_made) {
      return entry->second =
                 converted(cells.at({operand.array, 0, array.dtype}), array.dtype, dtype);
    }
    loads_.push_back({array.address, operand.offset * itemsize(array.dtype), cell_count_,
                      converter(array.dtype, dtype)});
    return entry->second = cell_count_++;
  }

  void write(const FusedGroup& group, std::int32_t id, CellId cell, DType dtype, Cells& cells) {
    const FusedArray& array = group.arrays[id];
    cell = cells[{id, 0, array.dtype}] = converted(cell, dtype, array.dtype);
    if (array.address >= 0)
      stores_.push_back({array.address, 0, cell, converter(array.dtype, array.dtype)});
  }

  void add(const FusedGroup& group, const FusedStep& step, Cells& cells) {
    if (step.kind == FusedStep::kConvert) {
      const DType dtype = group.arrays[step.outputs[0]].dtype;
      return write(group, step.outputs[0], read(group, step.inputs[0], dtype, cells), dtype, cells);
    }
    const BlockKernel& kernel = block_kernel(step.op, step.dtype);
    BlockCall call{kernel.function};
    for (const FusedOperand& x : step.inputs) {
      call.in.push_back(read(group, x, kernel.input_types[call.in.size()], cells));
    }
    for (const std::int32_t id : step.outputs) call.out.push_back(id < 0 ? -1 : cell_count_++);

    constexpr std::array<std::string_view, 4> kInline = {"add", "sub", "mul", "div"};
    const auto code = std::find(kInline.begin(), kInline.end(), step.op) - kInline.begin();
    if (code < std::ssize(kInline) && is_floating(kernel.dtype)) {
      operations_.push_back(
          {static_cast<Code>(code + (kernel.dtype == kFloat64 ? std::ssize(kInline) : 0)),
           call.in[0], call.in[1], call.out[0]});
    } else if (kernel.single != nullptr) {
      operations_.push_back({kernel.dtype == kFloat64 ? Code::kSingle64 : Code::kSingle32,
                             call.in[0], call.in.back(), call.out[0], kernel.single});
    } else {
      operations_.push_back({Code::kBlock, static_cast<CellId>(calls_.size()), 0, 0});
      calls_.push_back(call);
    }
    for (std::size_t k = 0; k < step.outputs.size(); ++k) {
      if (step.outputs[k] >= 0)
        write(group, step.outputs[k], call.out[k], kernel.output_type, cells);
    }
  }

  CellId cell_count_ = 0;
  std::vector<Transfer> loads_;
  std::vector<Operation> operations_;
  std::vector<BlockCall> calls_;
  std::vector<Converter> converters_;
  std::vector<Transfer> stores_;
};

}  // namespace

std::shared_ptr<const FusedKernel> scalar_chain(const FusedGroup& group) {
  const auto is_scalar = [](const FusedStep& step) {
    return step.kind <= FusedStep::kConvert &&
           std::all_of(step.inputs.begin(), step.inputs.end(),
                       [](const FusedOperand& x) { return x.width == 1; });
  };
  if (group.rows != 1 || !std::all_of(group.steps.begin(), group.steps.end(), is_scalar)) return {};
  return std::make_shared<ScalarChain>(group);
}

}  // namespace twingrad::detail::cpu
