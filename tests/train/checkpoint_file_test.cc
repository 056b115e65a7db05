#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "tests/support/folder.h"
#include "tests/support/support.h"

namespace twingrad {
namespace {

// Every kind of state: weights, three optimizers, a schedule and random numbers.
struct Session {
  explicit Session(std::int64_t width = 3)
      : net{Linear(2, width), tanh, Dropout(0.25), Linear(width, 1)},
        adam(net.at(0).parameters(), {.lr = 0.1, .amsgrad = true}),
        sgd(net.at<Linear>(3).weight, {.lr = 0.1, .momentum = 0.9, .dampening = 0.5}),
        lbfgs(net.parameters(), {.max_iter = 2, .history_size = 3}),
        schedule(adam, warmup_lr(2, cosine_lr(10))) {
    sgd.add_group(net.at<Linear>(3).bias, {.lr = 0.01});
  }

  void train(int steps) {
    const auto loss_on = [&](const Tensor& x) {
      Tensor loss = mse_loss(net(x), prod(x, 1, {.keepdim = true}));
      net.zero_grad();
      loss.backward();
      return loss;
    };
    while (steps-- > 0) {
      net.train();
      loss_on(rand({8, 2}));
      adam.step();
      sgd.step();
      schedule.step();
      net.eval();
      lbfgs.step([&] { return loss_on(reshape(linspace(-1, 1, 16), {8, 2})); });
    }
  }

  CheckpointParts parts() {
    return {{"net", net}, {"adam", adam}, {"sgd", sgd}, {"lbfgs", lbfgs}, {"schedule", schedule}};
  }

  Sequential net;
  Adam adam;
  SGD sgd;
  LBFGS lbfgs;
  LRSchedule schedule;
};

class CheckpointFile : public InFolder {
 protected:
  CheckpointFile() { manual_seed(1); }

