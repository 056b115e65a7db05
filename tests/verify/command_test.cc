#include <thread>

#include "tests/verify/command.h"

#include <nlohmann/json.hpp>

#include "twingrad/autograd/op/op.h"

namespace twingrad {
namespace {

using Command = InFolder;
using testing::AllOf;
using testing::HasSubstr;

nlohmann::json json_from(const std::vector<std::string>& words) {
  return nlohmann::json::parse(command(words).out);
}

TEST_F(Command, EachHasHelpAndRefusesBadUsage) {
  for (const char* name : {"verify", "check", "eval", "explain", "ops"}) {
    EXPECT_THAT(command({name, "--help"}).out, HasSubstr(std::string("usage: twingrad ") + name));
    EXPECT_TRUE(is_refused({name, "--nonsense"}, "unknown flag"));
  }
  EXPECT_TRUE(is_refused({}, "usage"));
  EXPECT_TRUE(is_refused({"verfy"}, "did you mean verify?"));
  EXPECT_TRUE(is_refused({"verify", "--order", "0"}, "1 to 8"));
  EXPECT_TRUE(is_refused({"verify", "erf", "--dtype=complex64"}, "erf takes"));
  EXPECT_TRUE(is_refused({"eval", "1", "2"}, "one PROGRAM"));
  EXPECT_TRUE(is_refused({"eval", "1", "--in"}, "needs"));
}

TEST_F(Command, ReadsEveryKindOfInput) {
  const Outcome outcome =
      command({"eval", "-sum(layer.weight) + s + sum(index_select(a, 0, i)) * c", "--in",
               "data/mixed.safetensors", "--in=s=data/mixed.safetensors:step", "--in",
               "a=data/int8.npy", "i=int64:[2]", "c=2"});
  EXPECT_EQ(outcome.out + outcome.err, "tensor(253.25, float64)\n");
  for (const auto& [spec, cause] : std::vector<std::pair<std::string, std::string>>{
           {"x=a.csv", "unknown extension .csv"},
           {"x=data/pickled.npy", "data/pickled.npy: it holds pickled"},
           {"x=" + write("short.npy", read("data/float32.npy").substr(0, 130)), "truncated"},
           {"x=data/mixed.safetensors", "name one"},
           {"data/int8.npy", "NAME=VALUE"},
           {"x=[1,[2]]", "nested lists"},
           {"x=[1,", "never closed"},
           {"x=int32:[1.5]", "does not fit int32"},
           {"x=int8:[1]", "unknown dtype"}}) {
    EXPECT_TRUE(is_refused({"eval", "x", "--in", spec}, cause)) << spec;
  }
  EXPECT_TRUE(is_refused({"eval", "x", "--in", "x=1", "--in", "x=2"}, "twice"));
}

TEST_F(Command, EvalWritesAllItsOutputsOrNone) {
  const std::string both = path("b.safetensors");
  const std::string program = "a = arange(3); z = complex(1, 2); n = 5";
  EXPECT_EQ(
      command({"eval", program, "--out", "a=" + path("a.npy"), "a=" + both, "n=" + both + ":count"})
          .status,
      0);
  EXPECT_TRUE(has_values(load_npy(path("a.npy")), {0, 1, 2}));
  EXPECT_TRUE(has_values(load_safetensors(both, "count"), {5}));

  const std::string first = "n=" + path("a.npy");
  EXPECT_TRUE(
      is_refused({"eval", program, "--out", first, "z=" + path("z.safetensors")}, "complex128"));
  EXPECT_TRUE(
      is_refused({"eval", program, "--out", first, "a=" + path("no/a.npy")}, "No such file"));
  EXPECT_TRUE(is_refused({"eval", program, "--out", first, "q=" + both}, "no such name"));
  EXPECT_TRUE(is_refused({"eval", program, "--out", "a=" + path("a.txt")}, "expected a .npy"));
  EXPECT_TRUE(has_values(load_npy(path("a.npy")), {0, 1, 2}));
  EXPECT_EQ(file_count(), 2);
}

TEST_F(Command, AnOutputKeepsTheOtherTensorsOfItsFileAsTheyWereStored) {
  const std::string file = write("f.safetensors", read("data/mixed.safetensors"));
  EXPECT_EQ(command({"eval", "y = step + 1; mask = y", "--in", file, "--out", "y=" + file,
                     "mask=" + file})
                .status,
            0);
  NamedTensors all = load_safetensors(file);
  EXPECT_TRUE(has_values(stack({all.at("y"), all.at("mask")}), {8, 8}));
  for (const auto& [name, x] : load_safetensors("data/mixed.safetensors"))
    EXPECT_TRUE(name == "mask" || to_string(all.at(name)) == to_string(x)) << name;
  EXPECT_THAT(read(file), testing::HasSubstr("\"U8\""));
  EXPECT_EQ(load_safetensors_metadata(file).at("format"), "pt");
}

TEST_F(Command, AProgramCanNameTheWeightsOfASequential) {
  const std::string file = path("net.safetensors");
  save_safetensors(file, {{"0.weight", tensor(2.0)}, {"1.0.scale", tensor(5.0)}});
  const std::string program = "y = 0.weight * 1.0.scale-1 + 1.e2 + 2.bias";
  EXPECT_EQ(command({"eval", program, "--in", file, "2.bias=0.5", "--out", "y=" + file}).status, 0);
  EXPECT_TRUE(has_values(load_safetensors(file, "y"), {109.5}));
  EXPECT_TRUE(is_refused({"eval", "x", "--in", "x=model.pt"}, "torch.load"));
}

TEST_F(Command, CheckGivesEachVerdictItsStatus) {
  EXPECT_EQ(
      command({"check", "cumprod(x, 0) / y", "--in", "x=[0,0,2]", "y=3", "--order", "3"}).status,
      0);
  EXPECT_EQ(command({"check", "relu(x)", "--in", "x=[1,0]"}).status, 3);
  EXPECT_EQ(command({"check", "x * detach(w)", "--in", "x=[1]", "w=[2]", "--wrt", "x"}).status, 0);
  const std::vector<std::string> wrong = {"check", "x * detach(w)", "--json",
                                          "--in",  "x=[1]",         "w=[2]"};
  EXPECT_EQ(command(wrong).status, 1);
  EXPECT_EQ(json_from(wrong)["finding"]["input"], "w");
  EXPECT_TRUE(is_refused({"check", "x", "--in", "x=[1]", "--wrt", "y"}, "no such input"));
}

TEST_F(Command, CheckJudgesClaims) {
  const auto judge = [](const std::string& claim, const std::string& second_cotangent) {
    return command({"check", "x * x, sum(x)", "--in", "x=float32:[1,2]", "--claim", claim,
                    "--grad-output", "[1,10]", "--grad-output", second_cotangent});
  };
  save_npy(path("dx.npy"), tensor({2.0F, 40.0F}));
  EXPECT_EQ(judge("x=" + path("dx.npy"), "None").status, 0);
  const Outcome wrong = judge("x=[3,41.5]", "1");
  EXPECT_EQ(wrong.status, 1);
  EXPECT_THAT(wrong.out, AllOf(HasSubstr("x: fail, 1 of 2"), HasSubstr("[1]"), HasSubstr("41.5")));
  EXPECT_EQ(
      json_from({"check", "sum(x)", "--in", "x=[5]", "--claim", "x=[1]", "--json"})["verdict"],
      "pass");
  EXPECT_TRUE(is_refused({"check", "x", "--in", "x=[1,2]", "--claim", "x=[1,1]"}, "--grad-output"));
  EXPECT_TRUE(
      is_refused({"check", "sum(x)", "--in", "x=[1,2]", "--claim", "x=[1]"}, "has shape [2]"));
}

TEST_F(Command, VerifyAndOpsComeFromTheTable) {
  const Outcome outcome =
      command({"verify", "div", "cumprod", "--order", "3", "--dtype", "float32"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("kernel vs composite"), HasSubstr("2 passed, 0 failed")));
  EXPECT_EQ(json_from({"verify", "--order", "1", "--json"})["ops"].size(),
            detail::op_table().size());
  EXPECT_EQ(json_from({"ops", "--json"})["ops"].size(), detail::op_table().size() + 7);
  EXPECT_THAT(command({"ops"}).out,
              HasSubstr("cumprod(x, dim, exclusive=False, reverse=False, dtype=None)"));
}

TEST_F(Command, ExplainShowsBothPassesWithSavedBytes) {
  std::vector<std::string> words = {"explain", "y = cumprod(x, 0); sum(y)", "--in", "x=[3,0,5,2]"};
  EXPECT_THAT(command(words).out,
              AllOf(HasSubstr("y = cumprod(x)"), HasSubstr("saves x (32 bytes)"),
                    HasSubstr("cumprod_grad("), HasSubstr("gradient for x")));
  words.insert(words.end(), {"--backward", "composite", "--dot"});
  EXPECT_THAT(command(words).out, AllOf(testing::StartsWith("digraph"), HasSubstr("chain_scan("),
                                        testing::Not(HasSubstr("cumprod_grad("))));
}

TEST_F(Command, ReadsPackedFilesAndWritesNone) {
  if (!kHasZip) GTEST_SKIP() << "built without libzip";
  EXPECT_THAT(command({"eval", "y = arr_0 + sum(w) + 0 * sum(a)", "--in", "data/compressed.npz",
                       "--in", "w=data/stored.npz:0.weight", "--in", "a=data/scipy_array.mtx.gz"})
                  .out,
              HasSubstr("10.75"));
  for (const char* file : {"y.npz", "y.mtx.gz"})
    EXPECT_TRUE(is_refused({"eval", "y = ones([1])", "--out", "y=" + path(file)}, "cannot write"));
}

TEST_F(Command, OutputsThatRaceForOneFileAllArrive) {
  std::vector<std::thread> writers;
  for (const std::string name : {"a", "b", "c", "d"}) {
    writers.emplace_back([name, file = path("all.safetensors")] {
      EXPECT_EQ(command({"eval", name + " = ones([100000])", "--out", name + "=" + file}).status,
                0);
    });
  }
  for (std::thread& writer : writers) writer.join();
  EXPECT_EQ(load_safetensors(path("all.safetensors")).size(), 4U);
}

}  // namespace
}  // namespace twingrad
