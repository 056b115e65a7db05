// The kernel of `matrix_exp`: Eigen's Padé approximant, with scaling and squaring.
#include <limits>
#include <unsupported/Eigen/MatrixFunctions>

#include "twingrad/kernels/cpu/decompose/matrices.h"
#include "twingrad/kernels/cpu/kernel_table.h"

namespace twingrad::detail::cpu {

void add_exponential_kernel(KernelTable& table) {
  table.add_dense("matrix_exp", [](Arrays in, Arrays out, const Attrs& /*attrs*/) {
    for_each_matrix(in[0], [&]<class T>(std::int64_t i) {
      const Dense<T> a = matrix_at<T>(in[0], i);
      auto y = matrix_at<T>(out[0], i);
      if (std::isfinite(a.cwiseAbs().sum())) {
        y = Dense<T>(a.exp());
      } else {
        y.setConstant(std::numeric_limits<double>::quiet_NaN());
      }
    });
  });
}

}  // namespace twingrad::detail::cpu
