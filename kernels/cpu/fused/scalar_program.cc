#include "twingrad/kernels/cpu/fused/scalar_program.h"
#include "twingrad/core/containers/hash_tables.h"

#include <algorithm>
#include <tuple>

namespace twingrad::detail::cpu {
namespace {

using Code = ScalarProgram::Code;
using Operation = ScalarProgram::Operation;

ScalarProgram::Transfer transfer_of(std::int32_t address, std::int64_t offset, CellId cell,
                                    DType from, DType to) {
  const bool is_plain = from == to && (to == kFloat32 || to == kFloat64);
  return {address, offset, cell, is_plain ? nullptr : converter(from, to), to == kFloat64};
}

class Builder {
 public:
  Builder(const FusedGroup& group, ScalarProgram& program) : group_(group), to_(program) {}

  void add(const FusedStep& step) {
    if (step.kind == FusedStep::kConvert) {
      const DType dtype = group_.arrays[step.outputs[0]].dtype;
      return write(step.outputs[0], read(step.inputs[0], dtype), dtype);
    }
    const BlockKernel& kernel = block_kernel(step.op, step.dtype);
    ScalarProgram::Call call;
    for (const FusedOperand& x : step.inputs)
      call.in.push_back(read(x, kernel.input_types[call.in.size()]));
    for (const std::int32_t id : step.outputs) call.out.push_back(id < 0 ? -1 : to_.cell_count++);
    to_.operations.push_back(operation_for(kernel, call));
    for (std::size_t k = 0; k < step.outputs.size(); ++k) {
      if (step.outputs[k] >= 0) write(step.outputs[k], call.out[k], kernel.output_type);
    }
  }

 private:
  Operation operation_for(const BlockKernel& kernel, const ScalarProgram::Call& call) {
    constexpr std::string_view kInline = "+-*/";  // In the order of `Code`.
    const auto code =
        std::find(kInline.begin(), kInline.end(), kernel.operator_symbol) - kInline.begin();
    const bool is_wide = kernel.dtype == kFloat64;
    if (code < std::ssize(kInline) && is_floating(kernel.dtype)) {
      return {static_cast<Code>(code + (is_wide ? std::ssize(kInline) : 0)),
              call.in[0],
              call.in[1],
              call.out[0],
              0,
              kernel.absorbing};
    }
    if (kernel.single != nullptr)
      return {is_wide ? Code::kSingle64 : Code::kSingle32, call.in[0], call.in.back(), call.out[0],
              entry_for(kernel)};
    to_.calls.push_back(call);
    return {Code::kBlock, static_cast<CellId>(to_.calls.size() - 1), 0, 0, entry_for(kernel)};
  }

  CellId entry_for(const BlockKernel& kernel) {
    auto entry = std::find(to_.kernels.begin(), to_.kernels.end(), &kernel);
    if (entry == to_.kernels.end()) entry = to_.kernels.insert(entry, &kernel);
    return static_cast<CellId>(entry - to_.kernels.begin());
  }

  CellId converted(CellId cell, DType from, DType to) {
    if (from == to) return cell;
    to_.operations.push_back(
        {Code::kConvert, cell, static_cast<CellId>(to_.converters.size()), to_.cell_count});
    to_.converters.push_back(converter(from, to));
    return to_.cell_count++;
  }

  CellId read(const FusedOperand& operand, DType dtype) {
    if (!operand.defined()) return -1;
    const FusedArray& array = group_.arrays[operand.array];
    const auto [entry, is_new] = cells_.try_emplace({operand.array, operand.offset, dtype});
    if (!is_new) return entry->second;
    if (array.is_made)
      return entry->second =
                 converted(cells_.at({operand.array, 0, array.dtype}), array.dtype, dtype);
    to_.loads.push_back(transfer_of(array.address, operand.offset * itemsize(array.dtype),
                                    to_.cell_count, array.dtype, dtype));
    return entry->second = to_.cell_count++;
  }

  void write(std::int32_t id, CellId cell, DType dtype) {
    const FusedArray& array = group_.arrays[id];
    cell = cells_[{id, 0, array.dtype}] = converted(cell, dtype, array.dtype);
    if (array.address >= 0)
      to_.stores.push_back(transfer_of(array.address, 0, cell, array.dtype, array.dtype));
  }

