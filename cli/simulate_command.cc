#include "cli/commands.h"
#include "cli/input.h"
#include "cli/output.h"
#include "common/base/text.h"
#include "common/io/files.h"
#include "controlplane/providers/process.h"
#include "controlplane/simulator/report.h"

namespace nimbus::cli {
namespace {

constexpr size_t kMaxCovers = 16;

Result<std::vector<Duration>> ReadCovers(const std::string& list) {
  std::vector<Duration> covers;
  if (list.empty()) return covers;
  for (const std::string_view text : Split(list, ',')) {
    TRY_ASSIGN(const std::optional<Duration> cover, ReadDuration("--cover", std::string(Trim(text))));
    if (cover) covers.push_back(*cover);
  }
  if (covers.size() > kMaxCovers) return Fail(Error::kInvalid, "--cover: give at most {} values", kMaxCovers);
  return covers;
}

}  // namespace

Result<int> Simulate(const Arguments& arguments) {
  TRY_ASSIGN(const simulator::Scenario scenario,
             simulator::LoadScenario(arguments.file, Installed("share/nimbus/scenarios")));
  TRY_ASSIGN(const std::vector<Duration> covers, ReadCovers(arguments.covers));
  TRY_ASSIGN(const simulator::Comparison comparison, simulator::Compare(scenario, arguments.seed, covers));
  if (!arguments.destination.empty()) TRY(WriteFile(arguments.destination, ToHtml(comparison), 0644));
  if (arguments.json) {
    PrintJson(ToJsonText(comparison));
  } else {
    Print(
        Printable(Trim(fmt::format("{}, seed {}. {}", scenario.name, arguments.seed, scenario.description))) +
        "\n\n" + FormatTable(ToTable(comparison)));
    if (!covers.empty()) Print("\n" + FormatTable(ToCoverTable(comparison)));
  }
  return 0;
}

}  // namespace nimbus::cli
