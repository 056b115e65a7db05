// `gradcheck`, `check_vjp` and their reports.
#include "python/native/binding.h"
#include "twingrad/verify/check_vjp.h"
#include "twingrad/verify/gradcheck.h"
#include "twingrad/verify/resolution.h"

namespace twingrad::python {
namespace {

// Python handles a signal, such as Ctrl-C, only when it is asked to.
void check_signals(const std::string& /*stage*/) {
  call_python([] {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  });
}

// Adds the first-order report on the highest derivative that `report` covers, as its next order.
void add_order(CheckReport& report, CheckReport next) {
  const auto below = static_cast<int>(report.orders.size());
  if (next.finding) next.finding->order += below;
  if (next.verdict == Verdict::kFail || report.ok()) {
    report.verdict = next.verdict;
    report.finding = next.finding;
    report.diagnosis = next.diagnosis;
  }
  if (next.verdict == Verdict::kFail) report.maps = next.maps;
  report.resolution = detail::coarser(report.resolution, next.resolution);
  report.orders.insert(report.orders.end(), next.orders.begin(), next.orders.end());
  report.evaluations += next.evaluations;
}

template <class Report>
nb::class_<Report> bind_report(nb::module_& m, const char* name, const char* doc) {
  const auto in_frame = [](const Report& report) {
    const nb::object page = nb::module_::import_("html").attr("escape")(to_html(report));
    return nb::
        str(R"(<iframe sandbox srcdoc="{}" style="width: 100%; height: 36em; border: 0"></iframe>)")
            .format(page);
  };
  return nb::class_<Report>(m, name, doc)
      .def_prop_ro("ok", &Report::ok, "Whether the verdict is a pass.")
      .def("__bool__", &Report::ok)
      .def_prop_ro(
          "verdict", [](const Report& report) { return to_string(report.verdict); },
          "\"pass\", \"fail\" or \"inconclusive\".")
      .def_ro("resolution", &Report::resolution)
      .def("__repr__", [](const Report& report) { return to_string(report); })
      .def(
          "to_html", [](const Report& report) { return to_html(report); },
          "A page with a heat map of the errors.")
      .def("_repr_html_", in_frame);
}

}  // namespace

void bind_verifier(nb::module_& m) {
  nb::class_<Resolution>(m, "Resolution",
                         "The smallest relative errors that a check would have caught.")
      .def_ro("element", &Resolution::element)
      .def_ro("whole", &Resolution::whole)
      .def("__repr__", [](const Resolution& r) { return detail::resolution_text(r); });
  bind_report<CheckReport>(m, "CheckReport", "What `gradcheck` found. It is true for a pass.")
      .def_ro("diagnosis", &CheckReport::diagnosis)
      .def_rw("notes", &CheckReport::notes)
      .def_rw("input_names", &CheckReport::input_names);
  nb::class_<ClaimReport>(m, "ClaimReport")
      .def_ro("input", &ClaimReport::input)
      .def_prop_ro("verdict", [](const ClaimReport& claim) { return to_string(claim.verdict); })
      .def_ro("wrong", &ClaimReport::wrong)
      .def_ro("error", &ClaimReport::error)
      .def_ro("diagnosis", &ClaimReport::diagnosis);
  bind_report<VjpReport>(m, "VjpReport", "What `check_vjp` found. It is true for a pass.")
      .def_ro("claims", &VjpReport::claims);

  m.def("gradcheck", [](nb::handle f, nb::handle inputs, int order, const std::vector<int>& wrt,
                        std::uint64_t seed, double rtol, double atol, bool determinism,
                        bool transforms) {
    const Function function = to_function(f);
    const Values values = to_values(inputs);
    return without_gil([&] {
      return gradcheck(function, values,
                       {order, wrt, seed, rtol, atol, determinism, check_signals, transforms});
    });
  });
  m.def("check_vjp", [](nb::handle f, nb::handle inputs, nb::handle cotangents, nb::handle claims,
                        std::uint64_t seed, double rtol, double atol) {
    const Function function = to_function(f);
    const Values given[] = {to_values(inputs), to_values(cotangents), to_values(claims)};
    return without_gil([&] {
      return check_vjp(function, given[0], given[1], given[2], {seed, rtol, atol, check_signals});
    });
  });
  m.def("add_order", add_order);
}

}  // namespace twingrad::python
