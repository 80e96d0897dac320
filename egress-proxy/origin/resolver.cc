#include "egress-proxy/origin/resolver.h"

#include <ares.h>

#include <algorithm>

#include "common/base/bytes.h"
#include "common/base/crypto.h"
#include "common/base/text.h"
#include "common/io/socket.h"

namespace nimbus::egress {
namespace {

constexpr int kClassInternet = 1;

std::string Counted(std::string_view text) { return BigEndian(text.size(), 1).append(text); }

// Each returns c-ares' status. Only the records that were asked for are kept: real addresses stay outside.

int ReadServices(const unsigned char* message, int size, std::vector<std::string>& records) {
  ares_srv_reply* first = nullptr;
  const int status = ares_parse_srv_reply(message, size, &first);
  for (const ares_srv_reply* each = first; each != nullptr; each = each->next) {
    std::string record = BigEndian(each->priority, 2) + BigEndian(each->weight, 2) + BigEndian(each->port, 2);
    for (const std::string_view label : Split(each->host, '.')) record += Counted(label.substr(0, 63));
    records.push_back(record + Counted(""));
  }
  ares_free_data(first);
  return status;
}

int ReadTexts(const unsigned char* message, int size, std::vector<std::string>& records) {
  ares_txt_ext* first = nullptr;
  const int status = ares_parse_txt_reply_ext(message, size, &first);
  for (const ares_txt_ext* each = first; each != nullptr; each = each->next) {
    if (each->record_start != 0 || records.empty()) records.emplace_back();
    records.back() += Counted(Chars(each->txt, each->length));
  }
  ares_free_data(first);
  return status;
}

}  // namespace

struct Resolver::Question {
  Resolver& resolver;
  RecordType type;
  std::weak_ptr<RecordQuery> query;

  static void OnAnswer(void* data, int status, int /*timeouts*/, unsigned char* message, int size) {
    const std::unique_ptr<Question> question(static_cast<Question*>(data));
    --question->resolver.queries_;
    const auto query = question->query.lock();
    if (!query) return;
    DnsAnswer& answer = query->answer;
    const auto read = question->type == RecordType::kSrv ? ReadServices : ReadTexts;
    if (status == ARES_SUCCESS) status = read(message, size, answer.records);
    if (status == ARES_ENOTFOUND) {
      answer.code = DnsCode::kNoSuchName;
    } else if (status != ARES_SUCCESS && status != ARES_ENODATA) {
      answer = DnsAnswer::Failed();
    }
    query->done.Schedule();
  }
};

struct Resolver::Query {
  Resolver& resolver;
  std::string name;
  std::weak_ptr<Lookup> lookup;

