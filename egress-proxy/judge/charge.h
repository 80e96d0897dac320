// What a read costs of the leak budget: the length of its description. Pure. docs/leak-budget.md has the
// argument, which rests on two facts of this file:
//   1. Reduce leaves nothing in a request that its Description does not determine.
//   2. Charge counts the bits of a prefix-free code for that Description.
#pragma once

#include <string>
#include <vector>

#include "egress-proxy/judge/destination.h"
#include "egress-proxy/judge/known_texts.h"
#include "egress-proxy/judge/outline.h"

namespace nimbus::egress {

// A value that is not stock costs three bits to say which of these it is.
enum class FieldKind : char {
  kAccept,
  kRange,
  kIfRange,
  kIfNoneMatch,
  kIfModifiedSince,
  kCookie,
  kCredential
};

// All that the workload has chosen of a charged read.
struct Description {
  struct Field {
    FieldKind kind;
    std::string value;  // One cookie; for a credential, "name:outline".
  };

  // The method (2 bits), whether gzip is taken (1) and a stock Accept (3) always cost the same, so only the
  // request itself has them.
  std::string host;
  std::string url;
  std::vector<Field> fields;
};

struct Reduced {
  http::RequestHead head;  // To be sent in place of the client's.
  Description description;
};

// For a permitted read whose seals have been swapped.
Reduced Reduce(const http::RequestHead& head, const Destination& destination, const Outline& outline,
               bool with_cookies = true);

// In bits.
uint64_t Charge(const Description& read, const KnownTexts& known);
uint64_t ChargeForKnownUrl(const KnownTexts& known);

// What has been paid for once can be named by number from then on.
void Remember(const Description& read, KnownTexts& known);

// The text under which a value is known. Apart from Accept, it is known only for the host that sent it or was
// sent it.
std::string KnownAs(std::string_view host, FieldKind kind, std::string_view value);

}  // namespace nimbus::egress
