#pragma once

#include <memory>

#include "egress-proxy/relay/flow.h"

namespace nimbus::egress {

// Judges one request from the workload, and relays it or refuses it. The client's and the origin's sides
// meet here, whichever version of HTTP each speaks.
std::unique_ptr<http::Receiver> StartExchange(FlowContext& context, Destination destination,
                                              http::RequestHead&& head, http::Responder& client);

}  // namespace nimbus::egress