  static void OnAnswer(void* data, int status, int /*timeouts*/, ares_addrinfo* answer) {
    constexpr size_t kMostAddresses = 16;
    const std::unique_ptr<Query> query(static_cast<Query*>(data));
    std::vector<IpAddress> addresses;
    int ttl = 60;
    for (const ares_addrinfo_node* node = answer != nullptr ? answer->nodes : nullptr; node != nullptr;
         node = node->ai_next) {
      const auto address = IpPort::FromSockaddr(node->ai_addr);
      if (address && addresses.size() < kMostAddresses) addresses.push_back(address->ip);
      ttl = std::min(ttl, node->ai_ttl);
    }
    if (answer != nullptr) ares_freeaddrinfo(answer);
    Resolver& resolver = query->resolver;
    --resolver.queries_;
    if (!addresses.empty())
      resolver.cache_.Put(query->name, {addresses, resolver.loop_.now() + std::chrono::seconds(ttl)});
    if (const auto lookup = query->lookup.lock()) {
      lookup->addresses = addresses;
      const char* why = ares_strerror(status == ARES_SUCCESS ? ARES_ENODATA : status);
      if (addresses.empty())
        lookup->addresses = Fail(Error::kUnavailable, "cannot look up the name: {}", why);
      lookup->done.Schedule();
    }
  }
};

Resolver::Resolver(Loop& loop, decltype(NetworkSettings::hosts) hosts, SidecarOptions sidecar)
    : loop_(loop),
      hosts_(std::move(hosts)),
      sidecar_(std::move(sidecar)),
      timer_(loop, [this] { Process(ARES_SOCKET_BAD, ARES_SOCKET_BAD); }) {}

Resolver::~Resolver() {
  if (channel_ != nullptr) ares_destroy(channel_);
}

std::shared_ptr<Resolver::Lookup> Resolver::Resolve(const HostName& host, std::function<void()> on_done) {
  std::shared_ptr<Lookup> lookup(new Lookup{{}, Task(loop_, std::move(on_done))});
  if (host.address()) {
    lookup->addresses = std::vector{*host.address()};
  } else if (const auto listed = hosts_.find(host.text()); listed != hosts_.end()) {
    lookup->addresses = listed->second;
  } else if (const Cached* cached = cache_.Find(host.text());
             cached != nullptr && loop_.now() < cached->expires) {
    lookup->addresses = cached->addresses;
  } else if (const Result<> started = StartQuery(host, lookup); !started) {
    lookup->addresses = Failure(started.error());
  } else {
    return lookup;
  }
  lookup->done.Schedule();
  return lookup;
}

std::shared_ptr<Resolver::RecordQuery> Resolver::Ask(const HostName& name, RecordType type,
                                                     std::function<void()> on_done) {
  std::shared_ptr<RecordQuery> query(new RecordQuery{{}, Task(loop_, std::move(on_done))});
  if (!CountQuery()) {
    query->answer = DnsAnswer::Failed();
    query->done.Schedule();
    return query;
  }
  ares_query(channel_, name.text().c_str(), kClassInternet, static_cast<int>(type), Question::OnAnswer,
             new Question{*this, type, query});
  Process(ARES_SOCKET_BAD, ARES_SOCKET_BAD);
  return query;
}

Result<> Resolver::CountQuery() {
  if (queries_ >= kMaxOriginConnections) return Fail(Error::kExhausted, "too many look-ups are under way");
  // Opened anew when it is quiet, which also picks up a changed resolv.conf.
  if (queries_ == 0) TRY(OpenChannel());
  ++queries_;
  return {};
}

Result<> Resolver::StartQuery(const HostName& host, const std::shared_ptr<Lookup>& lookup) {
  TRY(CountQuery());
  const ares_addrinfo_hints hints{
      .ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  ares_getaddrinfo(channel_, host.text().c_str(), nullptr, &hints, Query::OnAnswer,
                   new Query{*this, host.text(), lookup});
  Process(ARES_SOCKET_BAD, ARES_SOCKET_BAD);
  return {};
}

Result<> Resolver::OpenChannel() {
  if (channel_ != nullptr) ares_destroy(std::exchange(channel_, nullptr));
  // No search domains: the name that was judged is the name that is dialled.
  ares_options options{};
  options.timeout = 2000;
  options.tries = 3;
  options.sock_state_cb_data = this;
  options.sock_state_cb = [](void* self, ares_socket_t fd, int readable, int writable) {
    static_cast<Resolver*>(self)->OnSocket(fd, readable != 0, writable != 0);
  };
  options.flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES;
  int given =
      ARES_OPT_FLAGS | ARES_OPT_DOMAINS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB;
  char dns_only[] = "b";
  if (!sidecar_.resolv_conf.empty()) {
    options.resolvconf_path = sidecar_.resolv_conf.data();
    options.lookups = dns_only;
    given |= ARES_OPT_RESOLVCONF | ARES_OPT_LOOKUPS;
  }
  const int status = ares_init_options(&channel_, &options, given);
  if (status != ARES_SUCCESS)
    return Fail(Error::kUnavailable, "cannot set up DNS: {}", ares_strerror(status));
  const auto mark = [](ares_socket_t fd, int /*type*/, void* value) {
    return SetMark(fd, *static_cast<uint32_t*>(value)) ? 0 : -1;
  };
  if (sidecar_.mark != 0) ares_set_socket_configure_callback(channel_, mark, &sidecar_.mark);
  return {};
}

void Resolver::OnSocket(int fd, bool readable, bool writable) {
  std::unique_ptr<FdWatch>& watch = watches_[fd];
  if (!readable && !writable) {
    if (watch) watch->Close();
    loop_.Retire(std::move(watch));
    watches_.erase(fd);
    return;
  }
  if (!watch) {
    watch = std::make_unique<FdWatch>(loop_, fd, [this, fd](bool can_read, bool can_write) {
      Process(can_read ? fd : ARES_SOCKET_BAD, can_write ? fd : ARES_SOCKET_BAD);
    });
  }
  watch->Want(readable, writable);
}

void Resolver::Process(int readable_fd, int writable_fd) {
  ares_process_fd(channel_, readable_fd, writable_fd);
  timeval wait{};
  if (ares_timeout(channel_, nullptr, &wait) == nullptr) return timer_.Stop();
  timer_.Start(Duration(wait.tv_sec * 1000 + wait.tv_usec / 1000 + 1));
}

}  // namespace nimbus::egress
