// Reports as web pages. Every string of a report goes through `escaped`, and a page runs no script.
#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_replace.h"
#include "twingrad/verify/check_vjp.h"
#include "twingrad/verify/findings.h"

namespace twingrad {

using namespace detail;

namespace {

constexpr const char* kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff; max-width: 56em; margin: 2em auto; padding: 0 1em }
pre { background: #f4f4f4; padding: 1em; overflow-x: auto; font-size: 14px }
h2 { font-size: 1.1em; margin-bottom: 0; overflow-wrap: anywhere }
svg { display: block; width: 100%; outline: 1px solid #888 }
i { display: inline-block; width: 1em; height: 1em; margin: 0 .3em 0 .8em; vertical-align: -.15em }
.pass { color: #17622c } .fail { color: #a50f15 } .inconclusive { color: #7a5200 }
</style>
)";

struct Shade {
  /// The largest error over its tolerance.
  double most;
  const char* colour;
  const char* label;
};

// Blue is right and red is wrong, which most colour-blind eyes tell apart too.
constexpr std::array<Shade, 6> kShades = {{{0.1, "#e8f1fa", "up to 0.1"},
                                           {1, "#9ecae1", "up to 1"},
                                           {10, "#fdae6b", "up to 10"},
                                           {100, "#e6550d", "up to 100"},
                                           {HUGE_VAL, "#800f0f", "more"},
                                           {NAN, "#8c8c8c", "not judged"}}};

const Shade& shade_of(float excess) {
  return *std::find_if(kShades.begin(), kShades.end() - 1,
                       [excess](const Shade& shade) { return excess <= shade.most; });
}

std::string escaped(const std::string& words) {
  return absl::StrReplaceAll(
      words, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

// One rectangle for each run of a shade.
std::string picture_of(const ErrorMap& map) {
  const std::int64_t rows = std::ssize(map.cells) / map.columns;
  std::string svg = text(R"(<svg role="img" aria-label="heat map" preserveAspectRatio="none" )",
                         R"(shape-rendering="crispEdges" viewBox="0 0 )", map.columns, " ", rows,
                         R"(" height=")", std::min<std::int64_t>(24 * rows, 384), "\">\n");
  for (std::int64_t row = 0; row < rows; ++row) {
    const float* const cells = map.cells.data() + row * map.columns;
    for (std::int64_t first = 0, end = 0; first < map.columns; first = end) {
      const Shade& shade = shade_of(cells[first]);
      while (end < map.columns && &shade_of(cells[end]) == &shade) ++end;
      svg += text("<rect x=\"", first, "\" y=\"", row, "\" width=\"", end - first,
                  R"(" height="1" fill=")", shade.colour, "\"/>");
    }
    svg += "\n";
  }
  return svg + "</svg>\n";
}

std::string section(const std::string& name, const ErrorMap& map) {
  if (map.cells.empty()) return "";
  return text("<h2>", escaped(name), ", of shape ", map.shape, "</h2>\n", picture_of(map));
}

std::string page(Verdict verdict, const std::string& report, const std::string& sections) {
  std::string html =
      text(kHead, "<title>twingrad: ", verdict, "</title>\n<h1 class=\"", verdict,
           "\">Gradient check: ", verdict, "</h1>\n<pre>", escaped(report), "</pre>\n");
  if (sections.empty()) return html + "</html>\n";
  html +=
      "<p>In each map, the last dim runs across and the others run down. A cell shows the worst of "
      "its elements.</p>\n<p>Error over tolerance:";
  for (const Shade& shade : kShades)
    html += text("<i style=\"background: ", shade.colour, "\"></i>", shade.label);
  return text(html, "</p>\n", sections, "</html>\n");
}

}  // namespace

std::string to_html(const CheckReport& report) {
  std::string sections;
  for (const ErrorMap& map : report.maps)
    sections += section(subject_of({.order = 1, .input = map.input}, report.input_names), map);
  return page(report.verdict, to_string(report), sections);
}

std::string to_html(const VjpReport& report) {
  std::string sections;
  for (const ClaimReport& claim : report.claims) sections += section(claim.name, claim.map);
  return page(report.verdict, to_string(report), sections);
}

}  // namespace twingrad
