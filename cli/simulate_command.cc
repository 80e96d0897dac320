#include "cli/commands.h"
#include "cli/output.h"
#include "common/base/text.h"
#include "common/io/files.h"
#include "controlplane/providers/process.h"
#include "controlplane/simulator/report.h"

namespace nimbus::cli {

Result<int> Simulate(const Arguments& arguments) {
  TRY_ASSIGN(const simulator::Scenario scenario,
             simulator::LoadScenario(arguments.file, Installed("share/nimbus/scenarios")));
  const simulator::Comparison comparison = simulator::Compare(scenario, arguments.seed);
  if (!arguments.destination.empty()) TRY(WriteFile(arguments.destination, ToHtml(comparison), 0644));
  if (arguments.json) {
    PrintJson(ToJsonText(comparison));
  } else {
    Print(
        Printable(Trim(fmt::format("{}, seed {}. {}", scenario.name, arguments.seed, scenario.description))) +
        "\n\n" + FormatTable(ToTable(comparison)));
  }
  return 0;
}

}  // namespace nimbus::cli
