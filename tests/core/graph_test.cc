#include <gtest/gtest.h>

#include <set>

#include "core/exec/runtime.h"
#include "core/graph/dot.h"
#include "core/graph/hash.h"
#include "core/graph/verifier.h"
#include "core/plan/plan.h"
#include "core/schema/schema.h"
#include "core/storage/local_storage.h"
#include "tests/support/status_matchers.h"

namespace feedline::engine {
namespace {

using feedline::testing::FailsWith;

absl::StatusOr<OpGraph> Build(const std::vector<OpDef>& defs, const std::vector<Edge>& outputs) {
  OpGraph::Builder builder;
  for (const OpDef& def : defs) builder.Add(def);
  for (const Edge& output : outputs) builder.AddOutput(output);
  return std::move(builder).Build();
}

// The last operator is the output.
absl::StatusOr<VerifiedGraph> Check(const std::vector<OpDef>& defs) {
  static const LocalStorage files;
  static Runtime& runtime = *new Runtime(0, 0);
  FEEDLINE_ASSIGN(const OpGraph graph, Build(defs, {{defs.back().name}}));
  return Verify(graph, {0, runtime.AccessTo(files), "/"});
}

OpDef Image() {
  return {.name = "image",
          .type = "random.uniform",
          .arguments = {
              {"shape", Ints{8, 6, 3}}, {"range", Ints{0, 256}}, {"dtype", Strings{"uint8"}}}};
}

OpDef After(const std::string& input, const std::string& name, const std::string& type,
            std::vector<std::pair<std::string, Value>> arguments = {}) {
  return {.name = name, .type = type, .inputs = {{input}}, .arguments = std::move(arguments)};
}

TEST(OpGraph, PutsProducersFirstAndSharesDataNodes) {
  const OpGraph graph =
      *Build({{.name = "c", .inputs = {{"a"}, {"b"}}}, After("a", "b", ""), {"a"}}, {{"c"}, {"a"}});
  std::string order;
  for (const auto& node : graph.operators()) order += node.def.name;
  EXPECT_EQ(order, "abc");
  EXPECT_EQ(graph.data().size(), 3);
  EXPECT_EQ(graph.outputs()[1], graph.operators()[1].inputs[0]);
}

TEST(OpGraph, RefusesMalformedGraphs) {
  EXPECT_THAT(Build({After("b", "a", ""), After("a", "b", "")}, {{"a"}}), FailsWith("cycle"));
  EXPECT_THAT(Build({After("a", "a", "")}, {{"a"}}), FailsWith("cycle"));
  EXPECT_THAT(Build({After("x", "a", "")}, {{"a"}}), FailsWith("no operator named \"x\""));
  EXPECT_THAT(Build({{"a"}}, {{"x"}}), FailsWith("output 0: there is no operator named \"x\""));
  EXPECT_THAT(Build({{"a"}, {"a"}}, {{"a"}}), FailsWith("same name"));
  EXPECT_THAT(Build({{"a"}}, {}), FailsWith("outputs, got 0"));
}

TEST(HashGraph, IgnoresNamesOrderAndWhatIsPruned) {
  const auto hash = [](const std::vector<OpDef>& defs) { return HashGraph(*Check(defs)).whole; };
  OpDef renamed = Image();
  renamed.name = "picture";
  const OpDef cast = After("image", "a", "cast", {{"dtype", Strings{"float32"}}});
  EXPECT_EQ(hash({Image(), cast}),
            hash({After("picture", "unused", "cast", {{"dtype", Strings{"int8"}}}), renamed,
                  After("picture", "b", "cast", {{"dtype", Strings{"float32"}}})}));

  OpDef other_draws = Image();
  other_draws.ordinal = 1;
  const std::set<Digest> distinct = {
      hash({Image()}), hash({other_draws}), hash({Image(), cast}), hash({other_draws, cast}),
      hash({Image(), After("image", "a", "cast", {{"dtype", Strings{"int32"}}})})};
  EXPECT_EQ(distinct.size(), 5);
}

TEST(Dot, KeepsNamesAsText) {
  const std::string name = "a\"]; \\N\n&lt;";
  EXPECT_THAT(ToDot(*Build({{name, "t"}}, {{name}})),
              ::testing::HasSubstr(R"([label="a\"]; \\N\\n&amp;lt;\nt"];)"));
}

TEST(Verifier, InfersTypeShapeAndLayout) {
  const VerifiedGraph graph =
      *Check({Image(), After("image", "r", "resize", {{"resize_x", Ints{4}}}),
              After("r", "n", "crop_mirror_normalize", {{"dtype", Strings{"float16"}}})});
  const TensorSpec& spec = graph.data[graph.outputs[0]].spec;
  EXPECT_EQ(spec.dtype, DType::kFloat16);
  EXPECT_EQ(spec.shape, (Shape{3, kVaries, 4}));
  EXPECT_EQ(spec.layout, "CHW");
}

TEST(Verifier, NamesTheOperatorAndArgumentAtFault) {
  const absl::Status status =
      Check({Image(), After("image", "r", "resize", {{"sise", Ints{4}}})}).status();
  EXPECT_THAT(status, FailsWith("operator \"r\" (resize): argument \"sise\": no such argument; "
                                "did you mean \"size\"?"));
  EXPECT_EQ(OperatorOf(status), "r");
  EXPECT_EQ(ArgumentOf(status), "sise");
}

TEST(Verifier, ChecksSignatures) {
  EXPECT_THAT(Check({{"a", "rezise"}}), FailsWith("did you mean \"resize\""));
  EXPECT_THAT(Check({{"a", "flip"}}), FailsWith("takes 1 input, got 0"));
  EXPECT_THAT(Check({Image(), After("image", "c", "cast")}), FailsWith("\"dtype\": is required"));
  EXPECT_THAT(Check({Image(), {.name = "f", .type = "flip", .inputs = {{"image", 1}}}}),
              FailsWith("has 1 output"));
}

TEST(Verifier, ChecksWhereEachInputLives) {
  const OpDef upload = After("image", "up", "to_gpu");
  const auto flip = [](const std::string& input, Stage stage) {
    return OpDef{.name = "f", .type = "flip", .stage = stage, .inputs = {{input}}};
  };
  EXPECT_THAT(Check({Image(), flip("image", Stage::kGpu)}), FailsWith(".gpu()"));
  EXPECT_THAT(Check({Image(), upload, flip("up", Stage::kCpu)}), FailsWith(".cpu()"));
  EXPECT_THAT(Check({Image(), flip("image", Stage::kMixed)}), FailsWith("cannot run on"));
  OpDef with_argument = flip("up", Stage::kUnspecified);
  EXPECT_EQ(Check({Image(), upload, with_argument})->operators.back().stage, Stage::kGpu);
  with_argument.argument_inputs = {{"vertical", {"up"}}};
  EXPECT_THAT(Check({Image(), upload, with_argument}), FailsWith("\"vertical\": is on the GPU"));
}

TEST(Verifier, PrunesWhatNothingNeedsUnlessPreserved) {
  OpDef unused{.name = "r", .type = "readers.file", .arguments = {{"file_root", Strings{"/none"}}}};
  EXPECT_EQ(Check({unused, Image()})->operators.size(), 1);
  unused.arguments.emplace_back("preserve", Ints{1});
  EXPECT_THAT(Check({unused, Image()}), FailsWith("/none"));
}

TEST(Arg, ConvertsOnlyWithoutLoss) {
  EXPECT_EQ(*Arg::Int("n").Coerce(Floats{3.0}), Value(Ints{3}));
  EXPECT_EQ(*Arg::Int("n").Coerce(Untyped{{"9007199254740993"}}), Value(Ints{9007199254740993}));
  EXPECT_EQ(*Arg::String("s").Coerce(Untyped{{"007"}}), Value(Strings{"007"}));
  EXPECT_EQ(*Arg::Bool("b").Coerce(Untyped{{"True"}}), Value(Ints{1}));
  EXPECT_THAT(Arg::Int("n").Coerce(Floats{3.5}), FailsWith("expected an integer, got 3.5"));
  EXPECT_THAT(Arg::Int("n").Coerce(Floats{1e300}), FailsWith("too large"));
  EXPECT_THAT(Arg::Int("n").Coerce(Ints{1, 2}), FailsWith("got 2 values"));
  EXPECT_THAT(Arg::Float("x").Coerce(Floats{NAN}), FailsWith("expected a number"));
  EXPECT_THAT(Arg::String("s").Coerce(Ints{1}), FailsWith("expected a string"));
  EXPECT_THAT(Arg::Word("w", {"a", "b"}, "").Coerce(Strings{"c"}), FailsWith("one of a, b"));
}

TEST(Lowering, RunsALongChainInTwoRegisters) {
  std::vector<OpDef> defs = {Image()};
  for (int i = 0; i < 10'000; ++i)
    defs.push_back(After(defs.back().name, std::to_string(i), "flip"));
  const Plan plan = Lower(*Check(defs));
  EXPECT_EQ(plan.passes.size(), 1);
  EXPECT_EQ(plan.registers, 2);
  ASSERT_EQ(plan.columns.size(), 1);
  EXPECT_TRUE(plan.columns[0].in_slot);
}

TEST(Verifier, MergesEqualOperatorsButNeverRandomOnes) {
  OpDef twin = Image();
  twin.name = "twin";
  const auto count = [&](const std::string& input, int64_t vertical) {
    return Check({Image(),
                  twin,
                  After("image", "a", "flip", {{"vertical", Ints{0}}}),
                  After(input, "b", "flip", {{"vertical", Floats{static_cast<double>(vertical)}}}),
                  {.name = "sum", .type = "math.add", .inputs = {{"a"}, {"b"}}}})
        ->operators.size();
  };
  EXPECT_EQ(count("image", 0), 3);
  EXPECT_EQ(count("image", 1), 4);
  EXPECT_EQ(count("twin", 0), 5);
}

TEST(Verifier, KeepsAnOperatorThatItsSchemaPreserves) {
  Schema schema = **FindSchema("random.normal");
  std::erase_if(schema.args, [](const Arg& arg) { return arg.name == "preserve"; });
  schema.name = "test.logger";
  schema.preserve = true;
  Register(schema);
  EXPECT_EQ(Check({{"log", "test.logger"}, Image()})->operators.size(), 2);
}

TEST(Verifier, KeepsBranchesApart) {
  const OpDef coin{"coin", "random.coin_flip"};
  const auto on_coin = [](const char* name, const char* type, std::vector<Edge> inputs) {
    return OpDef{.name = name,
                 .type = type,
                 .inputs = std::move(inputs),
                 .argument_inputs = {{"predicate", {"coin"}}}};
  };
  const OpDef split = on_coin("split", "conditional.split", {{"image"}});
  const auto after_split = [&](const OpDef& last) { return Check({Image(), coin, split, last}); };
  EXPECT_TRUE(after_split(on_coin("m", "conditional.merge", {{"split", 0}, {"image"}})).ok());
  EXPECT_THAT(after_split(on_coin("m", "conditional.merge", {{"split", 1}, {"split", 0}})),
              FailsWith("different branches"));
  EXPECT_THAT(
      after_split({.name = "s", .type = "math.add", .inputs = {{"split", 0}, {"split", 1}}}),
      FailsWith("different branches"));
  EXPECT_THAT(after_split(After("split", "f", "flip")), FailsWith("only one branch"));
  EXPECT_THAT(after_split(After("image", "s", "conditional.split", {{"predicate", Ints{1}}})),
              FailsWith("must be an operator's output"));
}

TEST(OpGraph, RefusesMoreOperatorsThanItsLimit) {
  EXPECT_THAT(Build(std::vector<OpDef>(100'001), {{"a"}}), FailsWith("the limit is 100000"));
}

TEST(Lowering, FusesAnExpressionWithItsConstantsIntoOneOperator) {
  const auto math = [](const char* name, const std::string& function, std::vector<Edge> inputs) {
    return OpDef{.name = name, .type = "math." + function, .inputs = std::move(inputs)};
  };
  const OpDef half{
      .name = "half", .type = "constant", .arguments = {{"fdata", Floats{0.5}}, {"shape", Ints{}}}};
  for (const char* source : {"image", "up"}) {
    const Plan plan = Lower(*Check(
        {Image(), After("image", "up", "to_gpu"), half, math("t", "multiply", {{source}, {"half"}}),
         math("u", "multiply", {{"t"}, {"t"}}), math("v", "clamp", {{"u"}, {"half"}, {"t"}}),
         After("v", "out", "cast", {{"dtype", Strings{"uint8"}}})}));
    EXPECT_EQ(plan.operators.back().inputs.size(), 1);
    EXPECT_EQ(plan.operators.rbegin()[1].name, source);
    EXPECT_EQ(plan.operators.size(), source == std::string("up") ? 3 : 2);
  }
}

TEST(Lowering, LeavesTheVerifiedGraphAsItWas) {
  const VerifiedGraph graph =
      *Check({Image(), After("image", "a", "math.negate"), After("a", "b", "math.negate")});
  const Digest before = HashGraph(graph).whole;
  EXPECT_EQ(Lower(graph).operators.size(), 2);
  EXPECT_EQ(graph.operators.size(), 3);
  EXPECT_EQ(HashGraph(graph).whole, before);
}

TEST(Lowering, StartsAPassWhereDataChangesSides) {
  const Plan plan = Lower(*Check({Image(), After("image", "a", "to_gpu"), After("a", "b", "flip"),
                                  After("b", "c", "to_cpu"), After("c", "d", "flip")}));
  ASSERT_EQ(plan.passes.size(), 3);
  EXPECT_EQ(plan.passes[1].operators, (std::vector<int>{1, 2, 3}));
  EXPECT_EQ(plan.passes[1].kind, Plan::Pass::Kind::kDevice);
  EXPECT_EQ(plan.passes[2].kind, Plan::Pass::Kind::kHost);
}

}  // namespace
}  // namespace feedline::engine
