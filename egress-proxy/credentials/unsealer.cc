#include "egress-proxy/credentials/unsealer.h"

#include <algorithm>

#include "common/base/text.h"

namespace nimbus::egress {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

std::string Backslashed(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char c : text) escaped.append(special.find(c) != kNowhere ? "\\" : "").push_back(c);
  return escaped;
}

std::vector<Secret> FormsOf(std::string_view secret) {
  std::vector<Secret> forms;
  for (const std::string& form : {std::string(secret), PercentEncode(secret), Backslashed(secret, "\"\\"),
                                  Backslashed(secret, "\"\\/")}) {
    if (std::ranges::find(forms, form, &Secret::Reveal) == forms.end()) forms.emplace_back(form);
  }
  return forms;
}

bool IsFor(const Credential& credential, const Destination& destination) {
  return destination.tls && credential.scope.hosts.Find(destination.host, destination.port);
}

// A header or a query parameter.
struct Place {
  std::string_view name;
  bool header;

  // In these a bad seal is always refused: whatever it was, it was meant as a credential.
  bool standard() const {
    return header && (EqualsIgnoringCase(name, "authorization") || EqualsIgnoringCase(name, "x-api-key"));
  }

  bool BelongsTo(const CredentialScope& scope) const {
    return std::ranges::any_of(header ? scope.headers : scope.query, [&](const std::string& own) {
      return header ? EqualsIgnoringCase(own, name) : own == name;
    });
  }
};

}  // namespace

// One walk over one request.
class Unsealer::Pass {
 public:
  Pass(Unsealer& unsealer, const Destination& destination, WallTime now)
      : unsealer_(unsealer), destination_(destination), now_(now) {}

  Swaps swaps;

  void SwapHeaders(http::Headers& headers) {
    for (size_t i = 0; i < headers.size(); ++i) {
      const auto [name, value] = headers[i];
      const bool sealed = value.find(kSealMarker) != kNowhere;
      if (!sealed && !EqualsIgnoringCase(value.substr(0, 6), "basic ")) continue;
      const std::string_view token = value.substr(value.rfind(' ') + 1);
      const auto real = sealed ? Unseal(token, {name, true}) : UnsealBasic(token, {name, true});
      if (real) headers.SetValue(i, std::string(value.substr(0, value.size() - token.size())).append(*real));
    }
  }

  void SwapQuery(http::RequestHead& head) {
    if (head.query().find(kSealMarker) == kNowhere) return;
    std::vector<std::string> parameters;
    for (const std::string_view parameter : Split(head.query(), '&')) {
      const auto [name, value] = Cut(parameter, '=');
      const auto real = Unseal(PercentDecode(value), {PercentDecode(name), false});
      parameters.push_back(real ? fmt::format("{}={}", name, PercentEncode(*real)) : std::string(parameter));
    }
    head.target = fmt::format("{}?{}", head.path(), Join(parameters, "&"));
  }

 private:
  std::optional<std::string_view> UnsealBasic(std::string_view token, Place place) {
    const std::string pair = DecodeBase64(token).value_or("");
    const auto [user, password] = Cut(pair, ':');
    const auto real_user = Unseal(user, place);
    const auto real_password = Unseal(password, place);
    if (!real_user && !real_password) return std::nullopt;
    const Secret real(fmt::format("{}{}{}", real_user.value_or(user), user.size() < pair.size() ? ":" : "",
                                  real_password.value_or(password)));
    return swaps.basic_tokens.emplace_back(EncodeBase64(real.Reveal())).Reveal();
  }

