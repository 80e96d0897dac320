#include "sandboxd/sudo/options.h"

#include <getopt.h>

#include <algorithm>
#include <filesystem>

#include "common/base/text.h"
#include "common/io/files.h"

namespace nimbus::sandboxd {
namespace {

constexpr std::string_view kSudoUsage =
    "usage: sudo [-EHknS] [-u USER] [-g GROUP] [-D DIR] [-i | -s] [NAME=VALUE...] [COMMAND...]";

constexpr option kSudoOptions[] = {
    {"user", required_argument, nullptr, 'u'},  {"group", required_argument, nullptr, 'g'},
    {"chdir", required_argument, nullptr, 'D'}, {"preserve-env", optional_argument, nullptr, 'E'},
    {"login", no_argument, nullptr, 'i'},       {"shell", no_argument, nullptr, 's'},
    {"set-home", no_argument, nullptr, 'H'},    {"non-interactive", no_argument, nullptr, 'n'},
    {"stdin", no_argument, nullptr, 'S'},       {"prompt", required_argument, nullptr, 'p'},
    {"validate", no_argument, nullptr, 'v'},    {"reset-timestamp", no_argument, nullptr, 'k'},
    {"list", no_argument, nullptr, 'l'},        {"version", no_argument, nullptr, 'V'},
    {"help", no_argument, nullptr, 'h'},        {}};

void KeepVariable(std::string_view name, Environment& env) {
  if (const char* value = getenv(std::string(name).c_str())) env[std::string(name)] = value;
}

// `names` are separated by commas. Without any, it keeps all but those that belong to the user.
void KeepVariables(const char* names, Environment& env) {
  if (names != nullptr) {
    for (const std::string_view name : Split(names, ',')) KeepVariable(name, env);
    return;
  }
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view name = Cut(*variable, '=').first;
    const std::initializer_list<std::string_view> of_user = {"HOME", "USER", "LOGNAME", "PATH",
                                                             "NPM_CONFIG_GLOBALCONFIG"};
    if (std::ranges::count(of_user, name) == 0) KeepVariable(name, env);
  }
}

// As sudo(8) has it, each word stays one, and only `$` keeps its meaning.
std::vector<std::string> InShell(const std::vector<std::string>& command, bool login) {
  std::vector<std::string> shell = {Exists("/bin/bash") ? "/bin/bash" : "/bin/sh"};
  if (login) shell.emplace_back("-l");
  if (command.empty()) return shell;
  std::vector<std::string> words;
  for (const std::string& argument : command) {
    std::string& word = words.emplace_back(argument.empty() ? "''" : "");
    for (const char c : argument) {
      if (!IsAlphanumeric(c) && c != '_' && c != '-' && c != '$') word += '\\';
      word += c;
    }
  }
  shell.insert(shell.end(), {"-c", Join(words, " ")});
  return shell;
}

}  // namespace

Result<std::optional<SudoRequest>> ReadSudoOptions(int argc, char** argv) {
  SudoRequest request;
  for (const char* name : {"TERM", "COLORTERM", "LANG", "LANGUAGE", "LC_ALL", "TZ"})
    KeepVariable(name, request.env);
  std::string group;
  std::string flags;
  for (int flag = 0;
       (flag = getopt_long(argc, argv, "+u:g:D:p:EisHnSvkKlVh", kSudoOptions, nullptr)) != -1;) {
    flags += static_cast<char>(flag);
    if (flag == '?') return Fail(Error::kInvalid, "{}", kSudoUsage);
    if (flag == 'u') request.user = optarg + (optarg[0] == '#' ? 1 : 0);
    if (flag == 'g') group = optarg + (optarg[0] == '#' ? 1 : 0);
    if (flag == 'D') request.working_dir = optarg;
    if (flag == 'E') KeepVariables(optarg, request.env);
  }
  const auto has_any = [&](const char* wanted) { return flags.find_first_of(wanted) != std::string::npos; };
  if (has_any("hV")) fmt::print("The sudo of Nimbus, which asks sandboxd.\n{}\n", kSudoUsage);
  if (has_any("l")) fmt::print("The sandbox's default user may run:\n    (ALL : ALL) NOPASSWD: ALL\n");
  if (has_any("hVlvK") || (has_any("k") && optind == argc)) return std::nullopt;

  for (; optind < argc; ++optind) {
    const auto [name, value] = Cut(argv[optind], '=');
    if (name == argv[optind] || !IsVariableName(name)) break;
    request.env[std::string(name)] = value;
  }
  request.command.assign(argv + optind, argv + argc);
  if (has_any("is")) request.command = InShell(request.command, has_any("i"));
  if (request.command.empty()) return Fail(Error::kInvalid, "{}", kSudoUsage);
  if (!group.empty()) request.user += ":" + group;
  std::error_code gone;
  const std::filesystem::path here = std::filesystem::current_path(gone);
  request.working_dir = has_any("i") && !has_any("D") ? "~" : (here / request.working_dir).string();
  return request;
}

}  // namespace nimbus::sandboxd
