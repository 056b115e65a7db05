#include "svg_plot.h"

#include <fstream>
#include <stdexcept>

#include "absl/strings/str_cat.h"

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

std::string drawn(const Panel& panel) {
  std::string parts = StrCat("<path fill='none' stroke='#888' d='M", across(-1), " ", down(1.1),
                             "V", down(-1.1), "H", across(1), "'/>\n");
  for (const int tick : {-1, 0, 1}) {
    StrAppend(&parts, label(across(tick), down(-1.1) + 17, StrCat(tick)),
              label(across(-1) - 13, down(tick) + 4, StrCat(tick)));
  }
  return StrCat(parts, label(across(0), 26, panel.title), label(across(0), down(-1.1) + 34, "x"),
                label(across(-1) - 34, down(0) + 4, "u"), curve(panel.exact, kExact),
                curve(panel.predicted, kPredicted));
}

}  // namespace

void write_svg(const std::filesystem::path& path, const std::vector<Panel>& panels) {
  const double width = kPanelWidth * static_cast<double>(panels.size());
  std::ofstream file(path);
  file << "<svg xmlns='http://www.w3.org/2000/svg' width='" << width << "' height='335' "
       << "font-family='sans-serif' font-size='13' text-anchor='middle'>\n"
       << "<rect width='100%' height='100%' fill='white'/>\n";
  for (std::size_t i = 0; i < panels.size(); ++i) {
    file << "<g transform='translate(" << kPanelWidth * static_cast<double>(i) << ")'>\n"
         << drawn(panels[i]) << "</g>\n";
  }
  const double middle = width / 2;
  file << "<path " << kExact << " d='M" << middle - 110 << " 316h36'/>\n"
       << label(middle - 45, 320, "exact") << "<path " << kPredicted << " d='M" << middle + 10
       << " 316h36'/>\n"
       << label(middle + 85, 320, "predicted") << "</svg>\n";
  if (!file.flush()) throw std::runtime_error("cannot write " + path.string());
}

}  // namespace examples
