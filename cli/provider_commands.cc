// Commands that examine providers, with no server.
#include <algorithm>

#include "cli/input.h"
#include "cli/output.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "controlplane/conformance/suite.h"
#include "controlplane/providers/janitor.h"

namespace nimbus::cli {

Result<int> Conformance(const Arguments& arguments) {
  ProgressLine line;
  TRY_ASSIGN(const conformance::Report report,
             conformance::RunSuite(OwnProvider(arguments), [&](const std::string& text) {
               if (isatty(STDERR_FILENO) != 0) line.Show(text);
             }));
  const auto passed = std::ranges::count(report, "", &conformance::Finding::failure);
  Table table = {{"AREA", "CHECK", "SECURITY", "RESULT"}};
  for (const conformance::Finding& finding : report) {
    table.push_back({finding.area, finding.claim, finding.security ? "yes" : "no",
                     finding.failure.empty() ? "pass" : "FAIL: " + finding.failure});
  }
  if (arguments.json) {
    PrintJson(conformance::EncodeReport(report));
  } else {
    Print(fmt::format("{}\n{} of {} checks passed\n", FormatTable(table), passed, report.size()));
  }
  return passed == std::ssize(report) ? 0 : 1;
}

// Asked about none, it tries each kind, and one that works is enough.
Result<int> Doctor(const Arguments& arguments) {
  const std::vector<std::string> specs = arguments.providers.empty()
                                             ? std::vector<std::string>{"local", "docker", "kubernetes"}
                                             : arguments.providers;
  Table table = {{"PROVIDER", "CAN RUN", "DETAIL"}};
  Json json = Json::array();
  size_t working = 0;
  for (const std::string& spec : specs) {
    ProviderOptions options = OwnProvider(arguments);
    options.spec = spec;
    const Result<std::string> finding =
        MakeProvider(options).and_then([](const auto& provider) { return provider->Diagnose(); });
    const std::string& detail = finding ? *finding : finding.error().message;
    working += finding ? 1 : 0;
    table.push_back({spec, finding ? "yes" : "no", detail});
    json.push_back({{"provider", spec}, {"canRun", finding.has_value()}, {"detail", detail}});
  }
  if (arguments.json) {
    PrintJson(DumpJson({{"providers", json}}));
  } else {
    Print(FormatTable(table));
  }
  return working >= std::max<size_t>(arguments.providers.size(), 1) ? 0 : 1;
}

Result<int> CleanUp(const Arguments& arguments) {
  return Janitor::Run(arguments.server.provider.spec).map([] { return 0; });
}

}  // namespace nimbus::cli
