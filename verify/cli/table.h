#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace twingrad::cli {

/// Rows of text in left-aligned columns.
class Table {
 public:
  void add(std::vector<std::string> cells) {
    widths_.resize(std::max(widths_.size(), cells.size()));
    for (std::size_t i = 0; i < cells.size(); ++i)
      widths_[i] = std::max(widths_[i], cells[i].size());
    rows_.push_back(std::move(cells));
  }

  std::string text(const std::string& indent = "") const {
    std::string lines;
    for (const std::vector<std::string>& row : rows_) {
      lines += indent;
      for (std::size_t i = 0; i < row.size(); ++i) {
        lines.append(row[i]).append(widths_[i] + 2 - row[i].size(), ' ');
      }
      lines.erase(lines.find_last_not_of(' ') + 1).push_back('\n');
    }
    return lines;
  }

 private:
  std::vector<std::vector<std::string>> rows_;
  std::vector<std::size_t> widths_;
};

}  // namespace twingrad::cli
