#include "twingrad/verify/stored_function.h"

#include "twingrad/autograd/op/lists.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/entries.h"
#include "twingrad/autograd/primitives/shape.h"

namespace twingrad::detail {

Function StoredFunction::function() {
  return [this, caller = current_call](const std::vector<Tensor>& stored) {
    const CallScope scope(caller);  // A wrong number of inputs is that call's error.
    const std::vector<Value> outputs = f_.on_values(storing(inputs_, stored));
    std::vector<Tensor> results = stored_in(outputs);
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      if (k == first_outputs_.size()) {
        first_outputs_.push_back(results[k].defined() ? outputs[k].storing(blank_like(results[k]))
                                                      : Value());
      } else if (outputs[k].is_sparse() && first_outputs_[k].is_sparse()) {
        results[k] = values_at(outputs[k].sparse(), first_outputs_[k].sparse());
      }
    }
    return results;
  };
}

Tensor blank_like(const Tensor& x) {
  return broadcast_to(zeros({}, {x.dtype(), x.device()}), x.shape());
}

void use_coordinates(Finding& finding, const Value& subject) {
  if (!subject.is_sparse() || finding.index.empty()) return;
  const Coordinates entries = Pattern::of(subject.sparse().pattern()).coordinates();
  if (finding.index[0] >= entries.count()) return;
  Shape index;
  for (std::size_t d = 0; d < entries.shape().size(); ++d)
    index.push_back(entries.along(d)[finding.index[0]]);
  index.append(finding.index.begin() + 1, finding.index.end());
  finding.index = index;
}

void qualify(std::string& diagnosis, const Value& subject) {
  if (subject.is_sparse() && !diagnosis.empty()) diagnosis.insert(0, "among the stored values, ");
}

}  // namespace twingrad::detail
