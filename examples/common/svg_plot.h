#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace examples {

/// Two curves over evenly spaced x from -1 to 1, with values in about that range.
struct Panel {
  std::string title;
  std::vector<double> exact;
  std::vector<double> predicted;
};

/// Side by side, with a legend.
void write_svg(const std::filesystem::path& path, const std::vector<Panel>& panels);

}  // namespace examples
