// What one workload can make its proxy hold. docs/egress-proxy.md lists each with its refusal.
#pragma once

#include <chrono>
#include <cstddef>

namespace nimbus::egress {

inline constexpr size_t kMaxClientConnections = 8192;
inline constexpr size_t kMaxFlows = 2048;  // Requests and tunnels under way.
inline constexpr size_t kMaxOriginConnections = 4096;
inline constexpr size_t kMaxDnsConnections = 64;
inline constexpr size_t kMaxRecordLookups = 64;  // SRV and TXT questions under way.

inline constexpr size_t kMaxHeldBodyBytes = 8 << 20;
inline constexpr size_t kMaxHeldFormBytes = 64 << 10;  // The rest is checked as it passes.
inline constexpr size_t kMaxHeldBytes = 64 << 20;      // Of all requests waiting to be checked.
inline constexpr size_t kMaxNamedBytes = 64
                                         << 10;  // The refs or tools of one request, which its record lists.
inline constexpr size_t kMaxJsonValues = 200'000;
inline constexpr size_t kMaxReplayBytes = 64 << 10;
inline constexpr size_t kMaxUnreadHintBytes = 512 << 10;  // Informational heads, which HTTP/2 cannot slow.
inline constexpr size_t kMaxSealsPerRequest = 16;
inline constexpr size_t kMaxDecodedMessageBytes = 4 << 20;  // As gRPC's own clients allow.
inline constexpr size_t kCompressedHoldBytes = 256 << 10;   // Four times the longest spelling of a secret.
inline constexpr size_t kLongestRefusedPath = 2048;  // In its record. A refusal costs a workload nothing.

// Under egress.ask.
inline constexpr size_t kMaxQuestions = 32;
inline constexpr size_t kMaxWaitingRequests = 256;
inline constexpr size_t kMaxAskedHeadBytes = 16 << 10;
inline constexpr size_t kShownBodyBytes = 4096;
inline constexpr size_t kMaxQuestionWatchers = 32;  // Half of the admin listener's connections.

// The other limits multiply to gigabytes, and the proxy is outside its sandbox's own.
inline constexpr size_t kMaxHeapBytes = 512 << 20;
inline constexpr std::chrono::milliseconds kHeapCheckInterval{100};

// With --cpu-limit: how far it may get ahead of that, and the refusals beyond which a flood is slowed.
inline constexpr double kCpuBurstSeconds = 1;
inline constexpr double kRefusalsPerSecond = 200;
inline constexpr double kRefusalBurst = 5000;

// Under a leak budget. Responses teach fewer texts than the table holds, so that a policy's links still fit.
inline constexpr size_t kMaxKnownTexts = 1 << 18;
inline constexpr size_t kMaxLearnedTexts = 256'000;
inline constexpr size_t kMaxScannedBytes = 32 << 20;  // Of one response, once it is decoded.
inline constexpr size_t kMaxLinkBytesPerResponse = 64 << 20;
inline constexpr size_t kMaxNamedHosts = 400'000;  // In all of a sandbox's policies together.
inline constexpr std::chrono::seconds kChargedReadTime{120};

inline constexpr size_t kCachedNames = 16384;
inline constexpr size_t kCachedLeaves = 512;
inline constexpr size_t kCachedSeals = 256;
inline constexpr size_t kCachedSessions = 256;
inline constexpr size_t kCachedLookups = 1024;

inline constexpr std::chrono::seconds kDialTimeout{20};  // Look-up, connection and handshake together.
inline constexpr std::chrono::seconds kOriginIdleTime{30};

}  // namespace nimbus::egress
