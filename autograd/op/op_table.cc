#include <algorithm>

#include "twingrad/autograd/op/op.h"
#include "twingrad/core/backend.h"
#include "twingrad/core/runtime/process_state.h"

namespace twingrad::detail {
namespace {

std::vector<Op> linked_rows() {
  std::vector<Op> rows = builtin_ops();
  for (Op& row : rows) row.primitive.kernel = cpu_backend().find_kernel(row.name);
  std::sort(rows.begin(), rows.end(),
            [](const Op& a, const Op& b) { return std::string_view(a.name) < b.name; });
  return rows;
}

}  // namespace

std::span<const Op> op_table() {
  return made_once([] { return linked_rows(); });
}

const Op* find_op(std::string_view name) {
  const std::span<const Op> rows = op_table();
  const auto found =
      std::lower_bound(rows.begin(), rows.end(), name,
                       [](const Op& row, std::string_view n) { return row.name < n; });
  return found != rows.end() && found->name == name ? &*found : nullptr;
}

const Op& op_named(std::string_view name) {
  const Op* const row = find_op(name);
  if (row == nullptr) fail(ErrorCode::kInternal, "the op table has no ", name);
  return *row;
}

}  // namespace twingrad::detail
