#include "common/base/result.h"

#include <system_error>

namespace nimbus {
namespace {

Error::Kind KindOf(int number) {
  switch (number) {
    case ENOENT:
    case ESRCH:
      return Error::kNotFound;
    case EACCES:
    case EPERM:
    case EROFS:
      return Error::kDenied;
    case EEXIST:
    case ENOTEMPTY:
    case EADDRINUSE:
      return Error::kConflict;
    case EISDIR:
    case ENOTDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case EINVAL:
      return Error::kInvalid;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case EAGAIN:
      return Error::kExhausted;
    case ETIMEDOUT:
      return Error::kTimeout;
    default:
      return Error::kInternal;
  }
}

}  // namespace

Error Error::Within(std::string_view context) const {
  return {fmt::format("{}: {}", context, message), kind};
}

Error SystemError(std::string_view what, int number) {
  return Error{std::generic_category().message(number), KindOf(number)}.Within(what);
}

}  // namespace nimbus
