#include "twingrad/verify/findings.h"

#include <new>

#include "twingrad/autograd/observe/twin_check.h"

namespace twingrad::detail {

Finding finding_at(const Segments& segments, std::size_t i, const Numbers& values,
                   const Numbers& expected) {
  const std::size_t k = segment_at(segments, i);
  const Segment& segment = segments[k];
  const auto element = [&](const Numbers& all) {
    return Element(segment.of(all), i - segment.begin, segment.shape, segment.dtype);
  };
  return {.input = static_cast<int>(k),
          .index = element(values).index,
          .value = element(values).value,
          .expected = element(expected).value};
}

std::string subject_of(const Finding& finding, const std::vector<std::string>& input_names) {
  if (finding.input < 0) return "";
  if (finding.order == 0) return text("output ", finding.input);
  const auto cotangent = finding.input - std::ssize(input_names);
  return cotangent < 0 ? input_names[finding.input] : text("cotangent ", cotangent);
}

bool is_out_of_memory(const std::exception& error) {
  const auto* const ours = dynamic_cast<const Error*>(&error);
  return ours != nullptr ? ours->code() == ErrorCode::kOutOfMemory
                         : dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
}

}  // namespace twingrad::detail
