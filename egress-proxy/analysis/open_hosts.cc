#include "egress-proxy/analysis/open_hosts.h"

#include "common/base/text.h"

namespace nimbus::egress {
namespace {

// No such list is complete. A leading dot stands for the domain and every name below it.
constexpr std::string_view kUploadHosts =
    // Code and packages.
    ".github.com .gitlab.com .bitbucket.org .codeberg.org .sourceforge.net .huggingface.co .npmjs.org "
    ".yarnpkg.com upload.pypi.org test.pypi.org crates.io rubygems.org .nuget.org .docker.io ghcr.io quay.io "
    // Storage where the path names the bucket, and file sharing.
    "s3.amazonaws.com storage.googleapis.com www.googleapis.com drive.google.com docs.google.com "
    "script.google.com graph.microsoft.com .dropbox.com .dropboxapi.com .box.com .mega.nz .imgur.com "
    "transfer.sh file.io 0x0.st .gofile.io "
    // Pastes, request collectors and messages.
    ".pastebin.com .paste.rs .dpaste.com .webhook.site .requestbin.com .pipedream.net hooks.zapier.com "
    "slack.com hooks.slack.com .discord.com .discordapp.com api.telegram.org ntfy.sh api.notion.com "
    ".sentry.io "
    // Model APIs keep files for whichever account's key is shown.
    "api.openai.com api.anthropic.com generativelanguage.googleapis.com";

// Shared hosting that older copies of the Public Suffix List lack.
constexpr std::string_view kFurtherSuffixes =
    "\nblob.core.windows.net\nngrok-free.app\nngrok-free.dev\nr2.dev";

bool IsBelow(std::string_view name, std::string_view domain) {
  return name.size() > domain.size() && name.ends_with(domain) &&
         name[name.size() - domain.size() - 1] == '.';
}

}  // namespace

OpenHosts::OpenHosts(std::string_view suffix_list) {
  const std::string rules = std::string(suffix_list).append(kFurtherSuffixes);
  for (const std::string_view line : Split(rules, '\n')) {
    const std::string_view rule = Trim(line);
    const bool wildcard = rule.starts_with("*.");
    const Result<HostName> suffix = HostName::Parse(rule.substr(wildcard ? 2 : 0));
    if (!suffix) continue;  // A comment or an exception.
    if (wildcard) suffixes_["*." + suffix->text()] = suffix->text();
    suffixes_[suffix->text()] = suffix->text();
    for (auto above = Cut(suffix->text(), '.').second; !above.empty(); above = Cut(above, '.').second) {
      suffixes_.emplace(above, suffix->text());
    }
  }
}

std::optional<std::string> OpenHosts::SharedSuffix(const HostPattern& pattern) const {
  if (!pattern.wildcard) return std::nullopt;
  const std::string& domain = pattern.host.text();
  if (const auto found = suffixes_.find(domain); found != suffixes_.end()) return found->second;
  return suffixes_.contains("*." + std::string(Cut(domain, '.').second)) ? std::optional(domain)
                                                                         : std::nullopt;
}

std::optional<std::string> OpenHosts::UploadHost(const HostPattern& pattern) {
  static const std::vector<std::string_view> hosts = Split(kUploadHosts, ' ');
  const std::string& name = pattern.host.text();
  if (!pattern.wildcard && name.starts_with("s3.") && IsBelow(name, "amazonaws.com"))
    return name;  // Any region.
  for (const std::string_view entry : hosts) {
    const bool whole_domain = entry.starts_with('.');
    const std::string_view host = entry.substr(whole_domain ? 1 : 0);
    if (whole_domain && (name == host || IsBelow(name, host))) return name;
    if (pattern.wildcard ? IsBelow(host, name) : name == host) return std::string(host);
  }
  return std::nullopt;
}

}  // namespace nimbus::egress
