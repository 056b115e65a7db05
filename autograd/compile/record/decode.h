// Reads a record (log.h) as a trace.
#pragma once

#include <span>
#include <vector>

#include "twingrad/autograd/compile/record/log.h"
#include "twingrad/autograd/compile/trace.h"

namespace twingrad::detail::compiler {

/// Which words of a list are equal. The passes rely on that, and on nothing else of their values.
class Equalities {
 public:
  Equalities() = default;
  /// Those that hold in `words` and, unless it is empty, in `earlier` too. So a mere coincidence is
  /// forgotten as soon as it has failed once.
  Equalities(const Words& words, const Equalities& earlier);

  bool hold_for(const Words& words) const;
  /// The first position whose word equals the one at `position`.
  std::int32_t first(std::size_t position) const { return firsts_[position]; }

 private:
  std::vector<std::int32_t> firsts_;
};

/// Operands and numbers that the equalities make equal are one in the trace.
Trace decoded(const Record& record, const Equalities& sizes, const Equalities& numbers);

/// Fills the tables of a trace with other sizes, for which its equalities hold.
void resize(Trace& trace, const Words& structure, const Words& sizes);

/// A weak array of this dtype for `load_number` to write to.
Array blank_number(DType dtype);
void load_number(const Array& number, const Words& numbers, std::int32_t position);
/// The weak array for a buffer that is a `kNumber`.
Array number_at(const Buffer& buffer, const Words& numbers);

}  // namespace twingrad::detail::compiler
