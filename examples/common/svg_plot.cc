#include "svg_plot.h"

#include <algorithm>
#include <fstream>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace examples {
namespace {

using absl::StrAppend;
using absl::StrCat;

constexpr double kPanelWidth = 300;
constexpr const char* kExact = "fill='none' stroke='#2166ac' stroke-width='3'";
constexpr const char* kPredicted =
    "fill='none' stroke='#f4772e' stroke-width='2' stroke-dasharray='6 4'";

double across(double x) { return 170 + 115 * x; }
double down(double u) { return 150 - 100 * u; }

std::string label(double x, double y, const std::string& words) {
  return StrCat("<text x='", x, "' y='", y, "'>", words, "</text>\n");
}

std::string curve(const std::vector<double>& values, const char* style) {
  std::string points;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double x = 2 * static_cast<double>(i) / static_cast<double>(values.size() - 1) - 1;
    StrAppend(&points, across(x), ",", down(values[i]), " ");
  }
  return StrCat("<polyline ", style, " points='", points, "'/>\n");
}

std::string axes(const std::string& title, const char* x_name) {
  return StrCat("<path fill='none' stroke='#888' d='M", across(-1), " ", down(1.1), "V", down(-1.1),
                "H", across(1), "'/>\n", label(across(0), 26, title),
                label(across(0), down(-1.1) + 34, x_name));
}

std::string tick(double at, const std::string& words, double margin) {
  return label(across(at), down(-1.1) + 17, words) +
         label(across(-1) - margin, down(at) + 4, words);
}

std::string as_curves(const Panel& panel) {
  std::string parts = axes(panel.title, "x");
  for (const int at : {-1, 0, 1}) parts += tick(at, StrCat(at), 13);
  return StrCat(parts, label(across(-1) - 34, down(0) + 4, "u"), curve(panel.exact, kExact),
                curve(panel.predicted, kPredicted));
}

std::string as_points(const Panel& panel) {
  const auto [least, most] = std::ranges::minmax(panel.exact);
  const double middle = (least + most) / 2;
  const double half = most > least ? most - middle : 1;
  std::string parts = axes("predicted " + panel.title, "exact");
  for (const int at : {-1, 0, 1})
    parts += tick(at, absl::StrFormat("%.3g", middle + at * half), 22);
  StrAppend(&parts, "<path stroke='#888' d='M", across(-1), " ", down(-1), "L", across(1), " ",
            down(1), "'/>\n<path stroke='#2166ac' stroke-width='4' stroke-linecap='round' d='");
  for (std::size_t i = 0; i < panel.exact.size(); ++i) {
    absl::StrAppendFormat(&parts, "M%.1f %.1fh0", across((panel.exact[i] - middle) / half),
                          down((panel.predicted[i] - middle) / half));
  }
  return parts + "'/>\n";
}

void write_panels(const std::filesystem::path& path, const std::vector<Panel>& panels,
                  std::string (*drawn)(const Panel&), const std::string& legend) {
  std::ofstream file(path);
  file << "<svg xmlns='http://www.w3.org/2000/svg' width='"
       << kPanelWidth * static_cast<double>(panels.size()) << "' height='335' "
       << "font-family='sans-serif' font-size='13' text-anchor='middle'>\n"
       << "<rect width='100%' height='100%' fill='white'/>\n";
  for (std::size_t i = 0; i < panels.size(); ++i) {
    file << "<g transform='translate(" << kPanelWidth * static_cast<double>(i) << ")'>\n"
         << drawn(panels[i]) << "</g>\n";
  }
  file << legend << "</svg>\n";
  if (!file.flush()) throw std::runtime_error("cannot write " + path.string());
}

}  // namespace

void write_svg(const std::filesystem::path& path, const std::vector<Panel>& panels) {
  const double middle = kPanelWidth * static_cast<double>(panels.size()) / 2;
  write_panels(path, panels, as_curves,
               StrCat("<path ", kExact, " d='M", middle - 110, " 316h36'/>\n",
                      label(middle - 45, 320, "exact"), "<path ", kPredicted, " d='M", middle + 10,
                      " 316h36'/>\n", label(middle + 85, 320, "predicted")));
}

void write_parity_svg(const std::filesystem::path& path, const std::vector<Panel>& panels) {
  write_panels(path, panels, as_points, "");
}

}  // namespace examples
