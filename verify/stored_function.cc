#include "twingrad/verify/stored_function.h"

#include "twingrad/autograd/primitives/entries.h"

namespace twingrad::detail {

Function StoredFunction::function() {
  return [this, caller = current_call](const std::vector<Tensor>& stored) {
    const CallScope scope(caller);  // A wrong number of inputs is that call's error.
    const std::vector<Value> outputs = f_.on_values(storing(inputs_, stored));
    std::vector<Tensor> results = stored_in(outputs);
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      if (k == first_outputs_.size()) {
        first_outputs_.push_back(results[k].defined() ? outputs[k].storing(results[k].detach())
                                                      : Value());
      } else if (outputs[k].is_sparse() && first_outputs_[k].is_sparse()) {
        results[k] = values_at(outputs[k].sparse(), first_outputs_[k].sparse());
      }
    }
    return results;
  };
}

}  // namespace twingrad::detail