  // The secret that takes the place of `token`, if any does.
  std::optional<std::string_view> Unseal(std::string_view token, Place place) {
    const size_t marker = token.find(kSealMarker);
    if (marker == kNowhere || swaps.refusal) return std::nullopt;
    // Past the limit, what is in no standard place travels on as ciphertext.
    const Opened presented = ++seals_ <= kMaxSealsPerRequest ? unsealer_.Open(token.substr(marker)) : nullptr;
    if (!presented) {
      if (!place.standard()) return std::nullopt;
      return Refuse(
          Reason::kCredentialInvalid, nullptr,
          fmt::format("The seal in {} does not open: it is damaged, was made for another sandbox, or comes "
                      "after the first {} in the request.",
                      place.name, kMaxSealsPerRequest));
    }
    // The current seal decides everything. The presented one, which anyone could have made, only names it.
    const Opened current = unsealer_.CurrentFor(presented);
    const Opened& seal = current ? current : presented;
    const Credential& credential = seal->credential;
    const bool own_place = place.BelongsTo(credential.scope);
    if (!own_place && !place.standard()) return std::nullopt;
    if (!current || (credential.expires && *credential.expires <= now_)) {
      return Refuse(Reason::kCredentialInvalid, seal,
                    fmt::format("The credential {} has {}.", Quoted(credential.name),
                                current ? "expired" : "been revoked"));
    }
    if (!IsFor(credential, destination_)) {
      return Refuse(
          Reason::kCredentialWrongDestination, seal,
          fmt::format(
              "The credential {} goes only over HTTPS to its hosts ({}), and this request is for {}://{}:{}.",
              Quoted(credential.name), Join(credential.scope.hosts.ToStrings(), ", "),
              destination_.tls ? "https" : "http", destination_.host.Bracketed(), destination_.port));
    }
    const std::string_view prefix = token.substr(0, marker);
    if (!own_place || (!prefix.empty() && prefix != presented->credential.scope.prefix)) return std::nullopt;
    if (std::ranges::find(swaps.credentials, seal) == swaps.credentials.end())
      swaps.credentials.push_back(seal);
    return credential.secret.Reveal();
  }

  std::nullopt_t Refuse(Reason reason, const Opened& cause, std::string text) {
    swaps = {Refusal{reason, std::move(text)}};
    if (cause) swaps.credentials.push_back(cause);
    return std::nullopt;
  }

  Unsealer& unsealer_;
  const Destination& destination_;
  WallTime now_;
  size_t seals_ = 0;
};

std::vector<std::string_view> Swaps::Forms() const {
  std::vector<std::string_view> forms;
  for (const auto& seal : credentials) {
    for (const Secret& form : seal->forms) forms.push_back(form.Reveal());
  }
  // Without its padding, which an echo may drop or escape.
  for (const Secret& token : basic_tokens) forms.push_back(Cut(token.Reveal(), '=').first);
  return forms;
}

Unsealer::Opened Unsealer::Open(std::string_view seal) {
  if (const Opened* cached = opened_.Find(seal)) return *cached;
  std::optional<Credential> credential = key_.Open(seal);
  if (!credential) return nullptr;
  std::vector<Secret> forms = FormsOf(credential->secret.Reveal());
  return opened_.Put(seal,
                     std::make_shared<OpenedSeal>(OpenedSeal{std::move(*credential), std::move(forms)}));
}

Unsealer::Opened Unsealer::CurrentFor(const Opened& presented) const {
  const auto listed = current_.find(presented->credential.name);
  if (listed != current_.end()) return listed->second;
  return listed_only_ ? nullptr : presented;
}

Result<> Unsealer::SetCurrent(const CurrentSeals& seals) {
  std::map<std::string, Opened, std::less<>> current;
  for (const auto& [name, seal] : seals) {
    Opened& opened = current[name];
    if (!seal) continue;
    opened = Open(std::string_view(*seal).substr(std::min(seal->find(kSealMarker), seal->size())));
    if (!opened)
      return Fail(Error::kInvalid, "the seal of {} does not open with this proxy's key", Quoted(name));
    if (opened->credential.name != name) {
      return Fail(Error::kInvalid, "the seal of {} was made for {}", Quoted(name),
                  Quoted(opened->credential.name));
    }
  }
  current_ = std::move(current);
  return {};
}

Swaps Unsealer::Swap(http::RequestHead& head, const Destination& destination, WallTime now) {
  Pass pass(*this, destination, now);
  pass.SwapHeaders(head.headers);
  pass.SwapQuery(head);
  return std::move(pass.swaps);
}

bool Unsealer::StillHolds(const Opened& used, const Destination& destination) const {
  const Opened current = CurrentFor(used);
  return current && IsFor(current->credential, destination);
}

}  // namespace nimbus::egress
