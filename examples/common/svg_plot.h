#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace examples {

struct Panel {
  std::string title;
  std::vector<double> exact{};
  std::vector<double> predicted{};
};

/// Side by side, as two curves over evenly spaced x from -1 to 1, with values in about that range.
void write_svg(const std::filesystem::path& path, const std::vector<Panel>& panels);
/// Side by side, as points around the line on which the two would agree.
void write_parity_svg(const std::filesystem::path& path, const std::vector<Panel>& panels);

}  // namespace examples
