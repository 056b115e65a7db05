// A whole save or load, around a function that lists the state.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "twingrad/train/state.h"

namespace twingrad::detail {

using ListState = absl::FunctionRef<void(StateExchange&)>;

/// Lists more state for each part, at any depth. Its names start with a dot, and then the part's.
using ListMore = std::function<void(StateExchange&, Stateful& part)>;

NamedTensors save_state(ListState list, ListMore more = {});
/// `source` starts each error's message. If this throws, nothing has changed.
LoadReport load_state(NamedTensors stored, const LoadOptions& options, std::string source,
                      ListState list, ListMore more = {});

}  // namespace twingrad::detail