  const FusedGroup& group_;
  ScalarProgram& to_;
  // By array, offset and the dtype in the cell.
  HashMap<std::tuple<std::int32_t, std::int64_t, DType>, CellId> cells_;
};

bool can_batch(const Operation& o) {
  return (o.code == Code::kSingle32 || o.code == Code::kSingle64) && o.a == o.b;
}

// A costly op takes along all the later calls of its kernel whose inputs are there already. In the
// backward pass of a chain, that is every one.
void gather_batches(ScalarProgram& program) {
  constexpr std::size_t kSmallestBatch = 4;
  const std::vector<Operation> operations = std::exchange(program.operations, {});
  std::vector<std::size_t> ready(program.cell_count);  // How many operations it takes.
  HashMap<CellId, std::vector<Operation>> waiting;     // By kernel.
  for (std::size_t i = 0; i < operations.size(); ++i) {
    const Operation& o = operations[i];
    if (can_batch(o)) waiting[o.c].push_back(o);
    for (const CellId out : o.code == Code::kBlock ? program.calls[o.a].out
                                                   : decltype(ScalarProgram::Call::out){o.out}) {
      if (out >= 0) ready[out] = i + 1;
    }
  }
  const auto waits_longer = [&](const Operation& x, const Operation& y) {
    return ready[x.a] > ready[y.a];
  };
  for (auto& [kernel, calls] : waiting) std::stable_sort(calls.begin(), calls.end(), waits_longer);

  std::vector<bool> is_done(program.cell_count);
  for (std::size_t i = 0; i < operations.size(); ++i) {
    const Operation& o = operations[i];
    if (!can_batch(o)) program.operations.push_back(o);
    if (!can_batch(o) || is_done[o.out]) continue;
    ScalarProgram::Batch batch;
    for (auto& calls = waiting[o.c]; !calls.empty() && ready[calls.back().a] <= i;
         calls.pop_back()) {
      batch.emplace_back(calls.back().a, calls.back().out);
      is_done[calls.back().out] = true;
    }
    if (batch.size() < kSmallestBatch) {
      for (const auto& [in, out] : batch) program.operations.push_back({o.code, in, in, out, o.c});
      continue;
    }
    program.operations.push_back({o.code == Code::kSingle64 ? Code::kBatch64 : Code::kBatch32,
                                  static_cast<CellId>(program.batches.size()), 0, 0, o.c});
    program.batches.push_back(std::move(batch));
  }
}

// A product that only one sum or product reads becomes part of it, which spares a jump and a trip
// through memory.
void merge_products(ScalarProgram& program) {
  std::vector<int> readers(program.cell_count);
  for (const Operation& o : program.operations) {
    if (o.code == Code::kBlock) continue;
    ++readers[o.a];
    if (o.code != Code::kConvert) ++readers[o.b];
  }
  for (const ScalarProgram::Call& call : program.calls) {
    for (const CellId in : call.in) {
      if (in >= 0) ++readers[in];
    }
  }
  for (const ScalarProgram::Transfer& store : program.stores) ++readers[store.cell];

  std::vector<Operation*> products(program.cell_count);  // By the cell that they make.
  for (Operation& o : program.operations) {
    const bool multiplies = o.code == Code::kMul32 || o.code == Code::kMul64;
    if (!multiplies && o.code != Code::kAdd32 && o.code != Code::kAdd64) continue;
    if (products[o.a] == nullptr && products[o.b] != nullptr) {
      std::swap(o.a, o.b);
      o.absorbing = o.absorbing >> 1 | (o.absorbing & 1) << 1;
    }
    if (Operation* const product = products[o.a]) {
      const Code merged = product->code == Code::kMul64
                              ? (multiplies ? Code::kMulMul64 : Code::kMulAdd64)
                              : (multiplies ? Code::kMulMul32 : Code::kMulAdd32);
      const auto absorbing = static_cast<std::uint8_t>(product->absorbing | o.absorbing << 2);
      o = {merged, product->a, product->b, o.out, o.b, absorbing};
      product->out = -1;
    } else if (multiplies && readers[o.out] == 1) {
      products[o.out] = &o;
    }
  }
  std::erase_if(program.operations, [](const Operation& o) { return o.out < 0; });
}

}  // namespace

ScalarProgram::ScalarProgram(const FusedGroup& group) {
  Builder builder(group, *this);
  for (const FusedStep& step : group.steps) builder.add(step);
  merge_products(*this);
  gather_batches(*this);
}

}  // namespace twingrad::detail::cpu
