// Containers and pods outlive whoever made them. A janitor is a second process that removes a command's
// sandboxes if the command dies before it can.
#pragma once

#include <string>

#include "controlplane/providers/process.h"

namespace nimbus {

class Janitor {
 public:
  // Local sandboxes need none, and get none.
  static Result<Janitor> Start(const std::string& provider_spec);
  bool hired() const { return static_cast<bool>(orders_); }

  // Call these before Create, once its outcome is known, and after a Destroy that succeeded.
  void Watch(const std::string& id) const { Tell('+', id); }
  void Settle(const std::string& id) const { Tell('=', id); }
  void Forget(const std::string& id) const { Tell('-', id); }

  // The other process: `nimbus janitor`. It acts once its stdin has ended.
  static Result<> Run(const std::string& provider_spec);

 private:
  void Tell(char sign, const std::string& id) const;

  Fd orders_;
};

}  // namespace nimbus
