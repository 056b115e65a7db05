#include "burgers.h"

#include <Eigen/Eigenvalues>
#include <cmath>
#include <utility>
#include <vector>

namespace examples {
namespace {

namespace tg = twingrad;
using std::numbers::pi;

constexpr int kNodes = 100;

// Gauss-Hermite nodes, and weights up to a common factor. The nodes are the eigenvalues of the
// polynomials' recurrence. The eigenvectors would lose the tiny weights, which matter here, so
// each is 1 over the sum of the squared orthonormal polynomials at its node.
std::pair<tg::Tensor, tg::Tensor> gauss_hermite() {
  const Eigen::VectorXd links =
      (Eigen::VectorXd::LinSpaced(kNodes - 1, 1, kNodes - 1) / 2).cwiseSqrt();
  Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver;
  solver.computeFromTridiagonal(Eigen::VectorXd::Zero(kNodes), links, Eigen::EigenvaluesOnly);
  const std::vector<double> nodes(solver.eigenvalues().begin(), solver.eigenvalues().end());
  std::vector<double> weights;
  for (const double z : nodes) {
    double before = 0;
    double value = 1;
    double squares = 1;
    for (int k = 0; k + 1 < kNodes; ++k) {
      before = std::exchange(value, (z * value - (k > 0 ? links[k - 1] * before : 0)) / links[k]);
      squares += value * value;
    }
    weights.push_back(1 / squares);
  }
  return {tg::tensor(nodes), tg::tensor(weights)};
}

}  // namespace

// By the Cole-Hopf transform, u is a mean of the initial values -sin(πy), weighted by the heat
// kernel around x and by exp(-cos(πy) / (2π viscosity)).
tg::Tensor burgers_solution(const tg::Tensor& x, const tg::Tensor& t) {
  const auto [nodes, weights] = gauss_hermite();
  const tg::Tensor y =
      tg::unsqueeze(x, -1) - tg::unsqueeze(tg::sqrt(4 * kViscosity * t), -1) * nodes;
  const tg::Tensor shares =
      tg::softmax(tg::log(weights) - tg::cos(pi * y) / (2 * pi * kViscosity), -1);
  return -tg::sum(tg::sin(pi * y) * shares, -1);
}

}  // namespace examples