  std::string saved(Session& session, const std::string& name = "run.safetensors") const {
    save_checkpoint(path(name), session.parts());
    return path(name);
  }
  std::string bytes_of(Session& session) const {
    return read(saved(session, "snapshot.safetensors"));
  }
};

TEST_F(CheckpointFile, AnOptimizerThatListsTheParametersInAnotherOrderIsRefused) {
  Sequential net{Linear(2, 2), Linear(2, 2)};
  std::vector<Tensor> parameters = net.parameters();
  Adam adam(parameters);
  sum(net(ones({1, 2}))).backward();
  adam.step();
  save_checkpoint(path("run.safetensors"), {{"adam", adam}, {"net", net}});

  std::swap(parameters[0], parameters[2]);
  Adam swapped(parameters);
  EXPECT_FAILS(load_checkpoint(path("run.safetensors"), {{"adam", swapped}, {"net", net}}),
               kInvalidArgument, "load_checkpoint", "net.0.weight\" would go to \"net.1.weight");
  EXPECT_NO_THROW(load_checkpoint(path("run.safetensors"), {{"adam", adam}}));
}

TEST_F(CheckpointFile, AResumedRunContinuesBitForBit) {
  for (const int done : {0, 3}) {
    Session first;
    first.train(done);
    save_checkpoint(path("run.safetensors"), first.parts(), {done, {{"note", "kept"}}});
    first.train(4);
    const std::string expected = bytes_of(first);

    Session second;
    second.train(1);
    second.sgd.options(1).momentum = 0.5;
    const CheckpointInfo info = load_checkpoint(path("run.safetensors"), second.parts());
    EXPECT_EQ(info.step, done);
    EXPECT_EQ(info.metadata.at("note"), "kept");
    second.train(4);
    EXPECT_TRUE(bytes_of(second) == expected);
  }
}

TEST_F(CheckpointFile, OnePartLoadsAlone) {
  Session first;
  Session second;
  const std::string file = saved(first);
  manual_seed(9);
  second.net.eval();
  load_checkpoint(file, {{"net", second.net}});
  EXPECT_FALSE(second.net.is_training());
  EXPECT_TRUE(is_close(second.net.at<Linear>(0).weight, first.net.at<Linear>(0).weight));
  EXPECT_EQ(default_generator().state(), RandomState{.seed = 9});
}

TEST_F(CheckpointFile, AResumeBringsBackGradientsFreezingAndModes) {
  const auto make = [] { return Sequential{Linear(1, 1), Dropout(), Linear(1, 1)}; };
  Sequential net = make();
  const Tensor bare = variable({1});
  SGD sgd({net.at<Linear>(2).bias, bare});
  net.at(0).freeze();
  net.at(1).eval();
  sum(3 * bare + 2 * net.at<Linear>(2).bias).backward();
  save_checkpoint(path("run"), {{"net", net}, {"sgd", sgd}});

  Sequential other = make();
  const Tensor other_bare = tensor({0.0});
  SGD other_sgd({other.at<Linear>(2).bias, other_bare});
  sum(other(ones({1}))).backward();
  other.at(2).freeze();
  other.eval();
  load_checkpoint(path("run"), {{"sgd", other_sgd}, {"net", other}});
  EXPECT_TRUE(has_values(cat({other_bare.grad(), other.at<Linear>(2).bias.grad()}), {3, 2}));
  EXPECT_FALSE(other.at<Linear>(2).weight.grad().defined());
  EXPECT_TRUE(other_bare.requires_grad() && other.at<Linear>(2).weight.requires_grad());
  EXPECT_FALSE(other.at<Linear>(0).weight.requires_grad());
  EXPECT_TRUE(other.is_training() && !other.at(1).is_training());
}

TEST_F(CheckpointFile, AFileOfModulesAloneNeverSwitchesTrainingBackOn) {
  Sequential net{Linear(1, 1), Dropout()};
  save_checkpoint(path("model"), {{"net", net}});
  net.freeze();
  net.eval();
  load_checkpoint(path("model"), {{"net", net}});
  EXPECT_FALSE(net.at(1).is_training() || net.at<Linear>(0).weight.requires_grad());
}

TEST_F(CheckpointFile, ALoadThatFailsSaysWhyAndChangesNothing) {
  Session other;
  other.train(2);
  const std::string good = saved(other);
  Session wider(4);
  Session session;
  session.train(1);
  const std::string before = bytes_of(session);
  const auto refuses = [&](const std::string& file, ErrorCode code, const char* cause) {
    EXPECT_TRUE(
        fails([&] { load_checkpoint(file, session.parts()); }, code, "load_checkpoint", cause));
    EXPECT_TRUE(bytes_of(session) == before) << cause;
  };
  const auto edited = [&](const std::function<void(NamedTensors&, SafetensorsOptions&)>& edit) {
    NamedTensors tensors = load_safetensors(good);
    SafetensorsOptions options{load_safetensors_metadata(good)};
    edit(tensors, options);
    save_safetensors(path("edited.safetensors"), tensors, options);
    return path("edited.safetensors");
  };
  using enum ErrorCode;
  refuses(saved(wider, "wider.safetensors"), kShape,
          "\"net.0.weight\" has shape [4, 2], but [3, 2]");
  refuses(write("cut.safetensors", read(good).substr(0, read(good).size() - 1)), kFile,
          "truncated");
  refuses(edited([](auto& t, auto&) { t.erase("net.3.bias"); }), kInvalidArgument,
          "missing \"net.3.bias\"");
  refuses(edited([](auto& t, auto&) { t.erase("schedule.base_lr.0"); }), kInvalidArgument,
          "missing \"schedule.base_lr.0\"");
  refuses(edited([](auto& t, auto&) { t["adam.spare"] = ones({}); }), kInvalidArgument,
          "unexpected \"adam.spare\"");
  refuses(edited([](auto& t, auto&) { t["sgd.state.0.buffers"].fill_(2); }), kInvalidArgument,
          "must be 0 to 1");
  refuses(edited([](auto& t, auto&) { t["sgd.groups"].fill_(1); }), kShape,
          "1 groups, but there are 2");
  refuses(edited([](auto&, auto& o) { o.metadata["twingrad.checkpoint"] = "3"; }), kFile,
          "version 3, which is newer");
  refuses(edited([](auto&, auto& o) { o.metadata.clear(); }), kFile, "not a checkpoint");
  EXPECT_FAILS(load_checkpoint(good, {{"model", session.net}}), kFile, "load_checkpoint",
               "no part \"model\"");
  EXPECT_FAILS(load_checkpoint(good, {{"net", std::as_const(session.net)}}), kNotWritable,
               "load_checkpoint", "const");
  AdamW decoupled(session.net.at(0).parameters());
  EXPECT_FAILS(load_checkpoint(good, {{"adam", decoupled}}), kInvalidArgument, "load_checkpoint",
               "not that of AdamW");
}

// A limit on the size of files stops a write halfway: by a signal that kills the process or, if
// that is ignored, by an error, as on a full disk.
TEST_F(CheckpointFile, ASaveThatIsKilledOrRunsOutOfSpaceLeavesTheLastOneWhole) {
  Session session;
  const std::string file = saved(session);
  const std::string before = read(file);
  session.train(1);
  const auto save_within_limit = [&](void (*on_signal)(int)) {
    const rlimit size{before.size() / 2, before.size() / 2};
    setrlimit(RLIMIT_FSIZE, &size);
    std::signal(SIGXFSZ, on_signal);
    _exit(fails([&] { saved(session); }, ErrorCode::kFile, "save_checkpoint", "cannot write") ? 0
                                                                                              : 1);
  };
  const ThreadsGuard one_thread(1);
  EXPECT_EXIT(save_within_limit(SIG_IGN), testing::ExitedWithCode(0), "");
  EXPECT_EQ(file_count(), 1);
  EXPECT_EXIT(save_within_limit([](int) { raise(SIGKILL); }), testing::KilledBySignal(SIGKILL), "");
  EXPECT_TRUE(read(file) == before);
}

// Every later release must pass this with the file unchanged.
TEST_F(CheckpointFile, OpensFormatVersion1) {
  const std::string file = "data/checkpoint_v1.safetensors";
  Session session;
  const CheckpointInfo info = load_checkpoint(file, session.parts());
  EXPECT_EQ(info.step, 3);
  EXPECT_EQ(info.metadata.at("note"), "kept");
  EXPECT_EQ(session.schedule.steps(), 3);
  EXPECT_TRUE(is_close(session.net.at<Linear>(0).weight, load_safetensors(file, "net.0.weight")));
  // What the run that wrote the file had after one more step, to the rounding of another machine.
  session.train(1);
  EXPECT_TRUE(has_values(session.net.at<Linear>(0).weight,
                         {0.977499, 0.944019, -0.274612, -1.030831, 0.114276, -0.406506}, 0, 1e-4));
}

// The same holds for this file, which was written with gradients pending and a bias frozen.
TEST_F(CheckpointFile, OpensFormatVersion2) {
  const std::string file = "data/checkpoint_v2.safetensors";
  Session session;
  EXPECT_EQ(load_checkpoint(file, session.parts()).step, 3);
  EXPECT_FALSE(session.net.is_training());
  EXPECT_FALSE(session.net.at<Linear>(0).bias.requires_grad());
  EXPECT_TRUE(
      is_close(session.net.at<Linear>(0).weight.grad(), load_safetensors(file, ".adam.0.grad")));
  save_checkpoint(path("again"), session.parts(), {.step = 3});
  const NamedTensors again = load_safetensors(path("again"));
  for (const auto& [name, stored] : load_safetensors(file))
    EXPECT_TRUE(is_close(again.at(name), stored)) << name;
}

}  // namespace
}  // namespace twingrad
