#include <cstdlib>

#include "examples/common/painn.h"
#include "tests/support/folder.h"
#include "tests/support/support.h"

namespace examples {
namespace {

using namespace twingrad;

Crystal rattled(const Tensor& strain) {
  const Crystal perfect = diamond(5.4, {1, 1, 1});
  const Tensor stretch = eye(3) + strain;
  return {matmul(perfect.lattice, stretch),
          matmul(perfect.positions + 0.2 * uniform({8, 3}), stretch)};
}

TEST(Crystals, NeighboursAreThoseAmongAllImages) {
  const Tensor steps = cast(arange(-7, 8), kFloat64);
  const Tensor images = reshape(stack(meshgrid({steps, steps, steps}), -1), {-1, 1, 1, 3});
  for (const double size : {3.0, 8.0, 17.0}) {
    const Tensor lattice = size * tensor({{1.0, 0.4, -0.5}, {0.0, 1.3, 0.2}, {0.0, 0.0, 0.9}});
    const Tensor positions = matmul(uniform({12, 3}, kFloat64, -1, 2), lattice);
    const Tensor lengths =
        norm(positions - unsqueeze(positions, 1) + matmul(images, lattice), 2, -1);
    const Tensor found = norm(neighbours_in({lattice, positions}, 5).offsets(positions), 2, 1);
    EXPECT_TRUE(is_close(sort(found).values,
                         sort(lengths[logical_and(lengths > 0, lengths < 5)]).values, 1e-12));
  }
}

TEST(Painn, ForcesAndStressAreSlopesOfTheEnergy) {
  const Painn model(8, 2, 0);
  const Crystal crystal = rattled(0.05 * uniform({3, 3}));
  const auto observed = [&](const Crystal& x) {
    return model.observe(neighbours_in(x, Painn::kCutoff), x.positions, x.volume());
  };
  const auto slope = [&](const Tensor& strain, const Tensor& move) {
    const auto at = [&](double t) {
      const Tensor stretch = eye(3) + t * strain;
      return observed(
                 {matmul(crystal.lattice, stretch), matmul(crystal.positions + t * move, stretch)})
          .energy;
    };
    return (at(0.02) - at(-0.02)) / 0.04;
  };
  const Observables here = observed(crystal);
  const Tensor move = uniform({8, 3});
  EXPECT_TRUE(is_close(slope(zeros({3, 3}, {kFloat64}), move),
                       cast(-sum(here.forces * move), kFloat32), 0.02));
  const Tensor strain = tensor({{0.1, 0.2, 0.0}, {0.0, 0.0, -0.1}, {0.3, 0.0, 0.0}});
  const Tensor work = sum(here.stress * tensor({0.1F, 0.0F, 0.0F, 0.2F, -0.1F, 0.3F}));
  EXPECT_TRUE(is_close(slope(strain, 0 * move), -work * crystal.volume() / 1602.18, 0.02));
}

using Silicon = InFolder;

TEST_F(Silicon, LearnsTheForcesOfAnotherNetwork) {
  const NoGradGuard no_grad;
  const Painn teacher(8, 1, -5);
  double usual_force = 0;
  for (const char* const name : {"train.safetensors", "test.safetensors"}) {
    std::vector<Tensor> columns[5];
    for (int i = 0; i < 20; ++i) {
      const Crystal x = rattled(0.03 * uniform({3, 3}));
      const Observables y =
          teacher.observe(neighbours_in(x, Painn::kCutoff), x.positions, x.volume());
      const Tensor row[] = {x.lattice, x.positions, 10 * y.energy + 360, 10 * y.forces,
                            10 * y.stress};
      for (int k = 0; k < 5; ++k) columns[k].push_back(row[k]);
    }
    save_safetensors(path(name), {{"n", full({20}, 8)},
                                  {"cell", stack(columns[0])},
                                  {"pos", cat(columns[1])},
                                  {"energy", stack(columns[2])},
                                  {"forces", cat(columns[3])},
                                  {"stress", stack(columns[4])}});
    usual_force = mean(abs(cat(columns[3]))).item<double>();
  }
  const std::string command =
      std::string("'" SILICON "' --features 8 --steps 600 --md-steps 1 --data '") + path("") +
      "' --out '" + path("run") + "' > '" + path("output") + "'";
  ASSERT_EQ(std::system(command.c_str()), 0);
  const std::string text = read(path("output"));
  EXPECT_THAT(text, testing::ContainsRegex(
                        "THz:.* 0.0 0.0 0.0.*dynamics of 1000 atoms.*dynamics of 10000 atoms"));
  EXPECT_LT(std::stod(text.substr(text.rfind(':') + 1)), usual_force / 4) << text;
  EXPECT_TRUE(std::filesystem::exists(path("run/parity.svg")));
}

}  // namespace
}  // namespace examples
