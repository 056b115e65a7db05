// Reports as JSON. A number that is not finite is a string, and a complex one is [real, imaginary].
#pragma once

#include <nlohmann/json.hpp>

#include "twingrad/verify/check_vjp.h"

namespace twingrad::cli {

using Json = nlohmann::ordered_json;

Json json_of(const std::optional<Resolution>& resolution);
Json json_of(const std::vector<CrossCheck>& checks);
Json json_of(const CheckReport& report);
Json json_of(const VjpReport& report);
std::string json_text(const Json& json);

}  // namespace twingrad::cli
