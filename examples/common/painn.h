// The potential of Schütt, Unke and Gastegger (2021), for atoms of one element. Each atom has
// scalar features of [width] and vector features of [3, width], which turn with the crystal.
#pragma once

#include "crystals.h"

namespace examples {

class Painn : public tg::Module {
 public:
  static constexpr double kCutoff = 5;

  Painn(std::int64_t width, int blocks, double energy_per_atom);

  /// `offsets` are those of the neighbours, in float32.
  tg::Tensor energy(const Neighbours& neighbours, const tg::Tensor& offsets) const;
  /// Where gradients are enabled, the results can be differentiated for the weights.
  Observables observe(const Neighbours& neighbours, const tg::Tensor& positions,
                      double volume) const;

  void list(tg::Members& members) override;

 private:
  struct Block : tg::Module {
    Block(std::int64_t width, bool is_first);
    void list(tg::Members& members) override;

    tg::Linear filter;
    tg::MLP message;
    tg::Linear mix;
    tg::MLP update;
  };

  double energy_per_atom_;
  tg::Tensor start_;
  std::vector<Block> blocks_;
  tg::MLP readout_;
};

}  // namespace examples
