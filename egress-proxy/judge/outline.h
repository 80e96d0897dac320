#pragma once

#include <string>
#include <vector>

namespace nimbus::egress {

// Stands on both sides of a credential's name in an outline. No header or target can hold it.
inline constexpr char kOwnMark = '\n';

// Ends the outline of Basic. A header's own value never ends in a space.
inline constexpr char kInBase64 = ' ';

// The parts of a request in which seals were swapped, with no secret in them. One of the sandbox's own seals
// is its marked name, and any other is as the client wrote it. The two halves of Basic are not in base64, but
// percent-encoded. Together with the current seals, an outline determines what the origin gets.
struct Outline {
  struct Field {
    size_t index;  // Among the request's headers.
    std::string value;
  };

  std::vector<Field> fields;
  std::string target;  // Empty if it had no seal.
};

}  // namespace nimbus::egress
