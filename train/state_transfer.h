// A whole save or load, around a function that lists the state.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "twingrad/train/state.h"

namespace twingrad::detail {

using ListState = absl::FunctionRef<void(StateExchange&)>;

NamedTensors save_state(ListState list);
/// `source` starts each error's message. If this throws, nothing has changed.
LoadReport load_state(NamedTensors stored, const LoadOptions& options, std::string source,
                      ListState list);

}  // namespace twingrad::detail
